// A dense tensor in host memory.
#pragma once

#include <memory>
#include <span>

#include "core/error.hpp"
#include "core/layout.hpp"

namespace saker {

// Copies share the elements. Once a tensor is a graph's constant, nothing writes to it.
class HostTensor {
 public:
  HostTensor() = default;
  // The elements are not initialised.
  HostTensor(DType type, Shape shape);
  // Uses memory that `storage` points to, and keeps it alive if `storage` owns it.
  HostTensor(DType type, Shape shape, std::shared_ptr<void> storage);

  static HostTensor zeros(DType type, Shape shape);
  static HostTensor fromBytes(DType type, Shape shape, const void* bytes, size_t size);
  static HostTensor scalar(DType type, double value);
  static HostTensor ofInts(const Ints& values);  // Int64, of rank 1
  template <class T>
  static HostTensor of(const Shape& shape, const std::vector<T>& values) {
    return fromBytes(dtypeOf<T>(), shape, values.data(), values.size() * sizeof(T));
  }

  // False for a default-constructed tensor; true for one of no elements.
  explicit operator bool() const { return storage_ != nullptr; }
  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return rankOf(shape_); }
  int64_t count() const { return count_; }
  size_t bytes() const { return static_cast<size_t>(count_) * sizeOf(type_); }
  Layout layout() const { return Layout::dense(type_, shape_); }

  // Its address identifies a constant for as long as it is held.
  const std::shared_ptr<void>& storage() const { return storage_; }
  void* data() const { return storage_.get(); }
  template <class T>
  std::span<T> values() const {
    constexpr DType kWanted = dtypeOf<std::remove_const_t<T>>();
    require(type_ == kWanted, "expected a tensor of ", kWanted, ", found ", type_);
    return {static_cast<T*>(data()), static_cast<size_t>(count_)};
  }

  Ints toInts() const;
  std::vector<double> toDoubles() const;
  double toScalar() const;  // fails unless there is exactly one element

  // These share the elements where nothing changes.
  HostTensor reshaped(Shape shape) const;
  HostTensor converted(DType type) const;
  HostTensor transposed(const Ints& permutation) const;

 private:
  DType type_ = DType::Float32;
  Shape shape_;
  int64_t count_ = 0;
  std::shared_ptr<void> storage_;
};

// What is known of a value before it is computed.
struct TensorInfo {
  DType type = DType::Float32;
  std::optional<Shape> shape;  // absent while even the rank is unknown
  HostTensor constant;

  static TensorInfo of(const HostTensor& tensor) { return {tensor.type(), tensor.shape(), tensor}; }
  bool isStatic() const { return shape && isKnown(*shape); }
};

}  // namespace saker
