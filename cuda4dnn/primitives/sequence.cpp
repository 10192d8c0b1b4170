// Builds one kernel out of several, with intermediate tensors in its workspace.
#include "primitives/sequence.hpp"

#include <algorithm>

#include "csl/check.hpp"

namespace saker::cuda {

Place Place::input(const Step& step, size_t index) {
  return {Placement::of(step.inputs[index]), Base::Input, index};
}

Place Place::output(const Step& step, size_t index) {
  return {Placement::of(step.outputs[index]), Base::Output, index};
}

Place Place::of(const HostTensor& constant, const Layout& stored) {
  return {{stored}, Base::Constant, 0, 0, constant, stored};
}

Place Place::as(Layout view, int64_t offset) const {
  Place moved = *this;
  moved.layout = std::move(view);
  const int64_t bytes = offset * static_cast<int64_t>(sizeOf(layout.type));
  moved.byteOffset += bytes;
  if (bytes != 0) moved.alignment = std::min<size_t>(alignment, bytes & -bytes);
  return moved;
}

Place Place::slice(const Ints& starts, const Shape& sizes) const {
  int64_t offset = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) offset += starts[axis] * layout.strides[axis];
  return as({layout.type, sizes, layout.strides}, offset);
}

void* Sequence::Address::in(const Launch& launch) const {
  void* start = constant.get();
  if (base == Place::Base::Input) start = const_cast<void*>(launch.inputs[index]);
  if (base == Place::Base::Output) start = launch.outputs[index];
  if (base == Place::Base::Workspace) start = launch.workspace;
  return static_cast<std::byte*>(start) + byteOffset;
}

void Sequence::Stage::run(const Launch& launch, cudaStream_t stream) const {
  const auto locate = [&](const Address& address) { return address.in(launch); };
  std::vector<const void*> read(inputs.size());
  std::vector<void*> written(outputs.size());
  std::ranges::transform(inputs, read.begin(), locate);
  std::ranges::transform(outputs, written.begin(), locate);
  void* workspace = static_cast<std::byte*>(launch.workspace) + workspaceOffset;
  kernel.run(
      {read, written, workspace, launch.stream, launch.notFinite, nullptr, launch.upcomingWeights},
      stream);
}

size_t Sequence::reserve(size_t bytes) {
  const size_t offset = workspaceBytes_;
  workspaceBytes_ += roundUp(static_cast<int64_t>(bytes), kBufferAlignment);
  return offset;
}

void Sequence::noteWeights(std::span<const std::byte> weights) {
  if (weights.size() > largestWeights_.size()) largestWeights_ = weights;
}

std::vector<Sequence::Address> Sequence::addressesOf(const std::vector<Place>& places) {
  std::vector<Address> addresses;
  addresses.reserve(places.size());
  for (const Place& place : places) {
    addresses.push_back({place.base, place.index, place.byteOffset,
                         place.constant ? weights_.get(place.constant, place.stored) : nullptr});
    if (place.constant) {
      noteWeights({static_cast<const std::byte*>(addresses.back().constant.get()),
                   place.stored.packedBytes()});
    }
  }
  return addresses;
}

Place Sequence::temporary(const Layout& layout) {
  return {{layout}, Place::Base::Workspace, 0, static_cast<int64_t>(reserve(layout.packedBytes()))};
}

Place Sequence::zeros(const Layout& layout) {
  Place place = temporary(layout);
  const auto clear = [bytes = layout.packedBytes()](const Launch& launch, cudaStream_t stream) {
    SAKER_CHECK(cudaMemsetAsync(launch.outputs[0], 0, bytes, stream));
  };
  add({clear}, {}, {place});
  return place;
}

Place Sequence::shiftedCopy(const Place& source, const Ints& shifts, const Layout& layout) {
  Ints from;
  Ints to;
  Shape overlap;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    from.push_back(std::max<int64_t>(-shifts[axis], 0));
    to.push_back(std::max<int64_t>(shifts[axis], 0));
    const int64_t size =
        std::min(source.layout.shape[axis] - from.back(), layout.shape[axis] - to.back());
    overlap.push_back(std::max<int64_t>(size, 0));
  }
  Place result = overlap == layout.shape ? temporary(layout) : zeros(layout);
  addCopy(source.slice(from, overlap), result.slice(to, overlap));
  return result;
}

Place Sequence::copy(const Place& source, const Layout& layout) {
  return shiftedCopy(source, Ints(layout.rank(), 0), layout);
}

void Sequence::add(Kernel kernel, const std::vector<Place>& inputs,
                   const std::vector<Place>& outputs) {
  const size_t offset = reserve(kernel.workspaceBytes);
  noteWeights(kernel.weights);
  stages_.push_back({std::move(kernel), addressesOf(inputs), addressesOf(outputs), offset});
}

void Sequence::addElementwise(const ScalarProgram& program, const std::vector<Place>& inputs,
                              const Place& output) {
  const std::vector<Placement> placements(inputs.begin(), inputs.end());
  add(elementwiseKernel(context_, program, placements, output), inputs, {output});
}

void Sequence::addCopy(const Place& source, const Place& destination) {
  add(copyKernel(context_, {source}, {destination}), {source}, {destination});
}

Kernel Sequence::finish() {
  // The stages before the last pass an overflow on, or report it too.
  const OverflowHandling handling =
      stages_.empty() ? OverflowHandling::AsItsOp : stages_.back().kernel.overflowHandling;
  const bool mayLoseNan =
      std::ranges::any_of(stages_, [](const Stage& stage) { return stage.kernel.mayLoseNan; });
  return {[stages = std::move(stages_)](const Launch& launch, cudaStream_t stream) {
            for (const Stage& stage : stages) stage.run(launch, stream);
          },
          workspaceBytes_, handling, mayLoseNan, largestWeights_};
}

void offerSequences(Candidates& candidates, const Preparation& preparation, const std::string& name,
                    size_t count, const std::function<bool(Sequence&, size_t)>& assemble) {
  for (size_t number = 0; number < count; ++number) {
    const auto build = [preparation, assemble, number]() -> std::optional<Kernel> {
      Sequence sequence(preparation);
      if (!assemble(sequence, number)) return std::nullopt;
      return sequence.finish();
    };
    candidates.push_back({text(name, " ", number), build});
  }
}

}  // namespace saker::cuda
