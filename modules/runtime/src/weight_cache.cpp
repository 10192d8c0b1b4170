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
  const std::shared_ptr<Entry> entry = entries_.get(identityOf(constant) + form, [&] {
    const HostTensor packed = pack();
    Memory memory = gauge_.counted(backend_ ? upload(packed) : packed.storage(), packed.bytes());
    return std::make_shared<Entry>(Entry{constant, std::move(memory)});
  });
  return {entry, entry->memory.get()};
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
