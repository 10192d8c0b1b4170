// The public tensor: an array that can reach the GPU without a Net.
#include <cstring>
#include <mutex>

#include "dnn/access.hpp"
#include "mats.hpp"
#include "runtime/cuda_loader.hpp"

namespace saker::dnn {
namespace {

using detail::Access;

// The backend and one stream, shared by the tensors that have needed them.
class Gpu {
 public:
  // Fills a tensor's `holder` on first use. Threads may read one tensor together.
  static Gpu& heldBy(std::shared_ptr<Gpu>& holder) {
    static std::mutex mutex;
    static std::weak_ptr<Gpu> shared;
    const std::lock_guard lock(mutex);
    if (!holder) holder = shared.lock();
    if (!holder) shared = holder = std::make_shared<Gpu>();
    return *holder;
  }

  Memory allocate(size_t bytes) { return backend_->allocate(bytes); }

  void copy(void* destination, const void* source, size_t bytes) {
    const std::lock_guard lock(streamMutex_);
    stream_->copy(destination, source, bytes);
    stream_->wait();
  }

 private:
  std::shared_ptr<saker::Backend> backend_ = loadCudaBackend();
  std::unique_ptr<Stream> stream_ = backend_->newStream();
  std::mutex streamMutex_;
};

}  // namespace

struct Tensor::Impl {
  mutable std::shared_ptr<Gpu> gpu;
  Array array;
};

Tensor Access::makeTensor(Array array) {
  Tensor tensor;
  tensor.impl_ = std::make_shared<Tensor::Impl>(Tensor::Impl{.array = std::move(array)});
  return tensor;
}

const Array& Access::arrayOf(const Tensor& tensor) { return tensor.state().array; }

Tensor::Tensor() = default;

Tensor::Tensor(ElementType type, const std::vector<int64_t>& shape, Device device)
    : impl_(std::make_shared<Impl>()) {
  for (const int64_t size : shape) require(size >= 0, "a tensor's size cannot be ", size);
  Array& array = impl_->array;
  array = {detail::toInternal(type), shape, detail::toInternal(device)};
  array.memory = device == Device::Cpu
                     ? saker::Tensor(array.type, shape).storage()
                     : Gpu::heldBy(impl_->gpu).allocate(std::max<size_t>(array.bytes(), 1));
}

Tensor::Tensor(const cv::Mat& mat, Device device) {
  if (mat.dims == 0) return;
  const Layout layout = layoutOf(mat);
  const Tensor host(detail::toPublic(layout.type), layout.shape);
  copyFromMat(mat, 1, {}, layout.type, host.data());
  *this = device == Device::Cpu ? host : host.to(device);
}

const Tensor::Impl& Tensor::state() const {
  static const Impl kUndefined;
  return impl_ ? *impl_ : kUndefined;
}

bool Tensor::empty() const { return total() == 0; }
ElementType Tensor::type() const { return detail::toPublic(state().array.type); }
const std::vector<int64_t>& Tensor::shape() const { return state().array.shape; }
Device Tensor::device() const { return detail::toPublic(state().array.device); }
size_t Tensor::total() const { return impl_ ? static_cast<size_t>(elementCount(shape())) : 0; }
size_t Tensor::bytes() const { return total() * sizeOf(state().array.type); }
void* Tensor::data() const { return state().array.memory.get(); }

Tensor Tensor::to(Device device) const {
  if (!impl_) return {};
  Tensor copy(type(), shape(), device);
  copyTo(copy);
  return copy;
}

void Tensor::copyTo(Tensor& destination) const {
  require(impl_ != nullptr, "an undefined tensor cannot be copied");
  if (!destination.impl_ || destination.type() != type() || destination.shape() != shape()) {
    destination = Tensor(type(), shape(), destination.device());
  }
  if (empty() || destination.data() == data()) return;
  if (device() == Device::Cpu && destination.device() == Device::Cpu) {
    std::memcpy(destination.data(), data(), bytes());
  } else {
    const Impl& onGpu = device() == Device::Cuda ? *impl_ : *destination.impl_;
    Gpu::heldBy(onGpu.gpu).copy(destination.data(), data(), bytes());
  }
}

cv::Mat Tensor::toMat() const {
  cv::Mat mat;
  if (impl_) copyToMat(Access::arrayOf(device() == Device::Cpu ? *this : to(Device::Cpu)), mat);
  return mat;
}

}  // namespace saker::dnn
