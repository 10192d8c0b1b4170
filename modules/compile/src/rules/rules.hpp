// Every rule. passes.cpp groups them into passes.
#pragma once

#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "rewrite.hpp"

namespace saker::rules {

// simplify.cpp
Values dropNoOp(Rewrite& at);
Values splitIntoSlices(Rewrite& at);
Values gatherAsSlice(Rewrite& at);
Values mergeReshapes(Rewrite& at);
Values dropReshapesAroundProduct(Rewrite& at);
Values simplifyConcat(Rewrite& at);
Values inlineDecidedIf(Rewrite& at);

// assignments.cpp
Values assignmentAsConcat(Rewrite& at);

// shapes.cpp
Values foldKnownSizes(Rewrite& at);

// transposes.cpp
Values mergeTransposes(Rewrite& at);
Values sinkTransposeBelowElementwise(Rewrite& at);
Values sinkTransposeBelowPad(Rewrite& at);
Values sinkTransposeBelowConcat(Rewrite& at);
Values sinkTransposeBelowSplitAxes(Rewrite& at);
Values sinkTransposeBelowProduct(Rewrite& at);
Values sliceBeforeCopy(Rewrite& at);
Values clearViewsBeforeEpilogue(Rewrite& at);

// shuffles.cpp
Values mergeShuffles(Rewrite& at);
Values shuffleBeforeWidening(Rewrite& at);

// attention.cpp
Values fuseAttention(Rewrite& at);

// linear_attention.cpp
Values fuseLinearAttention(Rewrite& at);

// attention_heads.cpp
Values widenHeads(Rewrite& at);
Values readWidenedHeads(Rewrite& at);
Values fuseNormsIntoAttention(Rewrite& at);
Values fuseTalkingHeads(Rewrite& at);

// norms.cpp
Values fuseLayerNorm(Rewrite& at);
Values fuseGroupNorm(Rewrite& at);
Values foldScaleAndShiftIntoGroupNorm(Rewrite& at);
Values fuseActivationIntoGroupNorm(Rewrite& at);
Values foldScaleAndShiftIntoNorm(Rewrite& at);
Values fuseResidualIntoNorm(Rewrite& at);
Values spreadCoefficientsOfNorm(Rewrite& at);

// pasting.cpp
Values fuseMaskPasting(Rewrite& at);

// counted.cpp
Values beginPrefix(Rewrite& at);
Values prefixAsSlice(Rewrite& at);
Values dropGuardAgainstEmpty(Rewrite& at);

// capacity.cpp
Values computeAtCapacity(Rewrite& at);
Values selectAtCapacity(Rewrite& at);

// pyramid.cpp
Values alignOverPyramid(Rewrite& at);

// weights.cpp
Values foldPadIntoWindow(Rewrite& at);
Values foldScaleAndShift(Rewrite& at);
Values flattenChannelsLast(Rewrite& at);

// branches.cpp
Values mergeBranches(Rewrite& at);
Values foldScaleAndShiftAhead(Rewrite& at);
Values distributeOverConcat(Rewrite& at);

// split_layers.cpp
Values joinSplitLayers(Rewrite& at);

// rows.cpp
Values gatherRowsOfNorm(Rewrite& at);
Values gatherRowsIntoNorm(Rewrite& at);
Values gatherRows(Rewrite& at);

// weight_scaling.cpp
Values scaleWeightsIntoRange(Rewrite& at);
// Whether a matrix needs no such scaling once each row is multiplied by its factor, if there are
// any.
bool staysInHalfsRange(const HostTensor& matrix, const HostTensor& factors);

// shortcuts.cpp
Values mergeProjectionShortcut(Rewrite& at);
Values mergeQuantizedShortcut(Rewrite& at);

// fusion.cpp
Values simplifyElementwise(Rewrite& at);
Values mergeElementwise(Rewrite& at);
Values fuseSimpleEpilogue(Rewrite& at);
Values fuseAnyEpilogue(Rewrite& at);

// quantized.cpp
Values centreZeroPoint(Rewrite& at);
Values sinkDequantize(Rewrite& at);
Values dropRequantization(Rewrite& at);
Values integerAsQuantizedConv(Rewrite& at);
Values padQuantizedChannels(Rewrite& at);
Values inlineDequantize(Rewrite& at);
Values mergeQuantize(Rewrite& at);
Values fuseQuantizeIntoWriter(Rewrite& at);
Values fuseQuantizeIntoStem(Rewrite& at);
Values dequantizeAsElementwise(Rewrite& at);

// siblings.cpp: whole graphs. Each tells whether it changed anything.
bool mergeSiblings(Graph& graph, Compilation& compilation);
bool nestConcats(Graph& graph, Compilation& compilation);

// aligned_channels.cpp: likewise
bool alignChannels(Graph& graph, Compilation& compilation);

// channels.cpp
Values padInputChannels(Rewrite& at);
Values padChannelsAtTheirSource(Rewrite& at);

// layer_pairs.cpp
Values pairWithDepthwise(Rewrite& at);
Values pairStemWithPool(Rewrite& at);
Values fuseStem(Rewrite& at);

// squeeze_excite.cpp
Values fuseSqueezeExcite(Rewrite& at);

// mlp.cpp
Values fuseMlp(Rewrite& at);
Values joinBottlenecks(Rewrite& at);
Values fuseNormIntoDense(Rewrite& at);

// resizing.cpp
Values convolveBeforeResize(Rewrite& at);
Values foldWideningLayers(Rewrite& at);

// means.cpp
Values averageBeforeWidening(Rewrite& at);

// upsampling.cpp
Values convolveBeforeDoubling(Rewrite& at);

// reductions.cpp
Values mergeReductions(Rewrite& at);
Values sumStackByParts(Rewrite& at);
Values expectationAsSum(Rewrite& at);
Values fuseExpectation(Rewrite& at);
Values fuseSumOfSamples(Rewrite& at);
Values fuseSumOfProducts(Rewrite& at);

// Whether the visited node is to run in FP16 on a GPU.
bool runsInHalf(const Rewrite& at);

// The function of a node that applies just one to its inputs, in their order; otherwise null.
const Instruction* soleInstruction(const Node* node);

// Whether it is a product of two float32 batches of matrices of known sizes, with no broadcasting.
bool isPlainProduct(const Rewrite& at, const Node* node);

// The inputs of the node that writes `value`, if it applies just this function; otherwise none.
Values operandsOf(const Rewrite& at, ValueId value, Function function);

// A sum, difference, product or quotient of data [N,C,...] and a constant for each channel or all.
struct ChannelStep {
  Function function;
  ValueId data;
  ValueId operand;

