// Opens the CUDA library on first use.
#include "runtime/cuda_loader.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "runtime/forks.hpp"

namespace saker {
namespace {

constexpr const char* kLibraryName = "libsaker_cuda.so";

constexpr int64_t kNotStarted = -1;
std::atomic<int64_t> cudasForkDepth = kNotStarted;

// Of the program or library that this code is in, with its last slash.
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
CreateBackend openLibrary() {
  const std::string path = findLibrary();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("the CUDA backend does not load: ", dlerror());
  checkBackendVersion(library, path);
  void* entry = dlsym(library, kCreateCudaBackendSymbol);
  if (entry == nullptr) fail("the CUDA backend has no entry point: ", dlerror());
  return reinterpret_cast<CreateBackend>(entry);
}

}  // namespace

void refuseCudaAfterFork() {
  const int64_t depth = cudasForkDepth;
  require(depth == kNotStarted || depth == forkDepth(),
          "this process was forked after its parent had started CUDA, so it cannot use the GPU: "
          "fork before the first use of the GPU, or start the process with exec");
}

std::shared_ptr<Backend> loadCudaBackend(const BackendOptions& options) {
  refuseCudaAfterFork();
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, std::weak_ptr<Backend>> backends;
  const std::lock_guard lock(mutex);
  static const CreateBackend create = openLibrary();
  std::weak_ptr<Backend>& known = backends[{options.deviceIndex, options.cacheDir}];
  std::shared_ptr<Backend> backend = known.lock();
  if (!backend) known = backend = std::shared_ptr<Backend>(create(options));
  cudasForkDepth = forkDepth();
  return backend;
}

}  // namespace saker
