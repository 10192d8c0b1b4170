// Convolutions and products on oneDNN.
#include "primitives/onednn.hpp"

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "graph/ops/linear.hpp"
#include "primitives/staging.hpp"
#include "thread_count.hpp"

namespace saker::cpu::onednn {
namespace {

using Algorithm = dnnl::algorithm;
using Description = dnnl::memory::desc;

// Its activations may turn a NaN into a number. That is noticed only where a minimum or a maximum
// of a NaN counts as an invalid operation, and on threads whose flags can be read.
#if defined(__x86_64__) && \
    (DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP || DNNL_CPU_RUNTIME == DNNL_RUNTIME_SEQ)
constexpr bool kFlagsLostNans = true;
#else
constexpr bool kFlagsLostNans = false;
#endif

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

// The descriptions below are empty where oneDNN has no implementation.
#if DNNL_VERSION_MAJOR >= 3

template <class Operation, class... Arguments>
dnnl::primitive_desc describeOperation(const dnnl::primitive_attr& attributes,
                                       const Arguments&... arguments) {
  return typename Operation::primitive_desc(engine(), arguments..., attributes, true);
}

void appendActivation(dnnl::post_ops& steps, Algorithm algorithm, float alpha, float beta) {
  steps.append_eltwise(algorithm, alpha, beta);
}

std::string blockingOf(const Description& memory) {
  return text(memory.get_strides(), memory.get_inner_blks(), memory.get_inner_idxs());
}

#else

template <class Operation, class... Arguments>
dnnl::primitive_desc describeOperation(const dnnl::primitive_attr& attributes,
                                       const Arguments&... arguments) {
  return typename Operation::primitive_desc(typename Operation::desc(arguments...), attributes,
                                            engine(), true);
}

void appendActivation(dnnl::post_ops& steps, Algorithm algorithm, float alpha, float beta) {
  steps.append_eltwise(1, algorithm, alpha, beta);
}

std::string blockingOf(const Description& memory) {
  const dnnl_blocking_desc_t& blocking = memory.data.format_desc.blocking;
  return text(Ints(blocking.strides, blocking.strides + memory.data.ndims),
              Ints(blocking.inner_blks, blocking.inner_blks + blocking.inner_nblks),
              Ints(blocking.inner_idxs, blocking.inner_idxs + blocking.inner_nblks));
}

#endif

// oneDNN takes its number of threads from OpenMP, and sizes its scratch memory by it.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) { omp_set_num_threads(threads); }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

struct Activation {
  Algorithm algorithm;
  double alpha = 0;
  double beta = 0;
};

std::optional<Activation> activationFor(const Instruction& instruction) {
  switch (instruction.function) {
    case Function::Relu:
      return {{Algorithm::eltwise_relu}};
    case Function::LeakyRelu:
      return {{Algorithm::eltwise_relu, instruction.a}};
    case Function::Clip:
      return {{Algorithm::eltwise_clip, instruction.a, instruction.b}};
    case Function::Sigmoid:
      return {{Algorithm::eltwise_logistic}};
    case Function::Silu:
      return {{Algorithm::eltwise_swish, 1}};
    case Function::Tanh:
      return {{Algorithm::eltwise_tanh}};
    case Function::HardSwish:
      return {{Algorithm::eltwise_hardswish, 1.0 / 6, 0.5}};
    case Function::Gelu:
      return {{Algorithm::eltwise_gelu_erf}};
    case Function::GeluTanh:
      return {{Algorithm::eltwise_gelu_tanh}};
    case Function::Elu:
      return {{Algorithm::eltwise_elu, instruction.a}};
    case Function::Mish:
      return {{Algorithm::eltwise_mish}};
    default:
      return {};
  }
}

dnnl::memory::data_type typeOf(const Layout& layout) {
  using Type = dnnl::memory::data_type;
  if (layout.type == DType::UInt8) return Type::u8;
  if (layout.type == DType::Int8) return Type::s8;
  return layout.type == DType::Int32 ? Type::s32 : Type::f32;
}

Description describe(const Layout& layout) {
  return {layout.shape, typeOf(layout), layout.strides};
}

dnnl::memory memoryAt(const Description& description, const void* address) {
  return {description, engine(), const_cast<void*>(address)};
}

// An input of the step, as an argument of oneDNN's.
struct Argument {
  int name;
  size_t input;
  Description description;
};

dnnl::post_ops postOpsOf(const Problem& problem, std::vector<Argument>& arguments) {
  dnnl::post_ops steps;
  const auto appendSum = [&](std::optional<int> programInput) {
    if (!programInput) return;
    arguments.push_back({DNNL_ARG_ATTR_MULTIPLE_POST_OP(steps.len()) | DNNL_ARG_SRC_1,
                         ops::epilogueOperand(*programInput), describe(problem.result)});
    steps.append_binary(Algorithm::binary_add, arguments.back().description);
  };
  appendSum(problem.epilogue.addBefore);
  if (problem.epilogue.activation) {
    const Activation activation = *activationFor(*problem.epilogue.activation);
    appendActivation(steps, activation.algorithm, static_cast<float>(activation.alpha),
                     static_cast<float>(activation.beta));
  }
  appendSum(problem.epilogue.addAfter);
  return steps;
}

dnnl::primitive_desc describeProblem(const Problem& problem, const dnnl::post_ops& postOps) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_post_ops(postOps);
  const Description data = describe(problem.data);
  const Description anyWeights(problem.weights.shape, typeOf(problem.weights),
                               dnnl::memory::format_tag::any);
  const Description bias = problem.bias ? describe(*problem.bias) : Description();
  const Description result = describe(problem.result);
  if (problem.kind == Problem::Kind::Product) {
    const Description weights = problem.constantWeights ? anyWeights : describe(problem.weights);
    return describeOperation<dnnl::matmul>(attributes, data, weights, bias, result);
  }
  const WindowGeometry& window = problem.window;
  Ints gaps = window.dilations;
  for (int64_t& gap : gaps) --gap;
  constexpr auto kInference = dnnl::prop_kind::forward_inference;
  if (problem.kind == Problem::Kind::Convolution) {
    return describeOperation<dnnl::convolution_forward>(
        attributes, kInference, Algorithm::convolution_direct, data, anyWeights, bias, result,
        window.strides, gaps, window.padsBegin, window.padsEnd);
  }
  return describeOperation<dnnl::deconvolution_forward>(
      attributes, kInference, Algorithm::deconvolution_direct, data, anyWeights, bias, result,
      window.strides, gaps, window.padsBegin, window.padsEnd);
}

// Copies weights into the arrangement that an implementation chose.
class WeightPacker {
 public:
  WeightPacker(const Description& from, const Description& to) : from_(from), to_(to) {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::reorder::primitive_desc description(engine(), from, engine(), to, attributes);
    scratch_ = description.scratchpad_desc();
    reorder_ = dnnl::reorder(description);
  }