  bool scales() const { return function == Function::Mul || function == Function::Div; }
};
std::optional<ChannelStep> channelStepOf(const Rewrite& at, const Node* node);

// The number that all of a constant's elements are, if a double holds it exactly.
std::optional<double> uniformValue(const HostTensor& constant);

// The value that reshapes alone have made this one of.
ValueId beforeReshapes(const Rewrite& at, ValueId value);
// The elements of a Slice of the first axis, cut from before the reshapes that it reads, if those
// keep that axis. Otherwise kNoValue.
ValueId cutBeforeReshapes(Rewrite& at, const Node& slice);

// Of a Slice whose parameters are settled.
std::vector<ops::Slice::Range> rangesOf(const Rewrite& at, const Node& slice);
// The positions that a Gather or a Slice with constant parameters picks from a list of `length`.
std::optional<Ints> pickedPositions(const Graph& graph, const Node& node, int64_t length);

// A subgraph with its shapes inferred and its constants folded, for what is known of its last
// inputs. Nothing if it does not take those.
std::optional<Graph> foldedWith(const Rewrite& at, Graph subgraph,
                                const std::vector<TensorInfo>& lastInputs);

// The amounts of a Pad node that only adds this number, by constant amounts.
std::optional<ops::Pad::Amounts> paddingWith(const Rewrite& at, const Node* node, double number);
std::optional<ops::Pad::Amounts> zeroPadding(const Rewrite& at, const Node* node);
// How many channels of zeros the node appends, if that is all it does; otherwise 0.
int64_t appendedChannels(const Rewrite& at, const Node* node);
// The value with `extra` zeros at the end of `axis`.
ValueId appendZeros(Builder& builder, ValueId value, int axis, int64_t extra);

}  // namespace saker::rules
