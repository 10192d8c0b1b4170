// Places an op's operands in device memory, runs its primitive and judges what it wrote.
#include "kernel_test.hpp"

#include <algorithm>
#include <cstring>

#include "cases/case_folder.hpp"
#include "compile/operand_rules.hpp"
#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "graph/ops/quantized.hpp"
#include "runtime/cuda_loader.hpp"
#include "support/harness.hpp"

namespace saker::test {
namespace {

constexpr double kFloatTolerance = 2e-5;
constexpr double kHalfTolerance = 1e-3;

enum class Order : uint8_t { Dense, ChannelsLast, ChannelSlice, Random };

struct Placing {
  Order order;
  DType floatType;
};

struct Style {
  const char* name;
  Placing inputs;
  Placing outputs;
  bool dynamic = false;
};

constexpr DType kHalf = DType::Float16;
constexpr DType kFloat = DType::Float32;
constexpr Style kStyles[] = {
    {"dense", {Order::Dense, kFloat}, {Order::Dense, kFloat}},
    {"dense halves", {Order::Dense, kHalf}, {Order::Dense, kHalf}, true},
    {"channels last", {Order::ChannelsLast, kHalf}, {Order::ChannelsLast, kHalf}},
    {"channel slices", {Order::ChannelSlice, kFloat}, {Order::ChannelSlice, kFloat}},
    {"entering", {Order::Dense, kFloat}, {Order::ChannelSlice, kHalf}},
    {"leaving", {Order::ChannelSlice, kHalf}, {Order::Dense, kFloat}},
    {"random", {Order::Random, kHalf}, {Order::Random, kFloat}},
};

bool haveSameBits(const HostTensor& first, const HostTensor& second) {
  return std::memcmp(first.data(), second.data(), first.bytes()) == 0;
}

// Rounding may go the other way for the few values that lie next to a tie.
void expectWithinOneStep(const HostTensor& found, const HostTensor& expected) {
  const std::vector<double> left = found.toDoubles();
  const std::vector<double> right = expected.toDoubles();
  size_t different = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    ASSERT_NEAR(left[i], right[i], 1) << "element " << i;
    different += left[i] != right[i] ? 1 : 0;
  }
  EXPECT_LE(different, 1 + left.size() / 50);
}

// A backend, its stream, and weights that nothing shares.
class Bench final : public WeightStore {
 public:
  explicit Bench(Backend& backend) : backend_(backend), stream_(backend.newStream()) {}

  Memory get(const HostTensor& /*constant*/, const std::string& /*form*/,
             const std::function<HostTensor()>& pack) override {
    return upload(pack());
  }

  Memory upload(const HostTensor& tensor) {
    Memory memory = backend_.allocate(tensor.bytes());
    stream_->copy(memory.get(), tensor.data(), tensor.bytes());
    stream_->wait();
    return memory;
  }

  HostTensor download(const Memory& memory, const HostTensor& like) {
    HostTensor tensor(like.type(), like.shape());
    stream_->copy(tensor.data(), memory.get(), tensor.bytes());
    stream_->wait();
    return tensor;
  }

  std::shared_ptr<const Primitive> prepare(const Step& step) {
    const Step* steps[] = {&step};
    return backend_.prepare(steps, *this, [&](size_t) { return step.op.key(); }, {})[0];
  }

  void run(const Primitive& primitive, const std::vector<const void*>& inputs,
           const std::vector<void*>& outputs) {
    const size_t bytes = primitive.workspaceBytes();
    const Memory workspace = bytes > 0 ? backend_.allocate(bytes) : nullptr;
    primitive.run({inputs, outputs, workspace.get(), stream_.get()});
    stream_->wait();
  }

 private:
  Backend& backend_;
  std::unique_ptr<Stream> stream_;
};

// An operand inside a larger tensor of poison.
struct Embedded {
  Operand operand;
  HostTensor whole;

  Embedded(const HostTensor& like, const OperandRule& rule, Placing placing, bool isInput,
           std::mt19937& random) {
    if (rule.strict && rule.arrangement == Arrangement::Dense) placing.order = Order::Dense;
    if (rule.strict && rule.storage == Storage::Compute) placing.floatType = kHalf;
    const bool mayBeHalf = like.type() == kFloat && rule.storage != Storage::Exact;
    const DType type = mayBeHalf ? placing.floatType : like.type();
    Shape outer = like.shape();
    Ints order = identityPermutation(like.rank());
    size_t widened = 1;
    if (placing.order == Order::Random && !outer.empty()) {
      std::ranges::shuffle(order, random);
      widened = random() % outer.size();
      outer[widened] += static_cast<int64_t>(random() % 3);
    } else if (placing.order != Order::Dense && outer.size() >= 3) {
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
      if (placing.order == Order::ChannelSlice) outer[widened] += sizeOf(type) == 1 ? 16 : 8;
    }
    whole = poisoned(type, outer);
    operand = {.present = true, .buffer = 0, .layout = Layout::packed(type, outer, order)};
    operand.layout.shape = like.shape();
    if (outer == like.shape()) return;
    int64_t& stride = operand.layout.strides[widened];
    const bool reverses = isInput && placing.order == Order::Random && random() % 2 == 0;
    operand.offset = (outer[widened] - (reverses ? 1 : like.shape()[widened])) * stride;
    if (reverses) stride = -stride;
  }

  void* in(void* memory) const {
    return static_cast<std::byte*>(memory) + operand.offset * sizeOf(whole.type());
  }

