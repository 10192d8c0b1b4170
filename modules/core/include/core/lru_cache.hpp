// Shared values that are costly to make, of which those used last are kept.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace saker {

struct CacheLimits {
  size_t entries = SIZE_MAX;
  size_t bytes = SIZE_MAX;  // the value used last stays, however large
};

// A value past the limits is still found for as long as anyone else holds it, so a cache of no
// entries only lets its users share. Threads may use it together.
template <class Key, class Value, class Hash = std::hash<Key>>
class LruCache {
 public:
  using Pointer = std::shared_ptr<Value>;
  using BytesOf = size_t (*)(const Pointer& value);

  explicit LruCache(CacheLimits limits, BytesOf bytesOf = nullptr)
      : limits_(limits), bytesOf_(bytesOf) {}

  // Threads that ask for one key wait for one of them to make it; nobody else waits. Nothing is
  // kept if `make` throws or gives null.
  template <class Make>
  Pointer get(const Key& key, const Make& make) {
    Held evicted;  // freeing may take long, so it comes after the locks
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Entry> entry = entryFor(key);
    if (Pointer known = use(*entry, evicted)) return known;
    lock.unlock();
    const std::lock_guard making(entry->making);
    lock.lock();
    if (Pointer known = use(*entry, evicted)) return known;
    lock.unlock();
    const Pointer made = make();
    lock.lock();
    entry->value = made;
    return use(*entry, evicted);
  }

  // Null for one that is not made yet.
  Pointer find(const Key& key) {
    Held evicted;
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found != entries_.end() ? use(*found->second, evicted) : nullptr;
  }

  void replace(const Key& key, const Pointer& value) {
    Held evicted;
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<Entry> entry = entryFor(key);
    if (entry->isHeld) evict(entry->place, evicted);
    entry->value = value;
    use(*entry, evicted);
  }

  void clear() {
    Held evicted;
    const std::lock_guard lock(mutex_);
    while (!held_.empty()) evict(held_.begin(), evicted);
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return held_.size();
  }

 private:
  struct Entry;
  struct Holding {
    Entry* entry;
    Pointer value;
    size_t bytes;
  };
  using Held = std::list<Holding>;  // the last used first
  struct Entry {
    std::mutex making;
    std::weak_ptr<Value> value;
    bool isHeld = false;
    typename Held::iterator place;
  };

  std::shared_ptr<Entry> entryFor(const Key& key) {
    if (entries_.size() >= sweepAt_) {
      std::erase_if(entries_, [](const auto& each) {
        return each.second.use_count() == 1 && each.second->value.expired();
      });
      sweepAt_ = 2 * entries_.size() + kLeastSweep;
    }
    std::shared_ptr<Entry>& entry = entries_[key];
    if (!entry) entry = std::make_shared<Entry>();
    return entry;
  }

  Pointer use(Entry& entry, Held& evicted) {
    Pointer value = entry.value.lock();
    if (!value || limits_.entries == 0) return value;
    if (entry.isHeld) {
      held_.splice(held_.begin(), held_, entry.place);
      return value;
    }
    held_.push_front({&entry, value, bytesOf_ != nullptr ? bytesOf_(value) : 0});
    entry.isHeld = true;
    entry.place = held_.begin();
    bytes_ += entry.place->bytes;
    while (held_.size() > limits_.entries || (bytes_ > limits_.bytes && held_.size() > 1)) {
      evict(std::prev(held_.end()), evicted);
    }
    return value;
  }

  void evict(typename Held::iterator place, Held& evicted) {
    place->entry->isHeld = false;
    bytes_ -= place->bytes;
    evicted.splice(evicted.end(), held_, place);
  }

  static constexpr size_t kLeastSweep = 64;

  CacheLimits limits_;
  BytesOf bytesOf_;
  mutable std::mutex mutex_;
  std::unordered_map<Key, std::shared_ptr<Entry>, Hash> entries_;
  Held held_;
  size_t bytes_ = 0;
  size_t sweepAt_ = kLeastSweep;
};

}  // namespace saker
