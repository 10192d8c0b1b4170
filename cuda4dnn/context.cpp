// Opens a device, or says why it cannot be used.
#include "context.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "csl/resources.hpp"
#include "environment.hpp"

namespace saker::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

std::string versionText(int version) { return text(version / 1000, ".", version % 1000 / 10); }

int architectureToUse(int ofDevice) {
  const std::string wish = environmentVariable("SAKER_CUDA_ARCHITECTURE");
  if (wish.empty()) return ofDevice;
  char* end = nullptr;
  const int64_t architecture = std::strtol(wish.c_str(), &end, 10);
  require(*end == '\0' && architecture >= kOldestArchitecture && architecture <= ofDevice,
          "expected SAKER_CUDA_ARCHITECTURE from ", kOldestArchitecture, " to ", ofDevice,
          ", found '", wish, "'");
  require(architecture != 90 || ofDevice == 90,
          "SAKER_CUDA_ARCHITECTURE is 90, whose kernels do not run on sm_", ofDevice);
  return static_cast<int>(architecture);
}

// The most that a block can have on a card before sm_90.
int sharedBytesPerBlockOf(int architecture) {
  if (architecture < 80) return 64 << 10;
  return architecture == 86 || architecture == 89 ? 99 << 10 : 163 << 10;
}

}  // namespace

int countDevices() {
  int driver = 0;
  SAKER_CHECK(cudaDriverGetVersion(&driver));
  require(driver != 0, "no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(status != cudaErrorInsufficientDriver, "the NVIDIA driver supports CUDA ",
          versionText(driver), ", but this build needs ", versionText(CUDART_VERSION));
  require(status != cudaErrorNoDevice, "the NVIDIA driver finds no GPU");
  checkStatus(status, "cudaGetDeviceCount");
  int newest = 0;
  for (int device = 0; device < count; ++device) {
    int major = 0;
    int minor = 0;
    SAKER_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
    SAKER_CHECK(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
    newest = std::max(newest, major * 10 + minor);
  }
  require(newest >= kOldestArchitecture, "expected a GPU of sm_", kOldestArchitecture,
          " or later, found sm_", newest);
  return count;
}

Context::Context(const BackendOptions& options)
    : device_(options.deviceIndex),
      exitGate_(options.exitGate),
      allocator_(device_),
      disk_(options.cacheDir) {
  const int devices = countDevices();
  require(device_ >= 0 && device_ < devices, "expected a CUDA device from 0 to ", devices - 1,
          ", found ", device_);
  cudaDeviceProp properties{};
  SAKER_CHECK(cudaGetDeviceProperties(&properties, device_));
  deviceName_ = properties.name;
  gpu_ = {.architecture = properties.major * 10 + properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .sharedBytesPerBlock = static_cast<int>(properties.sharedMemPerBlockOptin)};
  require(gpu_.architecture >= kOldestArchitecture, "expected a GPU of sm_", kOldestArchitecture,
          " or later, found ", deviceName_, " (sm_", gpu_.architecture, ")");
  deviceArchitecture_ = gpu_.architecture;
  gpu_.architecture = architectureToUse(deviceArchitecture_);
  if (gpu_.architecture != deviceArchitecture_) {
    gpu_.sharedBytesPerBlock =
        std::min(gpu_.sharedBytesPerBlock, sharedBytesPerBlockOf(gpu_.architecture));
  }
  openDevice(device_);  // fails if another process has the device to itself
  const DeviceGuard guard(device_);
  forCapture_.emplace(device_);
  static std::once_flag loaded;
  std::call_once(loaded, watchForProcessExit);
}

Context::~Context() { releasing_.begin(device_); }

int Context::attribute(cudaDeviceAttr attribute) const {
  int value = 0;
  SAKER_CHECK(cudaDeviceGetAttribute(&value, attribute, device_));
  return value;
}

}  // namespace saker::cuda
