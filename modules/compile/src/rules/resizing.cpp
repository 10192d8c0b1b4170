// Mixing channels and resizing commute. So a decoder's pointwise layers can work on fewer pixels,
// or its resizes on fewer channels.
#include <algorithm>
#include <utility>

#include "core/limits.hpp"
#include "graph/ops/spatial.hpp"
#include "rules/convolutions.hpp"
#include "rules/int8_gain.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr size_t kSizesInput = 3;

// The Resize that only the visited node reads, if each result is an average of pixels of its
// channel.
const Node* resizeOfPixels(const Rewrite& at, ValueId value) {
  const Node* node = at.soleProducer<ops::Resize>(value);
  if (node == nullptr || !at.hasSettledParameters(*node) || !at.isStatic(node->inputs[0]) ||
      at.compilation.precisionOf(*node) != at.compilation.precisionOf(at.node)) {
    return nullptr;
  }
  const auto& resize = node->op.get<ops::Resize>();
  const auto taps = resize.taps(at.shape(node->inputs[0]), at.constantOf(node->input(1)),
                                at.constantOf(node->input(2)), at.constantOf(node->input(3)));
  const bool suits = resize.coordinates != ops::Resize::Coordinates::TfCropAndResize &&
                     resize.aspect == ops::Resize::Aspect::Stretch && !taps.empty() &&
                     taps.front().axis >= 2;
  return suits ? node : nullptr;
}

// The same resize of data with another number of channels.
ValueId resizedLike(Rewrite& at, const Node& resize, ValueId data) {
  Values inputs = resize.inputs;
  inputs[0] = data;
  if (const HostTensor given = at.constantOf(resize.input(kSizesInput));
      given && given.count() > 0) {
    Ints sizes = given.toInts();
    const Ints& axes = resize.op.get<ops::Resize>().axes;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if ((axes.empty() ? i : normalizeAxis(axes[i], at.rank(data))) == 1)
        sizes[i] = at.shape(data)[1];
    }
    inputs[kSizesInput] = at.ints(sizes);
  }
  at.standFor({&resize});
  return at.add(resize.op, inputs);
}

// A linear layer that gives each pixel more channels than it had.
struct Widening {
  const Node* layer;
  const Node* turn = nullptr;  // brings the columns of a product to the channels' axis
  int64_t inputs = 0;
};

const Node* soleSourceBehindReshapes(const Rewrite& at, ValueId value) {
  const Node* node = at.soleProducer(value);
  while (node != nullptr && isReshapeOp(node->op)) node = at.soleProducer(node->inputs[0]);
  return node;
}

std::optional<Widening> wideningOf(const Rewrite& at, ValueId maps) {
  const Shape& shape = at.shape(maps);
  if (const Node* conv = bareConvolution(at, maps)) {
    const int64_t inputs = at.shape(conv->inputs[ops::kData])[1];
    return isPointwise(at, *conv) && inputs < shape[1]
               ? std::optional(Widening{conv, nullptr, inputs})
               : std::nullopt;
  }
  const Node* turn = soleSourceBehindReshapes(at, maps);
  if (turn == nullptr || !turn->op.is<ops::Transpose>() || !at.isStatic(turn->outputs[0]))
    return {};
  const Shape& turned = at.shape(turn->outputs[0]);
  const Node* product = soleSourceBehindReshapes(at, turn->inputs[0]);
  if (turned.size() < 3 || turned[0] != shape[0] || turned[1] != shape[1] || product == nullptr ||
      turn->op.get<ops::Transpose>().permutationFor(rankOf(turned))[1] != rankOf(turned) - 1 ||
      !product->op.is<ops::MatMul>() || !ops::epilogueOf(product->op)->empty() ||
      !hasConstantFilters(at, *product)) {
    return {};
  }
  const Shape& matrix = at.shape(product->inputs[ops::kWeights]);
  const bool widens = matrix.size() == 2 && matrix[1] == shape[1] && matrix[0] < matrix[1];
  return widens ? std::optional(Widening{product, turn, matrix[0]}) : std::nullopt;
}

// What the layer reads, as maps like those that it gives.
ValueId narrowMapsOf(Rewrite& at, const Widening& widening, Shape maps) {
  const ValueId data = widening.layer->inputs[ops::kData];
  if (widening.turn == nullptr) return data;
  Shape rows = at.shape(widening.turn->inputs[0]);
  rows.back() = maps[1] = widening.inputs;
  at.standFor({widening.turn});
  return at.reshapeTo(at.add(widening.turn->op, {at.reshapeTo(data, rows)}), maps);
}

