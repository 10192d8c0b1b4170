// cuDNN's plans as kernels.
#include "libraries/cudnn.hpp"

#include "stream.hpp"

namespace saker::cuda {
namespace {

// An estimate of the most that loading an engine's code takes; cuDNN gives no figure.
constexpr size_t kRoomForEngines = size_t{64} << 20;

std::string keyOf(const std::optional<Layout>& layout) {
  return layout ? text(layout->type, layout->shape, layout->strides) : "-";
}

std::string keyOf(const CudnnConvolution& c) {
  return text("convolution ", c.transposed, keyOf(c.data), keyOf(c.weights), keyOf(c.output),
              c.strides, c.dilations, c.padsBegin, c.padsEnd, keyOf(c.bias), keyOf(c.residual),
              c.residualLast, static_cast<int>(c.activation), c.tensorCores, c.compiledEngines);
}

std::string keyOf(const CudnnAttention& a) {
  return text("attention ", keyOf(a.query), keyOf(a.key), keyOf(a.value), keyOf(a.mask),
              keyOf(a.output), a.scale);
}

void destroyPlans(const CudnnPlans* plans) { delete plans; }

template <class Problem>
std::optional<Kernel> kernelOf(Context& context, const Problem& problem, size_t engine,
                               size_t engines) {
  const std::string key = text(engines, " cuDNN engines of ", keyOf(problem));
  const auto plans = context.objects().get<CudnnPlans>(key, [&] {
    const CudnnLease handle = context.libraries().leaseCudnn(nullptr);
    Owned<const CudnnPlans*, destroyPlans> made(new CudnnPlans(handle.get(), problem, engines));
    // cuDNN does not say that it was memory which its engines lacked. Such a verdict is not kept.
    if (made->count() == 0) context.allocator().requireFree(kRoomForEngines);
    return made;
  });
  require(engine > 0 || plans->count() > 0, plans->whyNone());
  if (engine >= plans->count()) return std::nullopt;
  const auto run = [plans, engine](const Launch& launch, cudaStream_t /*stream*/) {
    std::vector<void*> operands;
    for (const void* input : launch.inputs) operands.push_back(const_cast<void*>(input));
    operands.push_back(launch.outputs[0]);
    CudaStream::of(launch).withCudnn(
        [&](cudnnContext* handle) { plans->run(handle, engine, operands, launch.workspace); });
  };
  return Kernel{run, plans->workspaceBytes(engine)};
}

}  // namespace

std::optional<Kernel> cudnnKernel(Context& context, const CudnnConvolution& convolution,
                                  size_t engine, size_t engines) {
  std::optional<Kernel> kernel = kernelOf(context, convolution, engine, engines);
  if (kernel) kernel->mayLoseNan = convolution.activation == CudnnConvolution::Activation::Relu;
  return kernel;
}

std::optional<Kernel> cudnnKernel(Context& context, const CudnnAttention& attention, size_t engine,
                                  size_t engines) {
  return kernelOf(context, attention, engine, engines);
}

Layout withPackedUnitAxes(Layout layout, const Ints& order) {
  int64_t next = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t axis = order[i];
    if (layout.shape[axis] == 1) layout.strides[axis] = next;
    next = layout.strides[axis] * layout.shape[axis];
  }
  return layout;
}

}  // namespace saker::cuda
