// Primitives of the gathers and scatters, and of Range.
#include "graph/ops/indexing.hpp"

#include "csl/check.hpp"
#include "graph/ops/movement.hpp"
#include "kernels/indexing.hpp"
#include "kernels/pad.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

// Puts together a Selection of some shape, from the first axis to the last.
class SelectionBuilder {
 public:
  SelectionBuilder(const Layout& data, const Layout& indices) : data_(data), indices_(indices) {
    requireNarrow(data);
    require(data.rank() <= kernels::kMaxRank, "expected at most ", kernels::kMaxRank,
            " axes on the GPU, found the shape ", data.shape);
  }

  // The selection's next axes run along [begin, end) of the data, the indices, or both.
  SelectionBuilder& alongData(int begin, int end) { return along(begin, end, true, false); }
  SelectionBuilder& alongIndices(int begin, int end) { return along(begin, end, false, true); }
  SelectionBuilder& alongBoth(int begin, int end) { return along(begin, end, true, true); }

  // Tuples of indices run along `tupleLength` axes of the data, from `firstAxis` on.
  kernels::Selection indexing(int firstAxis, int tupleLength = 1) const {
    kernels::Selection selection{narrowViewOf({data_.type, shape_, dataStrides_}),
                                 narrowViewOf({indices_.type, shape_, indexStrides_}), tupleLength,
                                 tupleLength > 1 ? indices_.strides.back() : 0};
    std::copy_n(data_.shape.begin() + firstAxis, tupleLength, selection.sizes);
    std::copy_n(data_.strides.begin() + firstAxis, tupleLength, selection.strides);
    return selection;
  }

 private:
  SelectionBuilder& along(int begin, int end, bool data, bool indices) {
    for (int axis = begin; axis < end; ++axis) {
      shape_.push_back(indices ? indices_.shape[axis] : data_.shape[axis]);
      dataStrides_.push_back(data ? data_.strides[axis] : 0);
      indexStrides_.push_back(indices ? indices_.strides[axis] : 0);
    }
    return *this;
  }

  const Layout& data_;
  const Layout& indices_;
  Shape shape_;
  Ints dataStrides_;
  Ints indexStrides_;
};

kernels::Selection selectElements(const Layout& data, const Layout& indices, int64_t givenAxis) {
  const int axis = normalizeAxis(givenAxis, data.rank());
  return SelectionBuilder(data, indices)
      .alongBoth(0, axis)
      .alongIndices(axis, axis + 1)
      .alongBoth(axis + 1, data.rank())
      .indexing(axis);
}

kernels::Selection selectSlices(const Layout& data, const Layout& indices, int batchAxes) {
  const auto tupleLength = static_cast<int>(indices.shape.back());
  return SelectionBuilder(data, indices)
      .alongBoth(0, batchAxes)
      .alongIndices(batchAxes, indices.rank() - 1)
      .alongData(batchAxes + tupleLength, data.rank())
      .indexing(batchAxes, tupleLength);
}

kernels::Selection gatheredBy(const Op& op, const Layout& data, const Layout& indices) {
  if (const auto* elements = op.as<ops::GatherElements>()) {
    return selectElements(data, indices, elements->axis);
  }
  if (const auto* slices = op.as<ops::GatherND>()) {
    return selectSlices(data, indices, static_cast<int>(slices->batchAxes));
  }
  const int axis = normalizeAxis(op.get<ops::Gather>().axis, data.rank());
  return SelectionBuilder(data, indices)
      .alongData(0, axis)
      .alongIndices(0, indices.rank())
      .alongData(axis + 1, data.rank())
      .indexing(axis);
}

kernels::Scattering scatteringOf(ops::ScatterMode mode) {
  switch (mode) {
    case ops::ScatterMode::Add:
      return {true, kernels::ReduceKind::Sum};
    case ops::ScatterMode::Mul:
      return {true, kernels::ReduceKind::Product};
    case ops::ScatterMode::Max:
      return {true, kernels::ReduceKind::Max};
    case ops::ScatterMode::Min:
      return {true, kernels::ReduceKind::Min};
    case ops::ScatterMode::Replace:
      break;
  }
  return {};
}

Candidates gatherCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto selection = gatheredBy(step.op, step.inputs[0].layout, step.inputs[1].layout);
  return ownKernel(preparation, "gather", [selection, out = outputView(step)](const Call& call) {
    return kernels::gather(call.gpu, call.stream,
                           selection.at(call.input(0), call.input(1), call.launch.badIndex),
                           out.at(call.output()));
  });
}

Candidates scatterCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const Layout& result = step.outputs[0].layout;
  const Layout& indices = step.inputs[1].layout;
  const auto* elements = step.op.as<ops::ScatterElements>();
  const auto selection = elements != nullptr ? selectElements(result, indices, elements->axis)
                                             : selectSlices(result, indices, 0);
  const auto scattering =
      scatteringOf(elements != nullptr ? elements->mode : step.op.get<ops::ScatterND>().mode);
  const auto data = inputView(step, 0);
  const auto updates = inputView(step, 2);
  const auto out = outputView(step);
  const bool liesAlike = result.isPacked() && result == step.inputs[0].layout;
  const auto run = [=, bytes = result.packedBytes()](const Call& call) {
    // Padding by nothing copies the data, whatever the two layouts are.
    const cudaError_t status = liesAlike
                                   ? cudaMemcpyAsync(call.output(), call.input(0), bytes,
                                                     cudaMemcpyDeviceToDevice, call.stream)
                                   : kernels::pad(call.gpu, call.stream, {}, data.at(call.input(0)),
                                                  out.at(call.output()));
    if (status != cudaSuccess) return status;
    return kernels::scatter(call.gpu, call.stream, scattering,
                            selection.at(call.output(), call.input(1), call.launch.badIndex),
                            updates.at(call.input(2)), call.launch.workspace);
  };
  size_t workspaceBytes = 0;
  SAKER_CHECK(kernels::scatterWorkspaceBytes(scattering, selection, workspaceBytes));
  return ownKernel(preparation, "scatter", run, workspaceBytes);
}

Candidates rangeCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto counting = [&](auto fill, auto start, auto increment) {
    return ownKernel(preparation, "range", [=, out = outputView(step)](const Call& call) {
      return fill(call.gpu, call.stream, start, increment, out.at(call.output()));
    });
  };
  const HostTensor start = step.constant(0);
  const HostTensor increment = step.constant(2);
  return isFloat(start.type())
             ? counting(kernels::fillFloatRange, start.toScalar(), increment.toScalar())
             : counting(kernels::fillIntegerRange, start.toInts()[0], increment.toInts()[0]);
}

}  // namespace

void addIndexingFactories(FactoryTable& table) {
  table.add<ops::Gather, ops::GatherElements, ops::GatherND>(gatherCandidates);
  table.add<ops::ScatterElements, ops::ScatterND>(scatterCandidates);
  table.add<ops::Range>(rangeCandidates);
}

}  // namespace saker::cuda
