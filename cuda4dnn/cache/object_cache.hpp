// Immutable objects of any type that are costly to make, such as loaded kernels and library plans.
#pragma once

#include <string>

#include "core/lru_cache.hpp"

namespace saker::cuda {

// A key must tell the object's type.
class ObjectCache {
 public:
  explicit ObjectCache(size_t capacity) : objects_({.entries = capacity}) {}

  template <class T, class Make>
  std::shared_ptr<const T> get(const std::string& key, const Make& make) {
    return std::static_pointer_cast<const T>(
        objects_.get(key, [&]() -> std::shared_ptr<const T> { return make(); }));
  }

  template <class T>
  std::shared_ptr<const T> find(const std::string& key) {
    return std::static_pointer_cast<const T>(objects_.find(key));
  }

 private:
  LruCache<std::string, const void> objects_;
};

}  // namespace saker::cuda
