// A tensor with an exact element type, on the host or on the GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <opencv2/core.hpp>
#include <string>
#include <utility>
#include <vector>

#include "saker/types.hpp"

namespace saker {

namespace internal {
struct Access;  // the library's own way into its classes
}

/// Of any rank from 0, and dense and row-major unless it wraps memory that is not. As with cv::Mat,
/// copies share the elements. A `deviceIndex` says which GPU, by CUDA's numbering.
class SAKER_API Tensor {
 public:
  Tensor();
  /// The elements are not initialised. Throws for Device::Cuda if there is no GPU.
  Tensor(ElementType type, const std::vector<int64_t>& shape, Device device = Device::Cpu,
         int deviceIndex = 0);
  /// Copies a Mat, keeping its depth. More than one channel makes a last axis.
  explicit Tensor(const cv::Mat& mat, Device device = Device::Cpu, int deviceIndex = 0);

  /// A tensor over the caller's memory, which must outlive its use unless `owner` keeps it alive.
  /// `owner` is let go, on any thread, once no copy of the tensor and no context holds it; a
  /// context holds the inputs of its last run. `strides` count elements and are not negative; none
  /// stand for a dense tensor. `data` needs only its element's alignment.
  static Tensor wrap(void* data, ElementType type, const std::vector<int64_t>& shape,
                     const std::vector<int64_t>& strides, Device device, int deviceIndex = 0,
                     const std::shared_ptr<const void>& owner = nullptr);
  /// A tensor over a GpuMat's memory, which it keeps alive: [rows, columns], with a last axis for
  /// more than one channel.
  static Tensor wrap(const cv::cuda::GpuMat& mat, int deviceIndex = 0);
  /// The same as [1, channels, rows, columns], which is what a convolutional network takes.
  static Tensor wrapAsBlob(const cv::cuda::GpuMat& image, int deviceIndex = 0);

  /// True for a default-constructed tensor and for one of no elements.
  bool empty() const;
  ElementType type() const;
  const std::vector<int64_t>& shape() const;
  /// In elements, for each axis.
  std::vector<int64_t> strides() const;
  Device device() const;
  int deviceIndex() const;
  /// The number of elements.
  size_t total() const;
  /// Of the elements alone, without any gaps between them.
  size_t bytes() const;
  /// The first element, in the device's memory. A run and a copy come after your work on the
  /// default streams; give another stream to ExecutionContext::enqueue or Net::forwardOnStream.
  void* data() const;

  /// A dense copy on `device`.
  Tensor to(Device device, int deviceIndex = 0) const;
  /// Copies into `destination`, on its device, and waits. It is written in place if its type and
  /// shape fit, and replaced otherwise. One on the GPU must be dense. As for the other copies, the
  /// runs that use either tensor end first, and it throws if the one that wrote this failed.
  void copyTo(Tensor& destination) const;
  /// A dense copy of another type on the host. Floating-point types round; it throws for a value
  /// that an integer type or Bool cannot hold.
  Tensor converted(ElementType type) const;
  /// A CV_32F copy on the host. Rank 0 gives a 1x1 Mat and rank 1 a column.
  cv::Mat toMat() const;

 private:
  friend struct internal::Access;
  struct Impl;
  const Impl& state() const;
  std::shared_ptr<Impl> impl_;
};

/// Reads a .npy file, or an ONNX tensor in a .pb file, in its exact type.
SAKER_API Tensor readTensor(const std::string& path);
/// Writes a .npy file, from a tensor on either device. An existing file is replaced whole.
SAKER_API void writeNpy(const std::string& path, const Tensor& tensor);
/// The same for several paths. No file is replaced until all are written.
SAKER_API void writeNpy(const std::vector<std::pair<std::string, Tensor>>& files);

}  // namespace saker
