// Results that are costly to make, kept between processes. A folder that is missing, read-only or
// damaged costs only the time to make them again.
#pragma once

#include <optional>
#include <string>

namespace saker::cuda {

class DiskCache {
 public:
  // An empty `folder` stands for saker/ in the user's cache.
  explicit DiskCache(std::string folder);

  std::optional<std::string> find(const std::string& key) const;
  // Readers see the whole entry or none.
  void store(const std::string& key, const std::string& value) const;

 private:
  std::string pathOf(const std::string& key) const;

  std::string folder_;  // empty if the user has no cache
};

}  // namespace saker::cuda
