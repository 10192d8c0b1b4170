// Gives whole stretches of a network channel counts that tensor cores take. Between the
// convolutions that mix channels, every run of them that is cut out or joined anywhere gains zeros
// up to a multiple of 8. The weights skip those, so no step has to pad.
#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr int64_t kChannelAlignment = 8;
constexpr int kStepsOfACopy = 3;  // that must gain, to make up for it
constexpr double kMostGrowth = 1.5;

// Channel c of `part` is channel c + offset of `whole`, or is computed from it alone.
struct ChannelLink {
  ValueId whole;
  ValueId part;
  int64_t offset = 0;
};

// How a node could follow other channel positions.
struct ChannelUse {
  std::vector<ChannelLink> links;
  bool mixes = false;  // its weights take the data's channels in any positions
  float paddingBias = 0;
};

class ChannelAligner {
 public:
  ChannelAligner(Graph& graph, Compilation& compilation)
      : graph_(graph),
        compilation_(compilation),
        build_(graph),
        cuts_(graph.values.size()),
        groups_(graph.values.size()),
        widened_(graph.values.size(), kNoValue) {
    std::iota(groups_.begin(), groups_.end(), 0);
  }

  bool run() {
    const auto isOdd = [&](const Node& node) {
      return node.op.is<ops::Conv>() && isMap(node.outputs[0]) &&
             channelsOf(node.outputs[0]) % kChannelAlignment != 0;
    };
    if (std::ranges::none_of(graph_.nodes, isOdd)) return false;
    for (const Node& node : graph_.nodes) uses_.push_back(useOf(node));
    spreadCuts();
    chooseGroups();
    if (chosen_.empty()) return false;
    const std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t i = 0; i < nodes.size(); ++i) rewrite(nodes[i], uses_[i]);
    return true;
  }

 private:
  bool isMap(ValueId value) const {
    const TensorInfo& info = graph_.info(value);
    return info.isStatic() && !info.constant && info.type == DType::Float32 &&
           info.shape->size() > 2 && elementCount(*info.shape) > 0;
  }
  bool isConstant(ValueId value) const { return value == kNoValue || graph_.info(value).constant; }
  int64_t channelsOf(ValueId value) const { return build_.shape(value)[1]; }

  // The operand's axis that meets the channels of `map`, unless it is the same for them all.
  std::optional<int> channelAxisOf(ValueId operand, ValueId map) const {
    const int axis = build_.rank(operand) - build_.rank(map) + 1;
    return axis >= 0 && build_.shape(operand)[axis] > 1 ? std::optional(axis) : std::nullopt;
  }

  // Whether the program gives 0 where its first input is `first` and the other channels hold 0.
  bool keepsZeros(const ScalarProgram& program, const Values& operands, ValueId map,
                  double first) const {
    std::vector<HostTensor> inputs;
    for (const ValueId operand : operands) {
      const bool isPadded = channelAxisOf(operand, map).has_value();
      inputs.push_back(HostTensor::scalar(DType::Float32, !isPadded        ? 1
                                                          : inputs.empty() ? first
                                                                           : 0));
    }
    const TensorInfo result{DType::Float32, Shape{}, {}};
    return compilation_.folder.fold(ops::Elementwise{program}, inputs, {result})
               ->outputs[0]
               .toScalar() == 0;
  }

  bool linkOperands(const ScalarProgram& program, const Values& operands, ValueId map,
                    ChannelUse& use) const {
    const auto isSmooth = [](const Instruction& each) {
      using enum Function;
      constexpr std::array kSmooth{Input, Literal, Add, Sub, Mul, Min, Max, PRelu};
      return each.type == DType::Float32 &&
             (isActivation(each.function) || std::ranges::count(kSmooth, each.function) > 0);
    };
    if (!std::ranges::all_of(program.code, isSmooth)) return false;
    for (const ValueId operand : operands) {
      if (!graph_.info(operand).isStatic()) return false;
      if (isConstant(operand) || !channelAxisOf(operand, map)) continue;
      if (build_.rank(operand) != build_.rank(map)) return false;
      use.links.push_back({operand, map});
    }
    return true;
  }

  std::optional<ChannelUse> useOfConvolution(const Node& node) const {
    const auto& conv = node.op.get<ops::Conv>();
    const ValueId data = node.inputs[ops::kData];
    const ValueId map = node.outputs[0];
    ChannelUse use{.mixes = conv.groups == 1};
    const bool isDepthwise = conv.groups == channelsOf(data) && conv.groups == channelsOf(map);
    if (!isConstant(node.inputs[ops::kWeights]) || !isConstant(node.input(ops::kBias)) ||
        !(use.mixes || isDepthwise))
      return {};
    if (!use.mixes) use.links.push_back({data, map});
    if (conv.epilogue.empty()) return use;
    Values operands{map};
    for (size_t i = ops::epilogueOperand(1); i < node.inputs.size(); ++i)
      operands.push_back(node.inputs[i]);
    if (!linkOperands(conv.epilogue, operands, map, use)) return {};
    // A sigmoid is 0 only far to the left.
    for (const float bias : {0.0F, -1e3F}) {
      use.paddingBias = bias;
      if (keepsZeros(conv.epilogue, operands, map, bias)) return use;
    }
    return {};
  }

  std::optional<ChannelUse> useOfSlice(const Node& node) const {
    const std::vector<const TensorInfo*> infos = graph_.infos(node.inputs);
    const std::vector<ops::Slice::Range> ranges = ops::Slice::ranges(Inference(infos, {}));
    for (size_t axis = 0; axis < ranges.size(); ++axis) {
      if (ranges[axis].step != 1 ||
          (axis != 1 && ranges[axis].size != build_.shape(node.inputs[0])[axis]))
        return {};
    }
    return ChannelUse{{{node.inputs[0], node.outputs[0], ranges[1].start}}};
  }

  // Nothing for a node that needs its channels where they are.
  std::optional<ChannelUse> useOf(const Node& node) const {
    const Op& op = node.op;
    const ValueId map = node.outputs[0];
    if (node.outputs.size() != 1 || !isMap(map) || compilation_.isForcedToCpu(node) ||
        !hasSixteenBits(compilation_.precisionOf(node))) {
      return {};
    }
    ChannelUse use;
    if (const auto* elementwise = op.as<ops::Elementwise>()) {
      const bool follows = linkOperands(elementwise->program, node.inputs, map, use) &&
                           !use.links.empty() &&
                           keepsZeros(elementwise->program, node.inputs, map, 0);
      return follows ? std::optional(use) : std::nullopt;
    }
    if (node.input(0) == kNoValue || !isMap(node.inputs[0])) return {};
    if (op.is<ops::Conv>()) return useOfConvolution(node);
    if (const auto* concat = op.as<ops::Concat>()) {
      if (normalizeAxis(concat->axis, build_.rank(map)) != 1) return {};
      int64_t start = 0;
      for (const ValueId part : node.inputs) {
        if (!isMap(part)) return {};
        use.links.push_back({map, part, std::exchange(start, start + channelsOf(part))});
      }
      return use;
    }
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId v) { return isConstant(v); }))
      return {};
    if (op.is<ops::Slice>()) return useOfSlice(node);
    const auto* resize = op.as<ops::Resize>();
    const bool keepsChannels =
        build_.rank(map) == build_.rank(node.inputs[0]) &&
        channelsOf(map) == channelsOf(node.inputs[0]) &&
        (op.is<ops::Pool>() || (op.is<ops::Reduce>() && op.get<ops::Reduce>().keepDims) ||
         (resize != nullptr && resize->axes.empty() &&
          resize->aspect == ops::Resize::Aspect::Stretch &&
          resize->coordinates != ops::Resize::Coordinates::TfCropAndResize));
    return keepsChannels ? std::optional(ChannelUse{{{node.inputs[0], map}}}) : std::nullopt;
  }

  ValueId groupOf(ValueId value) {
    while (groups_[value] != value) value = groups_[value] = groups_[groups_[value]];
    return value;
  }

  // A cut is where a run of channels begins or ends. Linked values must agree on them.
  void spreadCuts() {
    std::vector<std::vector<ChannelLink>> links(cuts_.size());
    std::vector<std::pair<ValueId, int64_t>> pending;
    const auto cut = [&](ValueId value, int64_t at) {
      if (at >= 0 && at <= channelsOf(value) && cuts_[value].insert(at).second)
        pending.emplace_back(value, at);
    };
    for (size_t i = 0; i < uses_.size(); ++i) {
      if (!uses_[i]) continue;
      const ValueId map = graph_.nodes[i].outputs[0];
      cut(map, 0);
      cut(map, channelsOf(map));
      for (const ChannelLink& link : uses_[i]->links) {
        links[link.whole].push_back(link);
        links[link.part].push_back(link);
        groups_[groupOf(link.whole)] = groupOf(link.part);
      }
    }
    while (!pending.empty()) {
      const auto [value, at] = pending.back();
      pending.pop_back();
      for (const ChannelLink& link : links[value]) {
        if (link.whole == value) cut(link.part, at - link.offset);
        if (link.part == value) cut(link.whole, at + link.offset);
      }
    }
  }

  int64_t positionOf(ValueId value, int64_t cut) const {
    int64_t position = 0;
    for (auto end = std::next(cuts_[value].begin()); end != cuts_[value].end() && *end <= cut;
         ++end) {
      position += roundUp(*end - *std::prev(end), kChannelAlignment);
    }
    return position;
  }
  int64_t widthOf(ValueId value) const { return positionOf(value, channelsOf(value)); }

  void chooseGroups() {
    struct Account {
      double elements = 0;
      double widened = 0;
      int gain = 0;  // steps that are spared or become aligned, less the copies that are added
      bool isPossible = true;
    };
    std::map<ValueId, Account> accounts;
    std::vector<bool> follows(cuts_.size());
    const auto leave = [&](ValueId value) {
      if (value == kNoValue || cuts_[value].empty()) return;
      accounts[groupOf(value)].gain -= cuts_[value].size() > 2 ? kStepsOfACopy : 1;
    };
    for (size_t i = 0; i < uses_.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (!uses_[i]) {
        std::ranges::for_each(node.inputs, leave);
        continue;
      }
      const ValueId map = node.outputs[0];
      follows[map] = true;
      Account& account = accounts[groupOf(map)];
      const auto pixels = static_cast<double>(elementCount(build_.shape(map))) / channelsOf(map);
      account.elements += pixels * channelsOf(map);
      account.widened += pixels * widthOf(map);
      if (node.op.is<ops::Conv>() && widthOf(map) != channelsOf(map)) ++account.gain;
      const ValueId data = node.inputs[0];
      if (node.op.is<ops::Conv>() && !cuts_[data].empty() && widthOf(data) != channelsOf(data)) {
        ++accounts[groupOf(data)].gain;
      }
    }
    for (const GraphPort& output : graph_.outputs) leave(output.value);
    for (ValueId value = 0; value < std::ssize(cuts_); ++value) {
      if (!cuts_[value].empty() && !follows[value]) accounts[groupOf(value)].isPossible = false;
    }
    for (const auto& [group, account] : accounts) {
      if (account.isPossible && account.gain > 0 &&
          account.widened <= kMostGrowth * account.elements) {
        chosen_.insert(group);
      }
    }
  }

  bool widens(ValueId value) {
    return value != kNoValue && !cuts_[value].empty() && chosen_.contains(groupOf(value));
  }

  // The constant with `filling` in the positions that `map` gains along `axis`.
  ValueId spread(ValueId constant, int axis, ValueId map, float filling = 0) {
    Values runs;
    Ints pads(2 * static_cast<size_t>(build_.rank(constant)), 0);
    for (auto cut = cuts_[map].begin(); *cut < channelsOf(map); ++cut) {
      const int64_t length = *std::next(cut) - *cut;
      pads[build_.rank(constant) + axis] = roundUp(length, kChannelAlignment) - length;
      runs.push_back(
          build_.add(ops::Pad{}, {build_.slice(constant, axis, *cut, *cut + length),
                                  build_.ints(pads), build_.scalar(DType::Float32, filling)}));
    }
    return build_.concat(runs, axis);
  }

  ValueId widenedOperand(ValueId operand, ValueId map) {
    const std::optional<int> axis = channelAxisOf(operand, map);
    if (!axis) return operand;
    return isConstant(operand) ? spread(operand, *axis, map) : widened_[operand];
  }

  void widenFilters(Node& node, const ChannelUse& use) {
    const ValueId map = node.outputs[0];
    Values& inputs = node.inputs;
    inputs.resize(std::max(inputs.size(), ops::kBias + 1), kNoValue);
    inputs[ops::kWeights] = spread(inputs[ops::kWeights], 0, map);
    const ValueId bias = inputs[ops::kBias] != kNoValue
                             ? inputs[ops::kBias]
                             : build_.add(ops::Expand{}, {build_.scalar(DType::Float32, 0),
                                                          build_.ints({channelsOf(map)})});
    inputs[ops::kBias] = spread(bias, 0, map, use.paddingBias);
    for (size_t i = ops::epilogueOperand(1); i < inputs.size(); ++i)
      inputs[i] = widenedOperand(inputs[i], map);
    ops::Conv conv = node.op.get<ops::Conv>();
    if (!use.mixes) conv.groups = widthOf(map);
    node.op = conv;
  }

  ValueId addWidened(Node node, const ChannelUse& use) {
    const ValueId map = node.outputs[0];
    Values& inputs = node.inputs;
    if (node.op.is<ops::Slice>()) {
      const int64_t start = positionOf(inputs[0], use.links[0].offset);
      return build_.slice(widened_[inputs[0]], 1, start, start + widthOf(map));
    }
    if (node.op.is<ops::Elementwise>()) {
      for (ValueId& input : inputs) input = widenedOperand(input, map);
    } else if (node.op.is<ops::Concat>()) {
      for (ValueId& input : inputs) input = widened_[input];
    } else if (!use.mixes) {
      inputs[0] = widened_[inputs[0]];
    }
    if (node.op.is<ops::Conv>()) widenFilters(node, use);
    if (node.op.is<ops::Resize>() && node.input(3) != kNoValue &&
        elementCount(build_.shape(inputs[3])) > 0) {
      Shape sizes = build_.shape(map);
      sizes[1] = widthOf(map);
      inputs[3] = build_.ints(sizes);
    }
    return build_.add(node.op, inputs);
  }

  void rewrite(Node node, const std::optional<ChannelUse>& use) {
    build_.setLayers(node.layers);
    const ValueId map = node.outputs[0];
    if (const ValueId data = node.input(ops::kData); use && use->mixes && widens(data)) {
      node.inputs[ops::kWeights] = spread(node.inputs[ops::kWeights], 1, data);
      node.inputs[ops::kData] = widened_[data];
    }
    if (!use || !widens(map)) return graph_.nodes.push_back(std::move(node));
    widened_[map] = addWidened(std::move(node), *use);
    // For the readers that need the channels as they were. The sweep drops it if there are none.
    Values runs;
    for (auto cut = cuts_[map].begin(); *cut < channelsOf(map); ++cut) {
      const int64_t start = positionOf(map, *cut);
      runs.push_back(build_.slice(widened_[map], 1, start, start + *std::next(cut) - *cut));
    }
    if (runs.size() > 1) build_.concat(runs, 1);
    graph_.nodes.back().outputs = {map};
  }

  Graph& graph_;
  Compilation& compilation_;
  Builder build_;
  std::vector<std::optional<ChannelUse>> uses_;  // by node
  // By value.
  std::vector<std::set<int64_t>> cuts_;
  Values groups_;
  Values widened_;
  std::set<ValueId> chosen_;
};

}  // namespace

// Zero weights make a NaN of an infinity. So only in FP16, where such a frame is run again.
bool alignChannels(Graph& graph, Compilation& compilation) {
  return compilation.gpu != nullptr && !compilation.quantizesAllLayers() &&
         floatPrecisionOf(compilation.options.precision) == Precision::Fp16 &&
         ChannelAligner(graph, compilation).run();
}

}  // namespace saker::rules
