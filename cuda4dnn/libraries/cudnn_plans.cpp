// The one file that includes cudnn-frontend, which is slow to compile.
#include "libraries/cudnn_plans.hpp"

#include <cudnn_frontend.h>

#include <mutex>

#include "core/error.hpp"

namespace saker::cuda {
namespace {

namespace fe = cudnn_frontend;
using Graph = fe::graph::Graph;
using Value = std::shared_ptr<fe::graph::Tensor_attributes>;
using Note = fe::NumericalNote_t;

constexpr int64_t kMostWorkspaceBytes = int64_t{256} << 20;

// Numbers the operands in the order they are declared, which is how they are passed to a run.
class Description {
 public:
  explicit Description(Graph& graph, DType type) : graph_(graph) {
    graph.set_io_data_type(typeOf(type))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  Value input(const Layout& layout) {
    fe::graph::Tensor_attributes attributes;
    place(attributes, layout);
    return graph_.tensor(attributes);
  }

  void output(const Value& value, const Layout& layout) { place(value->set_output(true), layout); }

  Value add(const Value& first, const Value& second) {
    return graph_.pointwise(first, second, pointwise(fe::PointwiseMode_t::ADD));
  }

  Value activate(const Value& value, CudnnConvolution::Activation activation) {
    switch (activation) {
      case CudnnConvolution::Activation::Relu:
        return graph_.pointwise(value, pointwise(fe::PointwiseMode_t::RELU_FWD));
      case CudnnConvolution::Activation::Silu:
        return graph_.pointwise(value, pointwise(fe::PointwiseMode_t::SWISH_FWD));
      case CudnnConvolution::Activation::Gelu:
        return graph_.pointwise(value, pointwise(fe::PointwiseMode_t::GELU_FWD));
      default:
        return value;
    }
  }

 private:
  static fe::DataType_t typeOf(DType type) {
    if (type == DType::BFloat16) return fe::DataType_t::BFLOAT16;
    return type == DType::Float16 ? fe::DataType_t::HALF : fe::DataType_t::FLOAT;
  }

  static fe::graph::Pointwise_attributes pointwise(fe::PointwiseMode_t mode) {
    return fe::graph::Pointwise_attributes().set_mode(mode);
  }

  void place(fe::graph::Tensor_attributes& attributes, const Layout& layout) {
    attributes.set_dim(layout.shape)
        .set_stride(layout.strides)
        .set_data_type(typeOf(layout.type))
        .set_uid(++operands_);
  }

  Graph& graph_;
  int64_t operands_ = 0;
};

template <class Attributes>
Attributes windowOf(const CudnnConvolution& convolution) {
  return Attributes()
      .set_pre_padding(convolution.padsBegin)
      .set_post_padding(convolution.padsEnd)
      .set_stride(convolution.strides)
      .set_dilation(convolution.dilations);
}

void describe(Graph& graph, const CudnnConvolution& convolution) {
  Description description(graph, convolution.data.type);
  const Value data = description.input(convolution.data);
  const Value weights = description.input(convolution.weights);
  const Value bias = convolution.bias ? description.input(*convolution.bias) : nullptr;
  Value result =
      convolution.transposed
          ? graph.conv_dgrad(data, weights, windowOf<fe::graph::Conv_dgrad_attributes>(convolution))
          : graph.conv_fprop(data, weights,
                             windowOf<fe::graph::Conv_fprop_attributes>(convolution));
  result->set_dim(convolution.output.shape);
  const Value residual = convolution.residual ? description.input(*convolution.residual) : nullptr;
  // Precompiled engines match only this order of residual and bias.
  if (residual && !convolution.residualLast) result = description.add(result, residual);
  if (bias) result = description.add(result, bias);
  result = description.activate(result, convolution.activation);
  if (convolution.residualLast) result = description.add(result, residual);
  description.output(result, convolution.output);
}

void describe(Graph& graph, const CudnnAttention& attention) {
  Description description(graph, attention.query.type);
  const Value query = description.input(attention.query);
  const Value key = description.input(attention.key);
  const Value value = description.input(attention.value);
  fe::graph::SDPA_attributes attributes;
  attributes.set_generate_stats(false).set_attn_scale(attention.scale);
  if (attention.mask) attributes.set_bias(description.input(*attention.mask));
  description.output(graph.sdpa(query, key, value, attributes)[0], attention.output);
}

void deselectEngines(Graph& graph, const CudnnConvolution& convolution) {
  // An FFT spreads one NaN over a whole image, and Winograd's transforms over a tile. The other two
  // compute in less than the precision that was asked for.
  graph.deselect_numeric_notes(
      {Note::FFT, Note::WINOGRAD, Note::REDUCED_PRECISION_REDUCTION, Note::DOWN_CONVERT_INPUTS});
  if (!convolution.tensorCores) graph.deselect_numeric_notes({Note::TENSOR_CORE});
  if (!convolution.compiledEngines) {
    graph.deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION});
  }
}

void deselectEngines(Graph& /*graph*/, const CudnnAttention& /*attention*/) {}

void checkFrontend(fe::error_t status) {
  if (status.is_bad()) fail("cuDNN: ", status.get_message());
}

}  // namespace

