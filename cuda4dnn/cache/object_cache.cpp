// Immutable objects that are costly to make.
#include "cache/object_cache.hpp"

namespace saker::cuda {

std::shared_ptr<ObjectCache::Entry> ObjectCache::entryFor(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
  if (entries_.size() >= capacity_) {
    std::erase_if(entries_, [](const auto& item) {
      Entry& entry = *item.second;
      if (item.second.use_count() > 1) return false;
      const std::lock_guard making(entry.making);
      return entry.object.use_count() <= 1;
    });
  }
  return entries_[key] = std::make_shared<Entry>();
}

ObjectCache::Object ObjectCache::getObject(const std::string& key,
                                           const std::function<Object()>& make) {
  const std::shared_ptr<Entry> entry = entryFor(key);
  const std::lock_guard making(entry->making);
  if (!entry->object) entry->object = make();
  return entry->object;
}

}  // namespace saker::cuda
