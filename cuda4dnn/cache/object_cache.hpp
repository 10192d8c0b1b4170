// Immutable objects that are costly to make, such as loaded kernels and library plans.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace saker::cuda {

class ObjectCache {
 public:
  // Past `capacity` entries, those that nobody else holds are dropped.
  explicit ObjectCache(size_t capacity) : capacity_(capacity) {}

  // Threads that ask for one key wait for one of them to make it; other keys are made meanwhile. A
  // key must tell the object's type. Nothing is kept if `make` throws.
  template <class T, class Make>
  std::shared_ptr<const T> get(const std::string& key, const Make& make) {
    return std::static_pointer_cast<const T>(
        getObject(key, [&]() -> std::shared_ptr<const T> { return make(); }));
  }

  // Null for one that is not made.
  template <class T>
  std::shared_ptr<const T> find(const std::string& key) {
    return get<T>(key, [] { return nullptr; });
  }

 private:
  using Object = std::shared_ptr<const void>;
  struct Entry {
    std::mutex making;
    Object object;
  };

  Object getObject(const std::string& key, const std::function<Object()>& make);
  std::shared_ptr<Entry> entryFor(const std::string& key);

  size_t capacity_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace saker::cuda