// As [outputs, inputs].
ValueId matrixOf(Rewrite& at, const Node& layer) {
  const ValueId weights = layer.inputs[ops::kWeights];
  return layer.op.is<ops::MatMul>() ? at.transpose(weights, {1, 0}) : at.reshape(weights, {0, -1});
}

struct DecoderPart {
  ValueId value;
  const Node* resize;  // may be null
  std::optional<Widening> widening;
};

}  // namespace

// Picking the nearest pixel commutes with an activation too.
Values convolveBeforeResize(Rewrite& at) {
  if (!at.node.op.is<ops::Conv>() || !mayFoldLayers(at) || !hasConstantFilters(at, at.node) ||
      !isPointwise(at, at.node) || at.node.inputs.size() > ops::kBias + 1) {
    return {};
  }
  const Node* resize = resizeOfPixels(at, at.input(ops::kData));
  if (resize == nullptr) return {};
  const Shape& small = at.shape(resize->inputs[0]);
  const Shape& large = at.shape(at.input(ops::kData));
  const bool picks = resize->op.get<ops::Resize>().mode == ops::Resize::Mode::Nearest;
  if (elementCount(large) <= elementCount(small) || at.shape(at.output())[1] > small[1] ||
      !(ops::epilogueOf(at.node.op)->empty() || picks)) {
    return {};
  }
  // Calibration saw the peaks as interpolation lowers them, and INT8 has no room above those.
  if (!picks && at.compilation.sparesSmallLayers && small[1] >= kLargeLayerTerms) return {};
  Values inputs = at.node.inputs;
  inputs[ops::kData] = resize->inputs[0];
  return {resizedLike(at, *resize, at.add(at.node.op, inputs))};
}

// As in heads that project each level to one width, resize the results, and mix their concat.
Values foldWideningLayers(Rewrite& at) {
  if (!at.node.op.is<ops::Conv>() || !mayFoldLayers(at) || !hasConstantFilters(at, at.node) ||
      !isPointwise(at, at.node)) {
    return {};
  }
  const ValueId data = at.input(ops::kData);
  const Node* concat = at.soleProducer<ops::Concat>(data);
  if (concat != nullptr && normalizeAxis(concat->op.get<ops::Concat>().axis, at.rank(data)) != 1)
    return {};
  Shape filters = at.shape(at.input(ops::kWeights));
  std::vector<DecoderPart> parts;
  std::vector<const Node*> folded{&at.node};
  double operations = 0;
  for (const ValueId value : concat != nullptr ? concat->inputs : Values{data}) {
    const Node* resize = resizeOfPixels(at, value);
    const auto widening = wideningOf(at, resize != nullptr ? resize->inputs[0] : value);
    parts.push_back({value, resize, widening});
    if (!widening) continue;
    folded.push_back(widening->layer);
    const double product = 2.0 * static_cast<double>(filters[0] * at.shape(value)[1]) *
                           static_cast<double>(widening->inputs);
    if (product > limits::kFoldedNodeOperations) return {};
    operations += product;
  }
  if (operations == 0 || !at.compilation.foldingBudget.hasRoomFor(operations)) return {};

  const ValueId matrix = matrixOf(at, at.node);
  ValueId bias = at.input(ops::kBias);
  Values maps;
  Values columns;
  int64_t start = 0;
  for (const auto& [value, resize, widening] : parts) {
    const int64_t end = start + at.shape(value)[1];
    columns.push_back(at.slice(matrix, 1, std::exchange(start, end), end));
    maps.push_back(value);
    if (!widening) continue;
    if (const ValueId inner = widening->layer->input(ops::kBias); inner != kNoValue)
      bias = at.add(ops::MatMul{}, {inner, at.transpose(columns.back(), {1, 0}), bias});
    columns.back() = at.add(ops::MatMul{}, {columns.back(), matrixOf(at, *widening->layer)});
    maps.back() =
        narrowMapsOf(at, *widening, at.shape(resize != nullptr ? resize->inputs[0] : value));
    if (resize != nullptr) maps.back() = resizedLike(at, *resize, maps.back());
  }
  if (concat != nullptr) at.standFor({concat});
  Values inputs = at.node.inputs;
  inputs.resize(std::max(inputs.size(), ops::kBias + 1));
  inputs[ops::kData] = concat != nullptr ? at.concat(maps, 1) : maps[0];
  filters[1] = at.shape(inputs[ops::kData])[1];
  inputs[ops::kWeights] = at.reshapeTo(at.concat(columns, 1), filters);
  inputs[ops::kBias] = bias;
  at.standFor(folded);
  return {at.add(at.node.op, inputs)};
}

}  // namespace saker::rules
