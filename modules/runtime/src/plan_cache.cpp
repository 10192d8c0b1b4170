// Finds, admits and evicts executables.
#include "plan_cache.hpp"

#include <algorithm>
#include <utility>

namespace saker {
namespace {

void stamp(const Executable& executable) {
  static std::atomic<int64_t> clock = 0;
  executable.lastUse.store(++clock, std::memory_order_relaxed);
}

}  // namespace

std::shared_ptr<const Executable> PlanCache::get(const PlanKey& key, const Build& build) {
  const std::shared_ptr<Entry> entry = entryFor(key);
  std::shared_ptr<Entry> evicted;  // freeing waits for the device, so it comes after the locks
  const std::lock_guard building(entry->building);
  if (entry->executable) {
    noteHit(*entry->executable);
  } else {
    evicted = admit(entry, build());
  }
  return entry->executable;
}

void PlanCache::noteHit(const Executable& executable) {
  ++hits_;
  stamp(executable);
}

void PlanCache::clear() {
  std::vector<std::shared_ptr<Entry>> evicted;
  const std::lock_guard lock(mutex_);
  evicted.swap(held_);
}

size_t PlanCache::size() const {
  const std::lock_guard lock(mutex_);
  return held_.size();
}

std::shared_ptr<PlanCache::Entry> PlanCache::entryFor(const PlanKey& key) {
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<Entry>& each : known_) {
    std::shared_ptr<Entry> entry = each.lock();
    if (entry && entry->key == key) return entry;
  }
  std::erase_if(known_, [](const std::weak_ptr<Entry>& each) { return each.expired(); });
  auto entry = std::make_shared<Entry>();
  entry->key = key;
  known_.push_back(entry);
  return entry;
}

// Returns the entry that made room, if one had to.
std::shared_ptr<PlanCache::Entry> PlanCache::admit(const std::shared_ptr<Entry>& entry,
                                                   std::shared_ptr<const Executable> executable) {
  stamp(*executable);
  const std::lock_guard lock(mutex_);
  entry->executable = std::move(executable);
  if (held_.size() < capacity_) {
    held_.push_back(entry);
    return nullptr;
  }
  const auto lastUse = [](const auto& each) { return each->executable->lastUse.load(); };
  return std::exchange(*std::ranges::min_element(held_, {}, lastUse), entry);
}

}  // namespace saker
