// Results that are costly to make, kept between processes. A folder that is missing, read-only or
// damaged costs only the time to make them again.
#pragma once

#include <atomic>
#include <optional>
#include <string>

namespace saker::cuda {

class DiskCache {
 public:
  // An empty `folder` stands for saker/ in the user's cache. Past `mostBytes`, the entries that
  // were used longest ago are deleted.
  explicit DiskCache(std::string folder, size_t mostBytes = limitFromEnvironment());

  // SAKER_CACHE_LIMIT_MIB, or 256 MiB.
  static size_t limitFromEnvironment();

  std::optional<std::string> find(const std::string& key) const;
  // Readers see the whole entry or none.
  void store(const std::string& key, const std::string& value) const;

 private:
  std::string pathOf(const std::string& key) const;
  void trim() const;

  std::string folder_;  // empty if the user has no cache
  size_t mostBytes_;
  mutable std::atomic<size_t> bytesSinceTrim_;
};

}  // namespace saker::cuda
