// Unpacks constants: sparse ones, those of 4 bits, and quantised ones.
#include <algorithm>

#include "tflite/flat_lists.hpp"
#include "tflite/model_file.hpp"

namespace saker::tflite {
namespace {

Ints indexList(schema::IndexList type, const void* list) {
  require(list != nullptr, "a compressed level lacks its segments or indices");
  switch (type) {
    case schema::IndexList::Int32List:
      return listOf(static_cast<const schema::Int32List*>(list)->values());
    case schema::IndexList::UInt16List:
      return listOf(static_cast<const schema::UInt16List*>(list)->values());
    case schema::IndexList::UInt8List:
      return listOf(static_cast<const schema::UInt8List*>(list)->values());
    default:
      fail("a compressed level has indices of the unknown type ", static_cast<int>(type));
  }
}

// A level of a sparse tensor walks along an axis, from block to block, or within a block.
struct Walk {
  int64_t size = 0;
  int64_t stride = 0;
};

std::vector<Walk> walksOf(const schema::Sparsity& sparsity, const Shape& shape) {
  const Ints order = listOf(sparsity.order());
  const Ints blocked = listOf(sparsity.blocked_axes());
  const auto levels = tablesOf(sparsity.levels());
  const size_t count = shape.size() + blocked.size();
  require(blocked.size() <= shape.size() && levels.size() == count &&
              std::ranges::is_permutation(order, identityPermutation(static_cast<int>(count))),
          "expected a sparse level for each of ", count, " axes and blocks, found ", levels.size(),
          " in the order ", order);
  std::vector<Walk> walks;
  walks.reserve(count);
  for (int axis = 0; axis < rankOf(shape); ++axis) {
    walks.push_back({shape[axis], elementCount(shape, axis + 1, rankOf(shape))});
  }
  for (const int64_t axis : blocked) {
    const int64_t size = levels[inversePermutation(order)[walks.size()]]->size();
    const int outer = normalizeAxis(axis, rankOf(shape));
    const Walk whole = walks[outer];
    require(size > 0 && whole.size % size == 0, "blocks of ", size, " do not fit axis ", axis,
            " of ", shape);
    walks[outer] = {whole.size / size, whole.stride * size};
    walks.push_back({size, whole.stride});
  }
  std::vector<Walk> ordered(count);
  std::ranges::transform(order, ordered.begin(), [&](int64_t index) { return walks[index]; });
  return ordered;
}

// From the places that the levels before have reached to those that this one does.
Ints placesAfter(const Ints& places, const schema::SparseLevel& level, Walk walk) {
  Ints next;
  if (level.format() == 0) {
    require(level.size() == walk.size, "expected a dense level of ", walk.size, ", found ",
            level.size());
    ImportBudget::spend(elementCount({std::ssize(places), walk.size}) * sizeof(int64_t));
    for (const int64_t place : places) {
      for (int64_t i = 0; i < walk.size; ++i) next.push_back(place + i * walk.stride);
    }
    return next;
  }
  require(level.format() == 1, "a sparse level has the unknown format ", level.format());
  const Ints segments = indexList(level.segments_type(), level.segments());
  const Ints indices = indexList(level.indices_type(), level.indices());
  require(segments.size() == places.size() + 1 && segments.front() == 0 &&
              segments.back() == std::ssize(indices) && std::ranges::is_sorted(segments),
          "expected ", places.size() + 1, " segments that rise from 0 to ", indices.size(),
          " in a compressed level, found ", segments.size());
  for (size_t row = 0; row < places.size(); ++row) {
    for (int64_t i = segments[row]; i < segments[row + 1]; ++i) {
      require(indices[i] >= 0 && indices[i] < walk.size, "expected a sparse index under ",
              walk.size, ", found ", indices[i]);
      next.push_back(places[row] + indices[i] * walk.stride);
    }
  }
  return next;
}

HostTensor unpacked(const TensorDef& tensor, const Shape& shape) {
  if (tensor.source->type() != schema::ElementType::INT4) {
    return HostTensor::fromBytes(tensor.type(), shape, tensor.bytes.data(), tensor.bytes.size());
  }
  const int64_t bytes = ceilDiv(elementCount(shape), 2);
  require(std::ssize(tensor.bytes) == bytes, "an int4 tensor of shape ", shape, " takes ", bytes,
          " bytes, found ", tensor.bytes.size());
  HostTensor result(DType::Int8, shape);
  const std::span values = result.values<int8_t>();
  for (size_t i = 0; i < values.size(); ++i) {
    const int nibble = static_cast<uint8_t>(tensor.bytes[i / 2]) >> (i % 2 * 4) & 15;
    values[i] = static_cast<int8_t>((nibble ^ 8) - 8);
  }
  return result;
}

HostTensor densified(const TensorDef& tensor, const schema::Sparsity& sparsity) {
  HostTensor dense = HostTensor::zeros(tensor.type(), tensor.shape);
  if (dense.count() == 0) return dense;
  const std::vector<Walk> walks = walksOf(sparsity, tensor.shape);
  Ints places{0};
  for (size_t i = 0; i < walks.size(); ++i) {
    places = placesAfter(places, *sparsity.levels()->Get(i), walks[i]);
  }
  const HostTensor kept = unpacked(tensor, {std::ssize(places)});
  const size_t width = sizeOf(dense.type());
  for (size_t i = 0; i < places.size(); ++i) {
    std::memcpy(static_cast<char*>(dense.data()) + places[i] * width,
                static_cast<const char*>(kept.data()) + i * width, width);
  }
  return dense;
}

}  // namespace

HostTensor storedValues(const TensorDef& tensor) {
  const schema::Sparsity* sparsity = tensor.source->sparsity();
  return sparsity != nullptr ? densified(tensor, *sparsity) : unpacked(tensor, tensor.shape);
}

HostTensor realValues(const TensorDef& tensor) {
  if (!tensor.isQuantized()) return storedValues(tensor);
  HostTensor real = storedValues(tensor).converted(DType::Float32);
  int64_t run = real.count();  // of elements that share a scale
  if (tensor.scales.size() > 1) {
    // Old files give a depthwise bias the axis of its weights.
    const int axis = real.rank() == 1 ? 0 : normalizeAxis(tensor.scaledAxis, real.rank());
    require(std::ssize(tensor.scales) == real.shape()[axis], "expected a scale for each index of ",
            "axis ", axis, " of ", real.shape(), ", found ", tensor.scales.size());
    run = elementCount(real.shape(), axis + 1, real.rank());
  }
  const std::span values = real.values<float>();
  for (int64_t first = 0; first < real.count(); first += run) {
    const size_t channel = first / run % tensor.scales.size();
    const auto zero = static_cast<float>(tensor.zeroPoints[channel]);
    for (float& value : values.subspan(first, run)) value = (value - zero) * tensor.scales[channel];
  }
  return real;
}

}  // namespace saker::tflite
