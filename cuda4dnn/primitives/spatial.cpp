// Primitives of pooling, resizing and padding.
#include "graph/ops/spatial.hpp"

#include <cstring>

#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "kernels/pad.hpp"
#include "kernels/pool.hpp"
#include "kernels/reduce.hpp"
#include "kernels/resize.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

bool coversWholeInput(const WindowGeometry& window) {
  const Ints zeros(window.input.size(), 0);
  const Ints ones(window.input.size(), 1);
  return window.kernel == window.input && window.output == ones && window.dilations == ones &&
         window.padsBegin == zeros && window.padsEnd == zeros;
}

kernels::PoolAxis poolAxis(const WindowGeometry& window, size_t axis) {
  const int64_t padded = window.input[axis] + window.padsBegin[axis] + window.padsEnd[axis];
  require(padded + window.dilations[axis] <= INT32_MAX,
          "expected a padded size below 2^31 on the GPU, found ", padded);
  return {static_cast<int>(window.kernel[axis]), static_cast<int>(window.strides[axis]),
          static_cast<int>(window.dilations[axis]), static_cast<int>(window.padsBegin[axis]),
          static_cast<int>(window.padsEnd[axis])};
}

kernels::Pooling poolingOf(const ops::Pool& op, const WindowGeometry& window) {
  kernels::Pooling pooling{op.kind == ops::Pool::Kind::Average, op.countPadding};
  for (size_t axis = 0; axis < window.input.size(); ++axis) {
    pooling.axes[axis] = poolAxis(window, axis);
  }
  return pooling;
}

// The taps of all resized axes in one block of memory.
struct TapTable {
  HostTensor bytes;
  kernels::Resizing resizing;
  size_t firstTaps[kernels::kMaxResizedAxes] = {};

  explicit TapTable(const Step& step) {
    const auto& op = step.op.get<ops::Resize>();
    const auto axes =
        op.taps(step.inputs[0].layout.shape, step.constant(1), step.constant(2), step.constant(3));
    require(axes.size() <= kernels::kMaxResizedAxes, "expected at most ", kernels::kMaxResizedAxes,
            " resized axes on the GPU, found ", axes.size());
    resizing.extrapolationValue = op.extrapolationValue;
    std::vector<kernels::ResizeTap> taps;
    for (const ops::Resize::AxisTaps& axis : axes) {
      firstTaps[resizing.axisCount] = taps.size();
      resizing.axes[resizing.axisCount++] = {axis.axis, axis.tapsPerOutput};
      for (size_t i = 0; i < axis.indices.size(); ++i) {
        taps.push_back({axis.indices[i], axis.weights[i]});
        resizing.extrapolates = resizing.extrapolates || axis.indices[i] < 0;
      }
    }
    if (taps.empty()) taps.emplace_back();
    const size_t size = taps.size() * sizeof(kernels::ResizeTap);
    bytes = HostTensor::fromBytes(DType::UInt8, {static_cast<int64_t>(size)}, taps.data(), size);
  }

  kernels::Resizing at(const void* address) const {
    kernels::Resizing placed = resizing;
    for (int i = 0; i < placed.axisCount; ++i) {
      placed.axes[i].taps = static_cast<const kernels::ResizeTap*>(address) + firstTaps[i];
    }
    return placed;
  }
};

uint64_t bitsOf(const HostTensor& value, DType storedType) {
  uint64_t bits = 0;
  if (value.count() > 0) std::memcpy(&bits, value.converted(storedType).data(), sizeOf(storedType));
  return bits;
}

Candidates poolCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::Pool>();
  const WindowGeometry window = op.geometry(step.inputs[0].layout.shape);
  if (coversWholeInput(window) && isFloat(step.inputs[0].layout.type)) {
    const bool average = op.kind == ops::Pool::Kind::Average;
    const auto in = inputView(step, 0);
    const auto out = outputView(step);
    const auto kind = average ? kernels::ReduceKind::Mean : kernels::ReduceKind::Max;
    const auto run = [=](const Call& call) {
      return kernels::reduce(call.gpu, call.stream, kind, in.at(call.input(0)),
                             out.at(call.output()), call.launch.workspace);
    };
    return ownKernel(preparation, "global_pool", run, kernels::reduceWorkspaceBytes(in, out));
  }
  return unaryKernel(preparation, "pool", kernels::pool, poolingOf(op, window));
}

Candidates poolIndicesCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::PoolIndices>();
  const kernels::Pooling pooling =
      poolingOf(op.pool, op.pool.geometry(step.inputs[0].layout.shape));
  const bool columnMajor = op.columnMajor;
  const auto in = inputView(step, 0);
  const auto out = outputView(step);
  return ownKernel(preparation, "pool_indices", [=](const Call& call) {
    return kernels::poolIndices(call.gpu, call.stream, pooling, columnMajor, in.at(call.input(0)),
                                out.at(call.output()));
  });
}

Candidates resizeCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const TapTable table(step);
  const auto resize = [table, in = inputView(step, 0), out = outputView(step)](const Call& call,
                                                                               const void* taps) {
    return kernels::resize(call.gpu, call.stream, table.at(taps), in.at(call.input(0)),
                           out.at(call.output()));
  };
  const HostTensor& bytes = table.bytes;
  if (step.dynamic) {
    // Prepared during a run, which must not allocate: the taps travel with each launch.
    const auto run = [resize, bytes](const Call& call) {
      const cudaError_t status = cudaMemcpyAsync(call.launch.workspace, bytes.data(), bytes.bytes(),
                                                 cudaMemcpyHostToDevice, call.stream);
      return status == cudaSuccess ? resize(call, call.launch.workspace) : status;
    };
    return ownKernel(preparation, "resize", run, bytes.bytes());
  }
  const Memory taps = preparation.weights.get(bytes, "taps", [&] { return bytes; });
  return ownKernel(preparation, "resize",
                   [resize, taps](const Call& call) { return resize(call, taps.get()); });
}

Candidates padCandidates(const Preparation& preparation) {
  static_assert(sameNumber(kernels::PadMode::Wrap, ops::Pad::Mode::Wrap));
  const Step& step = preparation.step;
  const int rank = inputView(step, 0).rank;
  kernels::Padding padding{static_cast<kernels::PadMode>(step.op.get<ops::Pad>().mode)};
  const Ints begin = ops::Pad::amounts(rank, step.constant(1), step.constant(3)).begin;
  std::copy(begin.begin(), begin.end(), padding.begin);
  padding.valueBits = bitsOf(step.constant(2), step.outputs[0].layout.type);
  return unaryKernel(preparation, "pad", kernels::pad, padding);
}

}  // namespace

void addSpatialFactories(FactoryTable& table) {
  table.add<ops::Pool>(poolCandidates);
  table.add<ops::PoolIndices>(poolIndicesCandidates);
  table.add<ops::Resize>(resizeCandidates);
  table.add<ops::Pad>(padCandidates);
}

}  // namespace saker::cuda
