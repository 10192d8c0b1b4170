// Runs a small network on each device, and then looks for the libraries that the GPU needs.
#include "doctor.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <saker/inference.hpp>

#include "messages.hpp"

namespace saker::cli {
namespace {

constexpr int kCudaMajor = SAKER_CUDA_MAJOR;  // 0 in a build without the backend

std::string row(const std::string& what, const std::string& found) {
  constexpr size_t kWidth = 14;
  return what + std::string(kWidth - what.size(), ' ') + toPrintable(found) + "\n";
}

// The device's name. It throws unless a convolution of ones gives the right sums there.
std::string tryDevice(Device device) {
  constexpr int kChannels = 16;
  constexpr int kHeaderWords = 4;
  const std::string network =
      text("[net]\nwidth=3\nheight=3\nchannels=", kChannels,
           "\n[convolutional]\nfilters=", kChannels, "\nsize=3\nactivation=leaky\n");
  std::vector<float> weights(kHeaderWords + kChannels, 0);  // the header and the biases
  weights.resize(weights.size() + kChannels * kChannels * 9, 1);
  const Engine engine = Engine::fromMemory(
      "darknet", {reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)},
      network, {.device = device, .allowFallback = false});
  const Tensor ones(cv::Mat(std::vector{1, kChannels, 3, 3}, CV_32F, cv::Scalar(1)));
  const cv::Mat sums = engine.run({ones}).front().toMat();
  require(cv::norm(sums - kChannels * 9, cv::NORM_INF) < 0.01, "a convolution gave wrong sums");
  return engine.deviceInfo().name;
}

struct Trial {
  bool works = false;
  std::string outcome;

  explicit Trial(Device device) {
    try {
      outcome = "works: " + tryDevice(device);
      works = true;
    } catch (const std::exception& error) {
      outcome = text("does not work: ", error.what());
    }
  }
};

// It stays loaded, as CUDA's libraries must once they have run.
class Library {
 public:
  explicit Library(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) description_ = text("missing: ", dlerror());
    const link_map* map = nullptr;
    if (handle_ != nullptr && dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0)
      description_ = map->l_name;
  }

  bool isFound() const { return handle_ != nullptr; }
  const std::string& description() const { return description_; }

  template <class Result, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle_, name);
    require(function != nullptr, description_, " has no ", name);
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

 private:
  void* handle_;
  std::string description_;
};

struct Driver {
  Library library{"libcuda.so.1"};
  int version = 0;  // of CUDA that it supports, as 13010 for 13.1
  int gpus = 0;

  Driver() {
    if (!library.isFound()) return;
    library.call<int>("cuDriverGetVersion", &version);
    if (library.call<int>("cuInit", 0U) == 0) library.call<int>("cuDeviceGetCount", &gpus);
  }

  std::string description() const {
    if (!library.isFound()) return library.description();
    return text(library.description(), ", for CUDA ", version / 1000, ".", version % 1000 / 10,
                ", with ", gpus, gpus == 1 ? " GPU" : " GPUs");
  }
};

struct Requirement {
  std::string title;
  std::string file;
  std::string wheel;
};

std::vector<Requirement> requirements() {
  // NVIDIA's wheels lost their suffix with CUDA 13, but for cuDNN's.
  const std::string ending =
      kCudaMajor < 13 ? text("-cu", kCudaMajor) : text("==", kCudaMajor, ".*");
  return {{"CUDA runtime", text("libcudart.so.", kCudaMajor), "nvidia-cuda-runtime" + ending},
          {"NVRTC", text("libnvrtc.so.", kCudaMajor), "nvidia-cuda-nvrtc" + ending},
          {"cuBLASLt", text("libcublasLt.so.", kCudaMajor), "nvidia-cublas" + ending},
          {"cuDNN", "libcudnn.so.9", text("nvidia-cudnn-cu", kCudaMajor)}};
}

std::string adviceFor(const Driver& driver, const std::string& missingWheels) {
  std::string advice;
  if (kCudaMajor == 0) {
    advice += "- Build Saker where the CUDA toolkit (12.8 or later) and cuDNN 9 are installed.\n";
  }
  if (!driver.library.isFound()) {
    advice += "- Install NVIDIA's driver. A container needs `--gpus all`.\n";
  } else if (driver.version / 1000 < kCudaMajor) {
    advice += text("- Update NVIDIA's driver to one for CUDA ", kCudaMajor, " or later.\n");
  } else if (driver.gpus == 0) {
    advice += "- Check `nvidia-smi` and CUDA_VISIBLE_DEVICES: the driver sees no GPU.\n";
  }
  if (!missingWheels.empty()) {
    advice += text("- With Saker's Python package: pip install", missingWheels,
                   "\n  Otherwise install CUDA ", kCudaMajor,
                   " and cuDNN 9, and put their folders on LD_LIBRARY_PATH.\n");
  }
  return advice.empty() ? "" : "\nTo use a GPU:\n" + advice;
}

}  // namespace

Diagnosis diagnose() {
  const Trial cpu(Device::Cpu);
  // First, so that the libraries below are those that the backend has found.
  const Trial gpu(Device::Cuda);
  const Driver driver;
  std::string report =
      row("Saker", text(SAKER_VERSION, ", with OpenCV ", cv::getVersionString(), ", built ",
                        kCudaMajor > 0 ? text("for CUDA ", kCudaMajor) : "without CUDA")) +
      row("CPU", cpu.outcome) + row("GPU", gpu.outcome) + row("Driver", driver.description());
  std::string missingWheels;
  for (const auto& [title, file, wheel] :
       kCudaMajor > 0 ? requirements() : std::vector<Requirement>()) {
    const Library library(file);
    report += row(title, library.description());
    if (!library.isFound()) missingWheels += " '" + wheel + "'";
  }
  if (!gpu.works) report += adviceFor(driver, missingWheels);
  return {report, cpu.works && (gpu.works || driver.gpus == 0)};
}

}  // namespace saker::cli