struct CudnnPlans::State {
  std::unique_ptr<Graph> graph;
  std::vector<int64_t> indices;  // of the graph's plans that are built
  std::string whyNone;
  std::mutex running;  // not every engine's plan is safe to run from two threads

  template <class Problem>
  State(cudnnHandle_t handle, const Problem& problem, size_t most) {
    for (const fe::HeurMode_t mode : {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}) {
      try {
        listEngines(handle, problem, mode);
        buildFirst(most);
        return;
      } catch (const std::exception& error) {
        indices.clear();
        whyNone = error.what();
      }
    }
    graph.reset();
  }

  template <class Problem>
  void listEngines(cudnnHandle_t handle, const Problem& problem, fe::HeurMode_t mode) {
    graph = std::make_unique<Graph>();
    describe(*graph, problem);
    checkFrontend(graph->validate());
    checkFrontend(graph->build_operation_graph(handle));
    checkFrontend(graph->create_execution_plans({mode}));
    graph->deselect_numeric_notes({Note::NONDETERMINISTIC});
    graph->deselect_workspace_greater_than(kMostWorkspaceBytes);
    deselectEngines(*graph, problem);
  }

  void buildFirst(size_t most) {
    const int64_t listed = graph->get_execution_plan_count();
    for (int64_t index = 0; index < listed && indices.size() < most; ++index) {
      if (graph->build_plan_at_index(index).is_good()) indices.push_back(index);
    }
    require(!indices.empty(), "cuDNN: none of its ", listed, " engines is usable");
  }
};

CudnnPlans::CudnnPlans(cudnnContext* handle, const CudnnConvolution& convolution, size_t most)
    : state_(std::make_unique<State>(handle, convolution, most)) {}

CudnnPlans::CudnnPlans(cudnnContext* handle, const CudnnAttention& attention, size_t most)
    : state_(std::make_unique<State>(handle, attention, most)) {}

CudnnPlans::~CudnnPlans() = default;

size_t CudnnPlans::count() const { return state_->indices.size(); }

const std::string& CudnnPlans::whyNone() const { return state_->whyNone; }

size_t CudnnPlans::workspaceBytes(size_t plan) const {
  int64_t bytes = 0;
  const std::lock_guard lock(state_->running);
  checkFrontend(state_->graph->get_workspace_size_plan_at_index(state_->indices[plan], bytes));
  return static_cast<size_t>(bytes);
}

void CudnnPlans::run(cudnnContext* handle, size_t plan, std::span<void*> operands,
                     void* workspace) const {
  const std::lock_guard lock(state_->running);
  checkFrontend(state_->graph->execute_plan_at_index(handle, operands.data(),
                                                     static_cast<int>(operands.size()), workspace,
                                                     state_->indices[plan]));
}

}  // namespace saker::cuda
