// One device's forms of a model's constants.
#pragma once

#include <mutex>

#include "core/lru_cache.hpp"
#include "memory_gauge.hpp"

namespace saker {

// Threads may ask at once; each form is still made only once.
class WeightCache : public WeightStore {
 public:
  // With no backend the device is the host, and a packed tensor is used where it lies.
  WeightCache(std::shared_ptr<Backend> backend, MemoryGauge gauge)
      : backend_(std::move(backend)), gauge_(std::move(gauge)) {}

  using WeightStore::get;
  Memory get(const HostTensor& constant, const std::string& form,
             const std::function<HostTensor()>& pack) override;

 private:
  struct Entry {
    HostTensor constant;  // held so that no other tensor takes its address
    Memory memory;
  };

  Memory upload(const HostTensor& packed);

  std::shared_ptr<Backend> backend_;
  MemoryGauge gauge_;
  LruCache<std::string, Entry> entries_{{.entries = 0}};
  std::mutex streamMutex_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace saker
