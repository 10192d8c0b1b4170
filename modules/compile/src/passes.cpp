// The passes and their order.
#include <algorithm>

#include "graph/ops/indexing.hpp"
#include "int8/int8_passes.hpp"
#include "rules/rules.hpp"

namespace saker {

const std::vector<Pass>& passes() {
  using namespace rules;
  constexpr auto kIfQuantized = [](Graph& graph, Compilation& /*compilation*/) {
    return int8::hasConversions(graph);
  };
  static const std::vector<Pass> kPasses{
      {.name = "assign slices",
       .rules = {foldKnownSizes, dropNoOp, mergeReshapes, inlineDecidedIf, assignmentAsConcat},
       .prepare =
           [](Graph& graph, Compilation& /*compilation*/) {
             return std::ranges::any_of(graph.nodes, &Op::is<ops::ScatterND>, &Node::op);
           },
       .defersGrowth = true},
      {"simplify",
       false,
       {foldKnownSizes, dropNoOp, splitIntoSlices, gatherAsSlice, mergeReshapes, simplifyConcat,
        inlineDecidedIf}},
      {"relax roundings", true, {dropNoOp, mergeReshapes, simplifyConcat}, int8::relaxRoundings},
      {"recognise blocks",
       true,
       {dropNoOp, dropReshapesAroundProduct, fuseAttention, fuseLinearAttention, fuseLayerNorm,
        fuseGroupNorm, fuseMaskPasting, sumStackByParts, mergeReductions, expectationAsSum}},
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
        sinkTransposeBelowProduct, sliceBeforeCopy}},
      {"join split layers", true, {joinSplitLayers}},
      {"fold into weights",
       true,
       {foldPadIntoWindow, foldScaleAndShift, foldScaleAndShiftIntoNorm,
        foldScaleAndShiftIntoGroupNorm, mergeBranches, distributeOverConcat}},
      {"fold ahead", true, {foldScaleAndShiftAhead, averageBeforeWidening, foldWideningLayers}},
      {"widen", true, {dropNoOp, shuffleBeforeWidening, widenHeads, readWidenedHeads}},
      {"gather in norms", true, {dropNoOp, mergeReshapes, gatherRowsOfNorm, gatherRowsIntoNorm}},
      {"gather rows", true, {dropNoOp, mergeReshapes, gatherRows}},
      {"merge shuffles", true, {dropNoOp, mergeReshapes, mergeShuffles}},
      {"merge shortcuts", true, {mergeProjectionShortcut}},
      {"fuse",
       true,
       {dropNoOp, mergeTransposes, mergeReshapes, simplifyElementwise, fuseSimpleEpilogue,
        mergeElementwise, clearViewsBeforeEpilogue, distributeOverConcat}},
      {"resize last", true, {convolveBeforeResize, convolveBeforeDoubling}},
      {"tidy conversions",
       false,
       {centreZeroPoint, sinkDequantize, dropRequantization},
       kIfQuantized},
      {"quantise", false, {dropNoOp, mergeReshapes}, int8::quantizeGraph},
      // Not before the float twins are gone, which would count as readers.
      {"pad quantised channels",
       false,
       {dropNoOp, padQuantizedChannels},
       [](Graph& graph, Compilation& /*compilation*/) {
         return std::ranges::any_of(graph.nodes, &Op::is<ops::QuantizedConv>, &Node::op);
       }},
      {"sum integers",
       false,
       {dropNoOp, integerAsQuantizedConv, padQuantizedChannels},
       [](Graph& graph, Compilation& /*compilation*/) {
         return std::ranges::any_of(graph.nodes, &Op::is<ops::IntegerConv>, &Node::op);
       }},
      {"merge conversions",
       true,
       {inlineDequantize, mergeQuantize, mergeQuantizedShortcut},
       kIfQuantized},
      {"expand conversions", false, {dequantizeAsElementwise}, kIfQuantized},
      {"scale weights", false, {scaleWeightsIntoRange}},
      {"fuse what is left", true, {flattenChannelsLast, fuseAnyEpilogue, fuseResidualIntoNorm}},
      {"merge siblings", true, {}, mergeSiblings},
      {"nest concats", true, {}, nestConcats},
      {"align channels", true, {dropNoOp}, alignChannels},
      {"pad channels", false, {padInputChannels, padChannelsAtTheirSource}},
      {"fuse regions",
       true,
       {pairWithDepthwise, pairStemWithPool, fuseSqueezeExcite, fuseMlp, joinBottlenecks,
        fuseNormsIntoAttention, fuseTalkingHeads, fuseExpectation, fuseSumOfSamples,
        fuseSumOfProducts, fuseActivationIntoGroupNorm, fuseQuantizeIntoWriter}},
      {"fuse first layers",
       true,
       {fuseStem, fuseQuantizeIntoStem, fuseNormIntoDense, spreadCoefficientsOfNorm}},
  };
  return kPasses;
}

void simplify(Graph& graph, Compilation& compilation) {
  for (const Pass& pass : passes()) {
    runPass(pass, graph, compilation);
    if (!pass.defersGrowth) return;
  }
}

void optimize(Graph& graph, Compilation& compilation) {
  bool settled = false;
  for (const Pass& pass : passes()) {
    if (pass.fuses && !compilation.options.fusion) continue;
    runPass(pass, graph, compilation, settled);
    settled = !pass.defersGrowth;
  }
}

}  // namespace saker
