// The public tensor: an array that can reach the GPU without an engine.
#include <algorithm>
#include <array>
#include <mutex>
#include <opencv2/core/cuda.hpp>

#include "core/exact_conversion.hpp"
#include "import/import.hpp"
#include "inference/access.hpp"
#include "inference/mats.hpp"
#include "runtime/cuda_loader.hpp"
#include "runtime/exit_gate.hpp"
#include "runtime/tensor_use.hpp"
#include "saker/copies.hpp"

namespace saker {
namespace {

using internal::Access;

// The backend and one stream, shared by the tensors that have needed them.
class Gpu {
 public:
  explicit Gpu(int deviceIndex) : backend_(loadCudaBackend({.deviceIndex = deviceIndex})) {}

  // Fills a tensor's `holder` on first use. Threads may read one tensor together.
  static Gpu& heldBy(std::shared_ptr<Gpu>& holder, int deviceIndex) {
    static std::mutex mutex;
    static std::map<int, std::weak_ptr<Gpu>> shared;
    const std::lock_guard lock(mutex);
    if (!holder) holder = shared[deviceIndex].lock();
    if (!holder) shared[deviceIndex] = holder = std::make_shared<Gpu>(deviceIndex);
    return *holder;
  }

  Memory allocate(size_t bytes) { return backend_->allocate(bytes); }

  struct Copy {
    void* destination;
    const void* source;
    size_t bytes;
  };

  void copy(std::span<const Copy> copies) {
    ExitGate::ofProcess().pass([&] {
      const std::lock_guard lock(streamMutex_);
      stream_->followDefaultStreams();
      try {
        for (const auto& [to, from, bytes] : copies) stream_->copy(to, from, bytes);
      } catch (const std::exception&) {
        stream_->wait();  // the earlier ones must not outlast their tensors
        throw;
      }
      stream_->wait();
    });
  }

  void copy(void* destination, const void* source, size_t bytes) {
    copy(std::array{Copy{destination, source, bytes}});
  }

 private:
  std::shared_ptr<Backend> backend_;
  std::unique_ptr<Stream> stream_ = backend_->newStream();
  std::mutex streamMutex_;
};

void checkSizes(const Shape& shape) {
  for (const int64_t size : shape) require(size >= 0, "a tensor's size cannot be ", size);
}

void awaitUsers(const Array& source, const Array& destination) {
  if (source.use) source.use->awaitReading();
  if (!destination.use) return;
  destination.use->awaitWriting();
  destination.use->noteWriter(nullptr);
}

Tensor tensorOver(Memory memory, const Layout& layout, Device device, int deviceIndex) {
  return Access::makeTensor({layout.type, layout.shape, device, std::move(memory),
                             layout.isDense() ? Ints() : layout.strides},
                            deviceIndex);
}

// [rows, columns, channels].
Layout pixelsOf(const cv::cuda::GpuMat& mat) {
  require(!mat.empty(), "an empty GpuMat cannot be wrapped");
  require(mat.step % mat.elemSize1() == 0, "a GpuMat's step of ", mat.step,
          " bytes is no multiple of its element's ", mat.elemSize1());
  return {typeOfDepth(mat.depth()),
          {mat.rows, mat.cols, mat.channels()},
          {static_cast<int64_t>(mat.step1()), mat.channels(), 1}};
}

Memory memoryOf(const cv::cuda::GpuMat& mat) {
  return {std::make_shared<cv::cuda::GpuMat>(mat), mat.data};
}

}  // namespace

struct Tensor::Impl {
  mutable std::shared_ptr<Gpu> gpu;
  Array array;
  int deviceIndex = 0;

