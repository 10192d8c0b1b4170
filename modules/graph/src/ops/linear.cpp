// Shape rules of convolutions and products.
#include "graph/ops/linear.hpp"

#include "ops/window_parts.hpp"

namespace saker::ops {
namespace {

void checkTypes(const Inference& io) {
  require(io.type(kData) == io.type(kWeights), "the data is ", io.type(kData),
          " but the weights are ", io.type(kWeights));
  require(io.type(kData) != DType::Bool, "expected numbers, found bool");
}

void checkConvolution(const Inference& io, int64_t groups) {
  checkTypes(io);
  require(io.rank(kData) >= 3 && io.rank(kData) == io.rank(kWeights), "expected data [N,C,...] of ",
          io.rank(kWeights), " axes, like the weights ", io.shape(kWeights), ", found ",
          io.shape(kData));
  require(groups >= 1 && groups <= INT32_MAX, "expected at least one group, found ", groups);
  const int64_t split = io.shape(kWeights)[0];
  require(split == kUnknown || split % groups == 0, "the weights ", io.shape(kWeights),
          " do not divide into ", groups, " groups");
}

int64_t timesGroups(int64_t perGroup, int64_t groups) { return elementCount({perGroup, groups}); }

void checkChannels(const Inference& io, int64_t expected) {
  require(mayEqual(io.shape(kData)[1], expected), "expected an input of ", expected,
          " channels, found the shape ", io.shape(kData));
}

void finish(Inference& io, Shape output, int64_t biasSize) {
  if (io.has(kBias)) {
    require(io.type(kBias) == io.type(kData) && io.rank(kBias) == 1 &&
                mayEqual(io.shape(kBias)[0], biasSize),
            "expected a ", io.type(kData), " bias of shape ", Shape{biasSize}, ", found ",
            io.type(kBias), " of ", io.shape(kBias));
  }
  for (size_t operand = kBias + 1; operand < io.inputCount(); ++operand) {
    output = broadcastShapes(output, io.shape(operand));
  }
  io.setShape(0, std::move(output));
}

void finishConvolution(Inference& io, int64_t channels, const WindowGeometry& geometry) {
  Shape output{io.shape(kData)[0], channels};
  output.insert(output.end(), geometry.output.begin(), geometry.output.end());
  finish(io, std::move(output), channels);
}

template <class T>
Op replaced(T op, ScalarProgram&& epilogue) {
  op.epilogue = std::move(epilogue);
  return op;
}

}  // namespace

WindowGeometry Conv::geometry(const Shape& data, const Shape& weights) const {
  return resolveWindow(window, spatialSizes(data), spatialSizes(weights));
}

void Conv::infer(Inference& io) const {
  checkConvolution(io, groups);
  const Shape& weights = io.shape(kWeights);
  checkChannels(io, timesGroups(weights[1], groups));
  finishConvolution(io, weights[0], geometry(io.shape(kData), weights));
}

WindowGeometry ConvTranspose::geometry(const Shape& data, const Shape& weights) const {
  WindowGeometry g = filledWindow(window, spatialSizes(data), spatialSizes(weights));
  const size_t axes = g.input.size();
  for (const Ints* list : {&outputPadding, &outputSizes}) {
    require(list->empty() || list->size() == axes, "expected ", axes,
            " output sizes or paddings, found ", list->size());
    for (const int64_t value : *list) {
      require(value >= 0 && value <= INT32_MAX, "an output size or padding is ", value);
    }
  }
  for (size_t axis = 0; axis < axes; ++axis) {
    if (g.input[axis] == kUnknown || g.kernel[axis] == kUnknown) continue;
    const int64_t extra = outputPadding.empty() ? 0 : outputPadding[axis];
    const int64_t stretched = elementCount({g.input[axis], g.strides[axis]});
    const int64_t full = stretched - g.strides[axis] + reachOf(g, axis) + extra;
    if (!outputSizes.empty() || window.autoPad != AutoPad::Explicit) {
      const int64_t total = full - (outputSizes.empty() ? stretched : outputSizes[axis]);
      // An output larger than the taps reach grows at its end.
      splitPadding(g, axis, std::max<int64_t>(total, 0), window.autoPad == AutoPad::SameUpper);
      g.padsEnd[axis] += std::min<int64_t>(total, 0);
    }
    g.output[axis] = full - g.padsBegin[axis] - g.padsEnd[axis];
    require(g.output[axis] > 0, "the pads leave no output of the input ", data);
    g.padsEnd[axis] -= extra;
  }
  return g;
}

void ConvTranspose::infer(Inference& io) const {
  checkConvolution(io, groups);
  const Shape& weights = io.shape(kWeights);
  checkChannels(io, weights[0]);
  finishConvolution(io, timesGroups(weights[1], groups), geometry(io.shape(kData), weights));
}

void MatMul::infer(Inference& io) const {
  checkTypes(io);
  const Shape& left = io.shape(kData);
  const Shape& right = io.shape(kWeights);
  require(!left.empty() && !right.empty(), "cannot multiply the shapes ", left, " and ", right);
  const bool hasRows = left.size() > 1;
  const bool hasColumns = right.size() > 1;
  require(mayEqual(left.back(), right[right.size() - (hasColumns ? 2 : 1)]),
          "cannot multiply the shapes ", left, " and ", right, ": the inner sizes differ");
  Shape output = broadcastShapes({left.begin(), left.end() - (hasRows ? 2 : 1)},
                                 {right.begin(), right.end() - (hasColumns ? 2 : 1)});
  if (hasRows) output.push_back(left[left.size() - 2]);
  if (hasColumns) output.push_back(right.back());
  finish(io, std::move(output), hasColumns ? right.back() : 1);
}

const ScalarProgram* epilogueOf(const Op& op) {
  if (const auto* conv = op.as<Conv>()) return &conv->epilogue;
  if (const auto* transposed = op.as<ConvTranspose>()) return &transposed->epilogue;
  if (const auto* product = op.as<MatMul>()) return &product->epilogue;
  return nullptr;
}

Op withEpilogue(const Op& op, ScalarProgram epilogue) {
  if (const auto* conv = op.as<Conv>()) return replaced(*conv, std::move(epilogue));
  if (const auto* transposed = op.as<ConvTranspose>()) {
    return replaced(*transposed, std::move(epilogue));
  }
  return replaced(op.get<MatMul>(), std::move(epilogue));
}

}  // namespace saker::ops