  // Takes the operand's values out of `written`, and leaves poison in their place.
  HostTensor extract(const HostTensor& written, DType type) const {
    HostTensor values(type, operand.layout.shape);
    copyElements(in(written.data()), operand.layout, values.data(), values.layout());
    const HostTensor poison = poisoned(whole.type(), values.shape());
    copyElements(poison.data(), poison.layout(), in(written.data()), operand.layout);
    return values;
  }
};

// The inputs as the shape rules and the target see them: only parameters are constant.
struct Described {
  std::vector<TensorInfo> infos;
  std::vector<const TensorInfo*> present;

  Described(const Op& op, const std::vector<HostTensor>& inputs)
      : infos(inputs.size()), present(inputs.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      present[i] = &(infos[i] = TensorInfo::of(inputs[i]));
      if (!op.signature().isParameter(i)) infos[i].constant = {};
    }
  }
};

// One op with its operands in one style.
class Trial {
 public:
  Trial(Backend& backend, const Op& op, const Style& style, std::mt19937& random)
      : bench_(backend), style_(style), random_(random), step_{op} {
    step_.device = Device::Cuda;
    step_.dynamic = style.dynamic;
  }

  void addInput(const HostTensor& values, const OperandRule& rule) {
    if (!values || step_.op.signature().isParameter(sources_.size()) ||
        rule.arrangement == Arrangement::Host) {
      step_.inputs.push_back({.present = static_cast<bool>(values),
                              .layout = values ? values.layout() : Layout{},
                              .constant = values});
      sources_.push_back(nullptr);
      return;
    }
    const Embedded input(values, rule, style_.inputs, true, random_);
    copyElements(values.data(), values.layout(), input.in(input.whole.data()),
                 input.operand.layout);
    step_.inputs.push_back(input.operand);
    sources_.push_back(input.in(memories_.emplace_back(bench_.upload(input.whole)).get()));
  }

  void addOutput(const HostTensor& like, const OperandRule& rule) {
    step_.outputs.push_back(
        outputs_.emplace_back(like, rule, style_.outputs, false, random_).operand);
  }

  void expect(const std::vector<HostTensor>& expected) {
    const std::shared_ptr<const Primitive> primitive = bench_.prepare(step_);
    const std::vector<HostTensor> written = run(*primitive);
    EXPECT_TRUE(std::ranges::equal(written, run(*primitive), haveSameBits)) << "two runs differ";
    for (size_t i = 0; i < expected.size(); ++i) {
      const double tolerance = written[i].type() == kHalf ? kHalfTolerance : kFloatTolerance;
      const HostTensor found = outputs_[i].extract(written[i], expected[i].type());
      if (step_.op.as<ops::QuantizedConv>() != nullptr && isEightBit(found.type())) {
        expectWithinOneStep(found, expected[i]);
      } else {
        EXPECT_EQ(differenceBetween(found, expected[i], tolerance), "") << "output " << i;
      }
      EXPECT_TRUE(haveSameBits(written[i], outputs_[i].whole)) << "wrote outside output " << i;
    }
  }

 private:
  std::vector<HostTensor> run(const Primitive& primitive) {
    std::vector<Memory> memories;
    std::vector<void*> destinations(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      destinations[i] =
          outputs_[i].in(memories.emplace_back(bench_.upload(outputs_[i].whole)).get());
    }
    bench_.run(primitive, sources_, destinations);
    std::vector<HostTensor> written(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      written[i] = bench_.download(memories[i], outputs_[i].whole);
    }
    return written;
  }

  Bench bench_;
  const Style& style_;
  std::mt19937& random_;
  Step step_;
  std::vector<Memory> memories_;
  std::vector<const void*> sources_;
  std::vector<Embedded> outputs_;
};

}  // namespace

void KernelTest::SetUp() {
  if (const std::string reason = whyUnavailable(configuration("cuda_fp32")); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  backend_ = loadCudaBackend();
}

void KernelTest::check(const Op& op, const std::vector<HostTensor>& inputs, size_t outputs) {
  std::vector<HostTensor> expected;
  for (const TensorInfo& info : op.infer(Described(op, inputs).present, outputs)) {
    expected.emplace_back(info.type, *info.shape);
  }
  cpu::evaluate(op, inputs, expected);
  checkAgainst(op, inputs, expected);
}

void KernelTest::checkAgainst(const Op& op, const std::vector<HostTensor>& inputs,
                              const std::vector<HostTensor>& expected) {
  const Described described(op, inputs);
  const Support support = cuda::target().support(op, {described.present, {}}, Precision::Fp16);
  ASSERT_EQ(support.refusal, "");
  for (const Style& style : kStyles) {
    SCOPED_TRACE(text(op.key(), " of ", inputs[0].type(), " ", inputs[0].shape(), " to ",
                      expected[0].shape(), ", ", style.name));
    Trial trial(*backend_, op, style, random_);
    for (size_t i = 0; i < inputs.size(); ++i) trial.addInput(inputs[i], ruleAt(support.inputs, i));
    for (size_t i = 0; i < expected.size(); ++i) {
      trial.addOutput(expected[i], ruleAt(support.outputs, i));
    }
    trial.expect(expected);
  }
}

HostTensor KernelTest::floats(const Shape& shape, float low, float high) {
  return randomTensor(shape, random_(), low, high).converted(kHalf).converted(kFloat);
}

HostTensor KernelTest::integers(DType type, const Shape& shape, int64_t low, int64_t high) {
  const HostTensor tensor(DType::Int64, shape);
  std::uniform_int_distribution<int64_t> distribution(low, high - 1);
  for (int64_t& value : tensor.values<int64_t>()) value = distribution(random_);
  return tensor.converted(type);
}

}  // namespace saker::test