  size_t scratchBytes() const { return scratch_.get_size(); }

  void run(const void* weights, void* packed, void* scratch) const {
    dnnl::stream stream(engine());
    reorder_.execute(stream, {{DNNL_ARG_FROM, memoryAt(from_, weights)},
                              {DNNL_ARG_TO, memoryAt(to_, packed)},
                              {DNNL_ARG_SCRATCHPAD, memoryAt(scratch_, scratch)}});
    stream.wait();
  }

 private:
  Description from_;
  Description to_;
  Description scratch_;
  dnnl::reorder reorder_;
};

Memory packConstant(const Problem& problem, const Description& packed, WeightStore& store) {
  // For signed data, each filter's sum follows the weights.
  const std::string form = text("oneDNN ", problem.data.type, problem.weights.shape,
                                problem.weights.strides, blockingOf(packed), packed.get_size());
  return store.get(problem.constantWeights, form, [&] {
    const ThreadLimit limit(threadCount());
    const WeightPacker packer(describe(problem.weights), packed);
    HostTensor bytes(DType::UInt8, {static_cast<int64_t>(packed.get_size())});
    const HostTensor scratch(DType::UInt8, {static_cast<int64_t>(packer.scratchBytes())});
    packer.run(problem.constantWeights.data(), bytes.data(), scratch.data());
    return bytes;
  });
}

class OneDnnPrimitive final : public Primitive {
 public:
  OneDnnPrimitive(const Problem& problem, const dnnl::primitive_desc& description,
                  std::vector<Argument> arguments, WeightStore& store, int threads)
      : threads_(threads),
        primitive_(description),
        name_(text("oneDNN ", description.impl_info_str())),
        arguments_(std::move(arguments)),
        weights_(description.weights_desc(0)),
        result_(describe(problem.result)),
        scratch_(description.scratchpad_desc()) {
    if (problem.constantWeights) {
      constantWeights_ = packConstant(problem, weights_, store);
    } else if (weights_ != describe(problem.weights)) {
      packer_.emplace(describe(problem.weights), weights_);
      packedOffset_ = workspace_.reserve(weights_.get_size());
    }
    scratchOffset_ =
        workspace_.reserve(std::max(scratch_.get_size(), packer_ ? packer_->scratchBytes() : 0));
  }

