// Host tensors.
#include "core/host_tensor.hpp"

#include <cstring>
#include <new>

#include "core/import_budget.hpp"

namespace saker {
namespace {

constexpr std::align_val_t kAlignment{64};

int64_t knownCount(const Shape& shape) {
  require(isKnown(shape), "a tensor cannot have the shape ", shape);
  return elementCount(shape);
}

template <class T>
std::vector<T> elementsAs(const HostTensor& tensor) {
  std::vector<T> values(tensor.count());
  copyElements(tensor.data(), tensor.layout(), values.data(),
               Layout::dense(dtypeOf<T>(), tensor.shape()));
  return values;
}

}  // namespace

HostTensor::HostTensor(DType type, Shape shape) : HostTensor(type, std::move(shape), nullptr) {
  ImportBudget::spend(bytes());
  void* memory = ::operator new(bytes(), kAlignment, std::nothrow);
  require(memory != nullptr, "no memory for a ", type_, " tensor of shape ", shape_);
  storage_.reset(memory, [](void* block) { ::operator delete(block, kAlignment); });
}

HostTensor::HostTensor(DType type, Shape shape, std::shared_ptr<void> storage)
    : type_(type),
      shape_(std::move(shape)),
      count_(knownCount(shape_)),
      storage_(std::move(storage)) {}

HostTensor HostTensor::zeros(DType type, Shape shape) {
  HostTensor tensor(type, std::move(shape));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

HostTensor HostTensor::fromBytes(DType type, Shape shape, const void* bytes, size_t size) {
  const size_t expected = static_cast<size_t>(knownCount(shape)) * sizeOf(type);
  require(size == expected, "a ", type, " tensor of shape ", shape, " takes ", expected,
          " bytes, found ", size);
  HostTensor tensor(type, std::move(shape));
  if (size > 0) std::memcpy(tensor.data(), bytes, size);
  // A bool that is neither 0 nor 1 is undefined behaviour.
  if (type != DType::Bool) return tensor;
  return HostTensor(DType::UInt8, tensor.shape(), tensor.storage()).converted(DType::Bool);
}

HostTensor HostTensor::scalar(DType type, double value) {
  return fromBytes(DType::Float64, {}, &value, sizeof value).converted(type);
}

HostTensor HostTensor::ofInts(const Ints& values) {
  return of<int64_t>({static_cast<int64_t>(values.size())}, values);
}

Ints HostTensor::toInts() const { return *this ? elementsAs<int64_t>(*this) : Ints(); }

std::vector<double> HostTensor::toDoubles() const {
  return *this ? elementsAs<double>(*this) : std::vector<double>();
}

double HostTensor::toScalar() const {
  require(count_ == 1, "expected one element, found the shape ", shape_);
  return toDoubles()[0];
}

HostTensor HostTensor::reshaped(Shape shape) const {
  require(elementCount(shape) == count_, "cannot reshape ", shape_, " to ", shape);
  return {type_, std::move(shape), storage_};
}

HostTensor HostTensor::converted(DType type) const {
  if (type == type_) return *this;
  HostTensor result(type, shape_);
  copyElements(data(), layout(), result.data(), result.layout());
  return result;
}

HostTensor HostTensor::transposed(const Ints& permutation) const {
  const Layout view = layout().transposed(permutation);
  if (view.isDense()) return reshaped(view.shape);
  HostTensor result(type_, view.shape);
  copyElements(data(), view, result.data(), result.layout());
  return result;
}

}  // namespace saker
