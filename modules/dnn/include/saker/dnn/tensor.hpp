// A tensor with an exact element type, on the host or on the GPU.
#pragma once

#include <cstdint>
#include <memory>
#include <opencv2/core.hpp>
#include <vector>

#include "saker/dnn/export.hpp"

namespace saker::dnn {

enum class ElementType {
  Float32,
  Float64,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Bool,  ///< one byte, 0 or 1
  Float16,
  BFloat16,
};

enum class Device { Cpu, Cuda };

/// Dense and row-major, of any rank from 0. As with cv::Mat, copies share the elements.
class SAKER_API Tensor {
 public:
  Tensor();
  /// The elements are not initialised. Throws for Device::Cuda if there is no GPU.
  Tensor(ElementType type, const std::vector<int64_t>& shape, Device device = Device::Cpu);
  /// Copies a Mat, keeping its depth. More than one channel makes a last axis.
  explicit Tensor(const cv::Mat& mat, Device device = Device::Cpu);

  /// True for a default-constructed tensor and for one of no elements.
  bool empty() const;
  ElementType type() const;
  const std::vector<int64_t>& shape() const;
  Device device() const;
  /// The number of elements.
  size_t total() const;
  size_t bytes() const;
  /// The first element, in the device's memory. Work that you queue on it must have finished before
  /// a forward reads it.
  void* data() const;

  /// A copy on `device`.
  Tensor to(Device device) const;
  /// Copies into `destination`, on its device, and waits. It is written in place if its type and
  /// shape fit, and replaced otherwise.
  void copyTo(Tensor& destination) const;
  /// A CV_32F copy on the host. Rank 0 gives a 1x1 Mat and rank 1 a column.
  cv::Mat toMat() const;

 private:
  friend struct detail::Access;
  struct Impl;
  const Impl& state() const;
  std::shared_ptr<Impl> impl_;
};

}  // namespace saker::dnn