  void run(const Launch& launch) const override {
    const ThreadLimit limit(threads_);
    void* scratch = workspaceAt(launch, scratchOffset_);
    const void* weights = constantWeights_ ? constantWeights_.get() : launch.inputs[ops::kWeights];
    if (packer_) {
      packer_->run(weights, workspaceAt(launch, packedOffset_), scratch);
      weights = workspaceAt(launch, packedOffset_);
    }
    std::unordered_map<int, dnnl::memory> memories{
        {DNNL_ARG_WEIGHTS, memoryAt(weights_, weights)},
        {DNNL_ARG_DST, memoryAt(result_, launch.outputs[0])},
        {DNNL_ARG_SCRATCHPAD, memoryAt(scratch_, scratch)}};
    for (const Argument& argument : arguments_) {
      memories.emplace(argument.name,
                       memoryAt(argument.description, launch.inputs[argument.input]));
    }
    dnnl::stream stream(engine());
    primitive_.execute(stream, memories);
    stream.wait();
  }

  size_t workspaceBytes() const override { return workspace_.bytes(); }
  std::string kernelName() const override { return name_; }

 private:
  int threads_;
  dnnl::primitive primitive_;
  std::string name_;
  std::vector<Argument> arguments_;
  Description weights_;
  Description result_;
  Description scratch_;
  Memory constantWeights_;
  std::optional<WeightPacker> packer_;
  WorkspaceSize workspace_;
  size_t packedOffset_ = 0;
  size_t scratchOffset_ = 0;
};

}  // namespace

Layout groupedWeights(const Layout& weights, int64_t groups, bool transposed) {
  const int first = groups > 1 ? 1 : 0;
  Shape shape = weights.shape;
  shape[0] /= groups;
  if (groups > 1) shape.insert(shape.begin(), groups);
  Ints axes = identityPermutation(rankOf(shape));
  if (transposed) std::swap(axes[first], axes[first + 1]);
  return Layout::dense(weights.type, shape).transposed(axes);
}

bool hasActivation(Function function) { return activationFor({function}).has_value(); }

std::shared_ptr<const Primitive> makeKernel(const Problem& problem, WeightStore& weights,
                                            int threads) {
  if (problem.epilogue.activation && !kFlagsLostNans) return nullptr;
  const ThreadLimit limit(threads);
  try {
    std::vector<Argument> arguments{{DNNL_ARG_SRC, ops::kData, describe(problem.data)}};
    if (problem.bias) arguments.push_back({DNNL_ARG_BIAS, ops::kBias, describe(*problem.bias)});
    const dnnl::post_ops postOps = postOpsOf(problem, arguments);
    const dnnl::primitive_desc description = describeProblem(problem, postOps);
    if (!description) return nullptr;
    // All but the generated kernels (jit, brg, brdgmm) apply post-ops one element at a time.
    const std::string_view name = description.impl_info_str();
    const bool fuses = name.starts_with("jit") || name.starts_with("br");
    if (postOps.len() > 0 && !fuses) return nullptr;
    // Without these instructions, pairs of products are summed in 16 bits.
    const bool sumsIn32Bits =
        name.find("vnni") != std::string_view::npos || name.find("amx") != std::string_view::npos;
    if (problem.data.type != DType::Float32 && !sumsIn32Bits) return nullptr;
    return std::make_shared<OneDnnPrimitive>(problem, description, std::move(arguments), weights,
                                             threads);
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_invalid_arguments || error.status == dnnl_unimplemented)
      return nullptr;
    throw;
  }
}

void multiply(const Matrix& left, const Matrix& right, bool transposeRight, float scale,
              const Matrix& result) {
  const ThreadLimit limit(1);
  const dnnl_status_t status = dnnl_sgemm(
      'N', transposeRight ? 'T' : 'N', result.rows, result.columns, left.columns, scale,
      left.values, left.pitch, right.values, right.pitch, 0, result.values, result.pitch);
  require(status == dnnl_success, "oneDNN's product failed with status ", static_cast<int>(status));
}

}  // namespace saker::cpu::onednn
