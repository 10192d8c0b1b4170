// Opens the CUDA library on first use.
#include "runtime/cuda_loader.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "runtime/exit_gate.hpp"
#include "runtime/forks.hpp"

namespace saker {
namespace {

constexpr const char* kLibraryName = "libsaker_cuda.so";

constexpr int64_t kNotStarted = -1;
std::atomic<int64_t> cudasForkDepth = kNotStarted;

// Of the executable or library that this code is in, with its last slash.
std::string ownFolder() {
  Dl_info info{};
  const bool named = dladdr(reinterpret_cast<void*>(&ownFolder), &info) != 0 &&
                     std::string_view(info.dli_fname).find(".so") != std::string_view::npos;
  const std::unique_ptr<char, void (*)(void*)> path(
      realpath(named ? info.dli_fname : "/proc/self/exe", nullptr), std::free);
  const std::string file = path ? path.get() : "";
  return file.substr(0, file.rfind('/') + 1);
}

std::string findLibrary() {
  const std::string folder = ownFolder();
  for (const char* place : {"", "../lib/"}) {
    std::string path = text(folder, place, kLibraryName);
    if (!folder.empty() && access(path.c_str(), R_OK) == 0) return path;
  }
  return kLibraryName;
}

// The two libraries share classes that are no part of the API, and that change with any version.
void checkBackendVersion(void* library, const std::string& path) {
  const auto version =
      reinterpret_cast<const char* (*)()>(dlsym(library, "sakerCudaBackendVersion"));
  const std::string_view found = version != nullptr ? version() : "unknown";
  require(found == SAKER_VERSION, "the CUDA backend ", path, " has the version ", found,
          ", expected ", SAKER_VERSION);
}

// The library is never closed: memory and errors that it made may outlive every backend.
void* openLibrary() {
  const std::string path = findLibrary();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("the CUDA backend does not load: ", dlerror());
  checkBackendVersion(library, path);
  return library;
}

void* entryPoint(const char* name) {
  static void* const library = openLibrary();
  void* entry = dlsym(library, name);
  if (entry == nullptr) fail("the CUDA backend has no entry point: ", dlerror());
  return entry;
}

}  // namespace

void refuseCudaAfterFork() {
  const int64_t depth = cudasForkDepth;
  require(depth == kNotStarted || depth == forkDepth(),
          "this process was forked after its parent had started CUDA, so it cannot use the GPU: "
          "fork before the first use of the GPU, or start the process with exec");
}

int countCudaDevices() {
  refuseCudaAfterFork();
  int count = 0;
  ExitGate::ofProcess().pass(
      [&] { count = reinterpret_cast<CountDevices>(entryPoint(kCountCudaDevicesSymbol))(); });
  cudasForkDepth = forkDepth();
  return count;
}

std::shared_ptr<Backend> loadCudaBackend(const BackendOptions& options) {
  refuseCudaAfterFork();
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, std::weak_ptr<Backend>> backends;
  ExitGate& gate = ExitGate::ofProcess();
  std::shared_ptr<Backend> backend;
  gate.pass([&] {
    const std::lock_guard lock(mutex);
    std::weak_ptr<Backend>& known = backends[{options.deviceIndex, options.cacheDir}];
    backend = known.lock();
    if (backend) return;
    const auto create = reinterpret_cast<CreateBackend>(entryPoint(kCreateCudaBackendSymbol));
    known = backend =
        std::shared_ptr<Backend>(create({options.deviceIndex, options.cacheDir, &gate, logAt}));
  });
  cudasForkDepth = forkDepth();
  return backend;
}

std::shared_ptr<Backend> loadCudaBackendIfAny(const BackendOptions& options, std::string& whyNot) {
  refuseCudaAfterFork();  // the card is there, so this is no case for the CPU
  int devices = 0;
  try {
    devices = countCudaDevices();
    return loadCudaBackend(options);
  } catch (const std::exception& error) {
    if (devices > 0 && options.deviceIndex >= devices) throw;
    whyNot = error.what();
    return nullptr;
  }
}

}  // namespace saker
