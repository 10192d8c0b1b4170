// The last of an AsyncPromise and its AsyncArray frees their state. They are ordered by an atomic
// count inside OpenCV, so here they also take a lock, which the sanitizer can see.
#include <array>
#include <mutex>
#include <opencv2/core.hpp>
#include <opencv2/core/detail/async_promise.hpp>

#include "next_definition.hpp"

namespace {

// One lock for all would order threads that share no result.
std::mutex& lockOf(const void* state) {
  static std::array<std::mutex, 1021> locks;
  return locks[reinterpret_cast<uintptr_t>(state) % locks.size()];
}

template <class Handle>
void destroyInOrder(Handle* handle, const char* destructor) {
  static const auto real = nextDefinition<void(Handle*)>(destructor);
  if (handle->_getImpl() == nullptr) return real(handle);
  const std::lock_guard lock(lockOf(handle->_getImpl()));
  real(handle);
}

}  // namespace

cv::AsyncArray::~AsyncArray() noexcept { destroyInOrder(this, "_ZN2cv10AsyncArrayD1Ev"); }

cv::AsyncPromise::~AsyncPromise() noexcept { destroyInOrder(this, "_ZN2cv12AsyncPromiseD1Ev"); }
