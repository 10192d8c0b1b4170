#include "samples.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

namespace saker::triton {
namespace {

bool isSignal(ElementType type) {
  using enum ElementType;
  return type == Float32 || type == Float16 || type == BFloat16 || type == Float64 || type == UInt8;
}

std::span<float> floatsOf(const Tensor& tensor) {
  return {static_cast<float*>(tensor.data()), tensor.total()};
}

// Seeds differ in loudness too, which shows a scale or a maximum that a batch shares.
void fillWithNoise(std::span<float> values, ElementType type, int seed) {
  cv::RNG random(seed);
  const float loudness = 1.0F / static_cast<float>(4 - seed);
  for (float& value : values) {
    const float noise = random.uniform(0.0F, 1.0F);
    value = !isSignal(type)              ? std::round(noise)
            : type == ElementType::UInt8 ? std::round(255 * loudness * noise)
                                         : loudness * noise;
  }
}

// TensorFlow's graphs often leave even the channels open.
struct Channels {
  int64_t count;
  bool areLast;
};
constexpr Channels kLikelyChannels[] = {{3, false}, {1, false}, {3, true}, {1, true}, {4, false}};

Shape guessedShape(const Port& input, const Options& options, Channels channels) {
  Shape shape = input.shape;
  const size_t rank = shape.size();
  const auto range = options.shapeRanges.find(input.name);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] != -1) continue;
    if (range != options.shapeRanges.end()) {
      shape[axis] = range->second.min.at(axis);
    } else if (axis == 0) {
      shape[axis] = 1;
    } else if (rank >= 4 && axis == (channels.areLast ? rank - 1 : 1)) {
      shape[axis] = channels.count;
    } else {
      shape[axis] = rank <= 4 ? 256 : 32;  // most networks' strides divide them
    }
  }
  return shape;
}

bool haveSameRow(const Tensor& first, const Tensor& second, size_t row) {
  const size_t bytes = first.bytes() / 2;
  const auto rowOf = [&](const Tensor& each) {
    return static_cast<char*>(each.data()) + row * bytes;
  };
  return first.shape() == second.shape() &&
         (bytes == 0 || std::memcmp(rowOf(first), rowOf(second), bytes) == 0);
}

}  // namespace

bool isFixed(const Shape& shape) { return std::ranges::count(shape, -1) == 0; }

bool isDynamic(const PlanInfo& plan) {
  return std::ranges::any_of(plan.steps, [](const PlanStep& step) {
    return !std::ranges::all_of(step.outputs, isFixed, &TensorLayout::shape);
  });
}

Shape withBatchAxis(Shape ofOneRow, size_t rank) {
  if (ofOneRow.size() + 1 == rank) ofOneRow.insert(ofOneRow.begin(), 1);
  return ofOneRow;
}

Tensor blankSample(const Port& input) {
  const Tensor floats(ElementType::Float32, input.shape);
  std::ranges::fill(floatsOf(floats), isSignal(input.type) ? 0.0F : 1.0F);
  return input.type == floats.type() ? floats : floats.converted(input.type);
}

// The CPU has no tuning to wait for, and its engine gives its memory back afterwards.
Probe::Probe(const Engine& model, const std::vector<Port>& inputs, std::vector<std::string> outputs)
    : engine_(model.withOptions(model.options())), options_{.outputs = std::move(outputs)} {
  std::exception_ptr firstError;
  for (const Channels channels : kLikelyChannels) {
    inputs_ = inputs;
    for (Port& input : inputs_) input.shape = guessedShape(input, engine_.options(), channels);
    try {
      plan_ = engine_.plan(inputs_, options_.outputs);
      return;
    } catch (const cv::Exception&) {
      if (!firstError) firstError = std::current_exception();
    }
  }
  std::rethrow_exception(firstError);
}

std::vector<Tensor> Probe::run(const std::vector<int>& seeds) const {
  std::vector<Tensor> samples;
  for (Port input : inputs_) {
    if (!seeds.empty()) input.shape.at(0) = std::ssize(seeds);
    const Tensor floats(ElementType::Float32, input.shape);
    const size_t count = floats.total() / std::max<size_t>(seeds.size(), 1);
    for (size_t row = 0; row < seeds.size(); ++row) {
      fillWithNoise(floatsOf(floats).subspan(row * count, count), input.type, seeds[row]);
    }
    samples.push_back(seeds.empty() ? blankSample(input) : floats.converted(input.type));
  }
  return engine_.run(samples, options_);
}

std::vector<Port> Probe::outputs(bool forPair) const {
  const bool mayChange = isDynamic(plan_);
  std::vector<Port> ports;
  for (const Tensor& output : run(forPair ? std::vector{1, 2} : std::vector<int>())) {
    ports.push_back({.type = output.type(), .shape = output.shape()});
    if (mayChange) std::ranges::fill(ports.back().shape, -1);
  }
  return ports;
}

// A plan gives the same bits on every run, so any difference comes from the other row.
void Probe::checkBatchAxis() const {
  const std::vector<Tensor> alone = run({1});
  const std::vector<Tensor> pair = run({1, 2});
  const std::vector<Tensor> withOtherSecond = run({1, 3});
  const std::vector<Tensor> withOtherFirst = run({3, 2});
  for (size_t i = 0; i < pair.size(); ++i) {
    const std::string& name =
        options_.outputs.empty() ? engine_.outputs()[i].name : options_.outputs[i];
    Shape doubled = withBatchAxis(alone[i].shape(), pair[i].shape().size());
    const bool isRow = !doubled.empty() && doubled[0]++ == 1;
    expect(isRow && pair[i].shape() == doubled, "output '", name, "' is ", alone[i].shape(),
           " for a batch of 1 and ", pair[i].shape(), " for a batch of 2");
    expect(
        haveSameRow(pair[i], withOtherSecond[i], 0) && haveSameRow(pair[i], withOtherFirst[i], 1),
        "a row of output '", name, "' depends on the other rows of its batch");
  }
}

}  // namespace saker::triton
