// The executables that were used last.
#pragma once

#include "executable.hpp"

namespace saker {

// Threads that ask for one key wait for one of them to build it; nobody else waits.
class PlanCache {
 public:
  using Build = std::function<std::shared_ptr<const Executable>()>;

  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Nothing is kept if `build` throws.
  std::shared_ptr<const Executable> get(const PlanKey& key, const Build& build);
  // For a caller that still holds what get() gave it. Takes no lock.
  void noteHit(const Executable& executable);

  // Callers keep the executables that they hold.
  void clear();

  size_t size() const;
  int64_t hits() const { return hits_; }

 private:
  struct Entry {
    PlanKey key;
    std::mutex building;
    std::shared_ptr<const Executable> executable;  // set under both locks
  };

  std::shared_ptr<Entry> entryFor(const PlanKey& key);
  std::shared_ptr<Entry> admit(const std::shared_ptr<Entry>& entry,
                               std::shared_ptr<const Executable> executable);

  size_t capacity_;
  std::atomic<int64_t> hits_ = 0;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> held_;
  std::vector<std::weak_ptr<Entry>> known_;  // also those that are being built
};

}  // namespace saker
