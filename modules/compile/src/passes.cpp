// The passes and their order.
#include "rules/rules.hpp"

namespace saker {

const std::vector<Pass>& passes() {
  using namespace rules;
  static const std::vector<Pass> kPasses{
      {"simplify",
       false,
       {foldKnownSizes, dropNoOp, splitIntoSlices, mergeReshapes, simplifyConcat, inlineDecidedIf}},
      {"cancel transposes",
       true,
       {dropNoOp, mergeTransposes, sinkTransposeBelowElementwise, sinkTransposeBelowPad,
        sinkTransposeBelowConcat}},
      {"fold into weights", true, {foldPadIntoWindow, foldScaleAndShift}},
      {"fuse", true, {simplifyElementwise, fuseSimpleEpilogue, mergeElementwise}},
      {"fuse other epilogues", true, {fuseAnyEpilogue}},
      {"pad channels", false, {padInputChannels, padChannelsAtTheirSource}},
  };
  return kPasses;
}

void optimize(Graph& graph, Compilation& compilation) {
  for (const Pass& pass : passes()) {
    if (compilation.options.fusion || !pass.fuses) runPass(pass, graph, compilation);
  }
}

}  // namespace saker
