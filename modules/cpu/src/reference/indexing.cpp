// References of the gathers and scatters. Each op is a list of offsets into its data.
#include "graph/ops/indexing.hpp"

#include <cstring>

#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

// Runs of `length` elements in the dense data.
struct Places {
  Ints offsets;
  int64_t length = 1;
};

Places elementPlaces(const Tensors& io, int64_t givenAxis) {
  const Layout data = io.inputs[0].layout();
  const Shape& shape = io.inputs[1].shape();
  const int axis = normalizeAxis(givenAxis, data.rank());
  Ints strides = data.strides;
  strides[axis] = 0;

  Ints offsets = io.inputs[1].toInts();
  Ints position(shape.size());
  int64_t base = 0;
  for (int64_t& offset : offsets) {
    offset = base + checkedIndex(offset, data.shape[axis]) * data.strides[axis];
    for (int d = data.rank() - 1; d >= 0; --d) {
      base += strides[d];
      if (++position[d] < shape[d]) break;
      base -= strides[d] * shape[d];
      position[d] = 0;
    }
  }
  return {std::move(offsets)};
}

Places slicePlaces(const Tensors& io, int batchAxes) {
  const Shape& data = io.inputs[0].shape();
  const Shape& shape = io.inputs[1].shape();
  const Ints indices = io.inputs[1].toInts();
  const auto depth = static_cast<int>(shape.back());
  const int64_t perBatch = elementCount(shape, batchAxes, rankOf(shape) - 1);

  Places places{Ints(elementCount(shape, 0, rankOf(shape) - 1)),
                elementCount(data, batchAxes + depth, rankOf(data))};
  for (int64_t tuple = 0; tuple < std::ssize(places.offsets); ++tuple) {
    int64_t slice = tuple / perBatch;
    for (int k = 0; k < depth; ++k) {
      const int64_t size = data[batchAxes + k];
      slice = slice * size + checkedIndex(indices[tuple * depth + k], size);
    }
    places.offsets[tuple] = slice * places.length;
  }
  return places;
}

void gatherFrom(const Places& places, const Tensors& io) {
  const size_t elementBytes = sizeOf(io.output().type());
  const size_t runBytes = places.length * elementBytes;
  const auto* data = static_cast<const std::byte*>(io.inputs[0].data());
  auto* output = static_cast<std::byte*>(io.output().data());
  parallelFor(std::ssize(places.offsets), places.length, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(output + i * runBytes, data + places.offsets[i] * elementBytes, runBytes);
    }
  });
}

void replace(const Places& places, const Tensors& io) {
  const size_t elementBytes = sizeOf(io.output().type());
  const size_t runBytes = places.length * elementBytes;
  const auto* updates = static_cast<const std::byte*>(io.inputs[2].data());
  auto* output = static_cast<std::byte*>(io.output().data());
  std::memcpy(output, io.inputs[0].data(), io.output().bytes());
  for (size_t i = 0; i < places.offsets.size(); ++i) {
    std::memcpy(output + places.offsets[i] * elementBytes, updates + i * runBytes, runBytes);
  }
}

template <class T>
T merged(ops::ScatterMode mode, T present, T update) {
  switch (mode) {
    case ops::ScatterMode::Add:
      return wrappingSum(present, update);
    case ops::ScatterMode::Mul:
      return wrappingProduct(present, update);
    case ops::ScatterMode::Max:
      return largerOrNan(present, update);
    default:
      return smallerOrNan(present, update);
  }
}

void scatter(ops::ScatterMode mode, const Places& places, const Tensors& io) {
  if (mode == ops::ScatterMode::Replace) return replace(places, io);
  withWideType(io.output().type(), [&]<class T>(T) {
    const HostTensor result(dtypeOf<T>(), io.output().shape());
    store(io.inputs[0], result);
    const HostTensor updates = io.inputs[2].converted(result.type());
    const T* update = updates.values<T>().data();
    for (const int64_t offset : places.offsets) {
      for (T& value : result.values<T>().subspan(offset, places.length)) {
        value = merged(mode, value, *update++);
      }
    }
    store(result, io.output());
  });
}

void gatherElements(const ops::GatherElements& op, const Tensors& io) {
  gatherFrom(elementPlaces(io, op.axis), io);
}

void gatherNd(const ops::GatherND& op, const Tensors& io) {
  gatherFrom(slicePlaces(io, static_cast<int>(op.batchAxes)), io);
}

void scatterElements(const ops::ScatterElements& op, const Tensors& io) {
  scatter(op.mode, elementPlaces(io, op.axis), io);
}

void scatterNd(const ops::ScatterND& op, const Tensors& io) {
  scatter(op.mode, slicePlaces(io, 0), io);
}

}  // namespace

void addIndexingReferences(ReferenceTable& table) {
  table.add(gatherElements);
  table.add(gatherNd);
  table.add(scatterElements);
  table.add(scatterNd);
}

}  // namespace saker::cpu
