// Maps element types and devices, and copies what Saker cannot read in place.
#include "arrays.hpp"

#include <cstring>
#include <span>

#include "interpreter.hpp"

namespace saker::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr int kNoDepth = -1;

struct TypeRow {
  ElementType type;
  Code code;
  uint8_t bits;
  int depth;  // of a Mat

  nb::dlpack::dtype dtype() const { return {static_cast<uint8_t>(code), bits, 1}; }
};

constexpr TypeRow kTypes[] = {
    {ElementType::Float32, Code::Float, 32, CV_32F},
    {ElementType::Float64, Code::Float, 64, CV_64F},
    {ElementType::Float16, Code::Float, 16, CV_16F},
    {ElementType::BFloat16, Code::Bfloat, 16, kNoDepth},
    {ElementType::Int8, Code::Int, 8, CV_8S},
    {ElementType::Int16, Code::Int, 16, CV_16S},
    {ElementType::Int32, Code::Int, 32, CV_32S},
    {ElementType::Int64, Code::Int, 64, kNoDepth},
    {ElementType::UInt8, Code::UInt, 8, CV_8U},
    {ElementType::UInt16, Code::UInt, 16, CV_16U},
    {ElementType::UInt32, Code::UInt, 32, kNoDepth},
    {ElementType::UInt64, Code::UInt, 64, kNoDepth},
    {ElementType::Bool, Code::Bool, 8, CV_8U},
};

template <class Key, class Projection>
const TypeRow& rowWith(const Key& key, Projection projection) {
  const TypeRow* row = std::ranges::find(kTypes, key, projection);
  if (row == std::end(kTypes)) {
    throw nb::type_error("expected an array of bools, integers or floats of 16 to 64 bits");
  }
  return *row;
}

Device deviceOf(const AnyArray& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::Cpu;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::Cuda;
    default:
      fail("expected an array on the CPU or on a CUDA device, found DLPack's device type " +
           std::to_string(array.device_type()));
  }
}

// Returns the end of what it has written.
std::byte* gather(const AnyArray& array, size_t axis, const std::byte* from, std::byte* to) {
  const auto item = static_cast<int64_t>(array.itemsize());
  if (axis == array.ndim()) return std::copy_n(from, item, to);
  const auto count = static_cast<int64_t>(array.shape(axis));
  const int64_t step = array.stride(axis) * item;
  const bool isLast = axis + 1 == array.ndim();
  if (isLast && step == item) return std::copy_n(from, count * item, to);
  for (int64_t i = 0; i < count; ++i, from += step) {
    if (isLast && item == 1) {  // an image with its channels reversed
      *to++ = *from;
    } else {
      to = gather(array, axis + 1, from, to);
    }
  }
  return to;
}

bool isDense(const AnyArray& array) {
  int64_t step = 1;
  for (size_t axis = array.ndim(); axis-- > 0; step *= array.shape_ptr()[axis]) {
    if (array.shape(axis) > 1 && array.stride(axis) != step) return false;
  }
  return true;
}

bool isAligned(const AnyArray& array) {
  return reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
}

template <class T>
nb::capsule ownerOf(const T& value) {
  return {new T(value), [](void* held) noexcept { delete static_cast<T*>(held); }};
}

}  // namespace

Tensor tensorOver(const AnyArray& array) {
  const ElementType type = rowWith(array.dtype(), &TypeRow::dtype).type;
  const Device device = deviceOf(array);
  const std::vector<int64_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  if (array.size() == 0) return {type, shape, device, array.device_id()};
  std::vector<int64_t> strides;
  if (!isDense(array)) strides.assign(array.stride_ptr(), array.stride_ptr() + array.ndim());
  const bool runsBackwards = std::ranges::any_of(strides, [](int64_t step) { return step < 0; });
  if (device == Device::Cuda || (!runsBackwards && isAligned(array))) {
    return Tensor::wrap(const_cast<void*>(array.data()), type, shape, strides, device,
                        array.device_id());
  }
  Tensor copy(type, shape);
  gather(array, 0, static_cast<const std::byte*>(array.data()),
         static_cast<std::byte*>(copy.data()));
  return copy;
}

cv::Mat blobOver(const HostArray& hostArray) {
  const AnyArray array(hostArray);
  const TypeRow& row = rowWith(array.dtype(), &TypeRow::dtype);
  std::vector<int> sizes;
  for (const int64_t size : std::span(array.shape_ptr(), array.ndim())) {
    if (size > INT32_MAX) fail("an axis of " + std::to_string(size) + " elements is too long");
    sizes.push_back(static_cast<int>(size));
  }
  sizes.resize(std::max<size_t>(sizes.size(), 2), 1);
  if (row.depth == kNoDepth) {
    const bool isFloat = row.type == ElementType::BFloat16;
    const Tensor converted =
        tensorOver(array).converted(isFloat ? ElementType::Float32 : ElementType::Int32);
    return cv::Mat(sizes, isFloat ? CV_32F : CV_32S, converted.data()).clone();
  }
  if (array.size() > 0 && isDense(array) && isAligned(array)) {
    return {sizes, row.depth, const_cast<void*>(array.data())};
  }
  cv::Mat copy(sizes, row.depth);
  if (copy.empty()) return copy;
  gather(array, 0, static_cast<const std::byte*>(array.data()), copy.ptr<std::byte>());
  return copy;
}

cv::Mat imageOver(const HostArray& array) {
  cv::Mat blob = blobOver(array);
  if (blob.dims != 3 || blob.size[2] > CV_CN_MAX) return blob;
  return blob.empty() ? cv::Mat() : blob.reshape(blob.size[2], {blob.size[0], blob.size[1]});
}

std::vector<cv::Mat> blobsOver(const std::vector<HostArray>& arrays) {
  std::vector<cv::Mat> mats(arrays.size());
  std::ranges::transform(arrays, mats.begin(), blobOver);
  return mats;
}

std::vector<cv::Mat> imagesOver(const std::vector<HostArray>& arrays) {
  std::vector<cv::Mat> mats(arrays.size());
  std::ranges::transform(arrays, mats.begin(), imageOver);
  return mats;
}

nb::dlpack::dtype dlpackTypeOf(const Tensor& tensor) {
  return rowWith(tensor.type(), &TypeRow::type).dtype();
}

nb::dlpack::device dlpackDeviceOf(const Tensor& tensor) {
  if (tensor.device() == Device::Cpu) return {nb::device::cpu::value, 0};
  return {nb::device::cuda::value, tensor.deviceIndex()};
}

nb::ndarray<nb::array_api> toDlpack(const Tensor& tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [deviceType, deviceIndex] = dlpackDeviceOf(tensor);
  return {tensor.data(),           shape.size(),         shape.data(), ownerOf(tensor),
          tensor.strides().data(), dlpackTypeOf(tensor), deviceType,   deviceIndex};
}

nb::object toNumpy(const cv::Mat& mat) {
  if (mat.dims == 0) return nb::none();
  // A Mat over foreign memory cannot keep it alive.
  const cv::Mat held = mat.empty() || (mat.u != nullptr && mat.isContinuous()) ? mat : mat.clone();
  std::vector<size_t> shape(held.size.p, held.size.p + held.dims);
  if (held.channels() > 1) shape.push_back(held.channels());
  return nb::cast(nb::ndarray<nb::numpy>(held.data, shape.size(), shape.data(), ownerOf(held),
                                         nullptr, rowWith(held.depth(), &TypeRow::depth).dtype()));
}

}  // namespace saker::python
