// Packs and uploads constants.
#include "weight_cache.hpp"

#include "compile/constant_folder.hpp"

namespace saker {

Memory WeightStore::get(const HostTensor& constant, const Layout& layout) {
  return get(constant, text(layout.type, layout.strides), [&] {
    if (layout.isDense()) return constant.converted(layout.type);
    HostTensor packed(layout.type, {layout.count()});
    copyElements(constant.data(), constant.layout(), packed.data(), layout);
    return packed;
  });
}

Memory WeightCache::get(const HostTensor& constant, const std::string& form,
                        const std::function<HostTensor()>& pack) {
  const std::shared_ptr<Entry> entry = entryFor(constant, form);
  const std::lock_guard lock(entry->making);
  if (!entry->memory) {
    const HostTensor packed = pack();
    entry->memory = gauge_.counted(backend_ ? upload(packed) : packed.storage(), packed.bytes());
  }
  return {entry, entry->memory.get()};
}

std::shared_ptr<WeightCache::Entry> WeightCache::entryFor(const HostTensor& constant,
                                                          const std::string& form) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() > sweepAt_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweepAt_ = 2 * entries_.size() + 1024;
  }
  std::weak_ptr<Entry>& known = entries_[identityOf(constant) + form];
  std::shared_ptr<Entry> entry = known.lock();
  if (!entry) {
    known = entry = std::make_shared<Entry>();
    entry->constant = constant;
  }
  return entry;
}

Memory WeightCache::upload(const HostTensor& packed) {
  Memory memory = backend_->allocate(std::max<size_t>(packed.bytes(), 1));
  const std::lock_guard lock(streamMutex_);
  if (!stream_) stream_ = backend_->newStream();
  stream_->copy(memory.get(), packed.data(), packed.bytes());
  stream_->wait();
  return memory;
}

}  // namespace saker
