// What tuning found, as lists of candidates' names, in memory and on disk.
#pragma once

#include <vector>

#include "cache/disk_cache.hpp"
#include "core/lru_cache.hpp"
#include "runtime/tuning_record.hpp"

namespace saker::cuda {

using Names = std::vector<std::string>;

// Threads may share it.
class TuningResults {
 public:
  // `setting` is everything beside the key that decides a result. `disk` may be null.
  TuningResults(const DiskCache* disk, std::string setting)
      : disk_(disk), setting_(std::move(setting)) {}

  // Empty for a key that is new. A model's `record`, which may be null, is asked first and ends up
  // with all that was found or stored.
  Names find(const std::string& key, TuningRecord* record);
  void store(const std::string& key, const Names& names, TuningRecord* record);

 private:
  Names findShared(const std::string& key);

  static constexpr size_t kMostKnown = 8192;  // the disk still has what is dropped here

  const DiskCache* disk_;
  std::string setting_;
  LruCache<std::string, const Names> known_{{.entries = kMostKnown}};
};

}  // namespace saker::cuda