  Gpu& itsGpu() const { return Gpu::heldBy(gpu, deviceIndex); }
};

Tensor Access::makeTensor(Array array, int deviceIndex) {
  if (!array.use && array.device == Device::Cuda) array.use = std::make_shared<TensorUse>();
  Tensor tensor;
  tensor.impl_ =
      std::make_shared<Tensor::Impl>(Tensor::Impl{nullptr, std::move(array), deviceIndex});
  return tensor;
}

const Array& Access::arrayOf(const Tensor& tensor) { return tensor.state().array; }

HostTensor Access::hostTensorOf(const Tensor& tensor) {
  require(tensor.impl_ != nullptr, "the tensor is undefined");
  const bool isAtHand = tensor.device() == Device::Cpu && arrayOf(tensor).strides.empty();
  return {tensor.type(), tensor.shape(),
          arrayOf(isAtHand ? tensor : tensor.to(Device::Cpu)).memory};
}

Tensor::Tensor() = default;

Tensor::Tensor(ElementType type, const std::vector<int64_t>& shape, Device device, int deviceIndex)
    : impl_(std::make_shared<Impl>()) {
  checkSizes(shape);
  impl_->deviceIndex = deviceIndex;
  Array& array = impl_->array;
  array = {type, shape, device};
  if (device == Device::Cuda) array.use = std::make_shared<TensorUse>();
  array.memory = device == Device::Cpu
                     ? HostTensor(array.type, shape).storage()
                     : impl_->itsGpu().allocate(std::max<size_t>(array.bytes(), 1));
}

Tensor::Tensor(const cv::Mat& mat, Device device, int deviceIndex) {
  if (mat.dims == 0 && mat.empty()) return;
  const Layout layout = layoutOf(mat);
  const Tensor host(layout.type, layout.shape);
  copyFromMat(mat, 1, {}, layout.type, host.data());
  *this = device == Device::Cpu ? host : host.to(device, deviceIndex);
}

Tensor Tensor::wrap(void* data, ElementType type, const std::vector<int64_t>& shape,
                    const std::vector<int64_t>& strides, Device device, int deviceIndex,
                    const std::shared_ptr<const void>& owner) {
  checkSizes(shape);
  Layout layout = Layout::dense(type, shape);
  require(data != nullptr && reinterpret_cast<uintptr_t>(data) % sizeOf(layout.type) == 0,
          "the address of a tensor of ", layout.type, " must be a multiple of ",
          sizeOf(layout.type), " and not null");
  if (!strides.empty()) layout.strides = strides;
  const auto isNegative = [](int64_t stride) { return stride < 0; };
  require(layout.strides.size() == shape.size() && std::ranges::none_of(strides, isNegative),
          "expected ", shape.size(), " strides that are not negative, found ", strides);
  return tensorOver({owner, data}, layout, device, deviceIndex);
}

Tensor Tensor::wrap(const cv::cuda::GpuMat& mat, int deviceIndex) {
  Layout layout = pixelsOf(mat);
  if (mat.channels() == 1) layout = layout.reshaped({mat.rows, mat.cols}).value();
  return tensorOver(memoryOf(mat), layout, Device::Cuda, deviceIndex);
}

Tensor Tensor::wrapAsBlob(const cv::cuda::GpuMat& image, int deviceIndex) {
  const Layout pixels =
      pixelsOf(image).reshaped({1, image.rows, image.cols, image.channels()}).value();
  return tensorOver(memoryOf(image), pixels.transposed({0, 3, 1, 2}), Device::Cuda, deviceIndex);
}

const Tensor::Impl& Tensor::state() const {
  static const Impl kUndefined;
  return impl_ ? *impl_ : kUndefined;
}

bool Tensor::empty() const { return total() == 0; }
ElementType Tensor::type() const { return state().array.type; }
const std::vector<int64_t>& Tensor::shape() const { return state().array.shape; }
std::vector<int64_t> Tensor::strides() const { return state().array.layout().strides; }
int Tensor::deviceIndex() const { return state().deviceIndex; }
Device Tensor::device() const { return state().array.device; }
size_t Tensor::total() const { return impl_ ? static_cast<size_t>(elementCount(shape())) : 0; }
size_t Tensor::bytes() const { return total() * sizeOf(state().array.type); }
void* Tensor::data() const { return state().array.memory.get(); }

Tensor Tensor::to(Device device, int deviceIndex) const {
  if (!impl_) return {};
  Tensor copy(type(), shape(), device, deviceIndex);
  copyTo(copy);
  return copy;
}

void Tensor::copyTo(Tensor& destination) const {
  require(impl_ != nullptr, "an undefined tensor cannot be copied");
  if (!destination.impl_ || destination.type() != type() || destination.shape() != shape()) {
    destination = Tensor(type(), shape(), destination.device(), destination.deviceIndex());
  }
  const Array& from = impl_->array;
  const Array& to = destination.impl_->array;
  if (empty() || (to.memory == from.memory && to.strides == from.strides)) return;
  const bool fromGpu = device() == Device::Cuda;
  const bool toGpu = destination.device() == Device::Cuda;
  require(!toGpu || to.strides.empty(), "a tensor on the GPU must be dense to be copied into");
  require(to.layout().isNested(), "the destination overlaps itself, with the strides ", to.strides);
  awaitUsers(from, to);
  if (!fromGpu && !toGpu) {
    copyElements(data(), from.layout(), destination.data(), to.layout());
  } else if (from.strides.empty() && to.strides.empty()) {
    (fromGpu ? impl_ : destination.impl_)->itsGpu().copy(destination.data(), data(), bytes());
  } else if (fromGpu) {  // gaps and all, and the host sorts them out
    const HostTensor span(DType::UInt8, {static_cast<int64_t>(from.spannedBytes())});
    impl_->itsGpu().copy(span.data(), data(), span.bytes());
    tensorOver(span.storage(), from.layout(), Device::Cpu, 0).copyTo(destination);
  } else {
    this->to(Device::Cpu).copyTo(destination);
  }
}

void copyAll(const std::vector<TensorCopy>& copies, int deviceIndex) {
  for (const auto& [source, destination] : copies) {
    const Array& from = Access::arrayOf(source);
    const Array& to = Access::arrayOf(destination);
    require(from.memory && to.memory && from.strides.empty() && to.strides.empty(),
            "expected dense tensors to copy");
    require(from.type == to.type && from.shape == to.shape, "cannot copy ", from.type, from.shape,
            " into ", to.type, to.shape);
  }
  std::vector<Gpu::Copy> byGpu;
  for (auto [source, destination] : copies) {
    if (source.device() == Device::Cpu && destination.device() == Device::Cpu) {
      source.copyTo(destination);
    } else {
      awaitUsers(Access::arrayOf(source), Access::arrayOf(destination));
      byGpu.push_back({destination.data(), source.data(), source.bytes()});
    }
  }
  std::shared_ptr<Gpu> gpu;
  if (!byGpu.empty()) Gpu::heldBy(gpu, deviceIndex).copy(byGpu);
}

Tensor Tensor::converted(ElementType type) const {
  if (type == this->type()) return to(Device::Cpu);
  return Access::makeTensor(Array::of(convertedExactly(Access::hostTensorOf(*this), type)));
}

cv::Mat Tensor::toMat() const {
  cv::Mat mat;
  if (impl_) copyToMat(Access::arrayOf(device() == Device::Cpu ? *this : to(Device::Cpu)), mat);
  return mat;
}

Tensor readTensor(const std::string& path) {
  return Access::makeTensor(Array::of(readTensorFile(path)));
}

void writeNpy(const std::string& path, const Tensor& tensor) {
  writeNpyFile(path, Access::hostTensorOf(tensor));
}

void writeNpy(const std::vector<std::pair<std::string, Tensor>>& files) {
  std::vector<std::pair<std::filesystem::path, HostTensor>> onHost;
  onHost.reserve(files.size());
  for (const auto& [path, tensor] : files) onHost.emplace_back(path, Access::hostTensorOf(tensor));
  writeNpyFiles(onHost);
}

}  // namespace saker
