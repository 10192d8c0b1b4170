// The passes and their order.
#include "rules/rules.hpp"

namespace saker {

const std::vector<Pass>& passes() {
  using namespace rules;
  static const std::vector<Pass> kPasses{
      {"simplify",
       false,
       {foldKnownSizes, dropNoOp, splitIntoSlices, gatherAsSlice, mergeReshapes, simplifyConcat,
        inlineDecidedIf}},
      {"recognise blocks", true, {dropNoOp, fuseAttention, fuseLayerNorm, fuseMaskPasting}},
      {"compute at capacity",
       true,
       {foldKnownSizes, dropNoOp, splitIntoSlices, gatherAsSlice, mergeReshapes, simplifyConcat,
        inlineDecidedIf, beginPrefix, dropGuardAgainstEmpty, alignOverPyramid, selectAtCapacity,
        computeAtCapacity}},
      {"cut to counts", true, {prefixAsSlice}},
      {"cancel transposes",
       true,
       {dropNoOp, mergeTransposes, mergeReshapes, sinkTransposeBelowElementwise,
        sinkTransposeBelowPad, sinkTransposeBelowConcat, sinkTransposeBelowSplitAxes,
        sinkTransposeBelowProduct}},
      {"fold into weights",
       true,
       {foldPadIntoWindow, foldScaleAndShift, foldScaleAndShiftIntoNorm}},
      {"fuse",
       true,
       {dropNoOp, mergeTransposes, mergeReshapes, simplifyElementwise, fuseSimpleEpilogue,
        mergeElementwise, clearViewsBeforeEpilogue}},
      {"fuse what is left", true, {fuseAnyEpilogue, fuseResidualIntoNorm}},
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
