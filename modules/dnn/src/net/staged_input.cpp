// Finds an input a block that no forward reads.
#include "net/staged_input.hpp"

#include <algorithm>

namespace saker {

const Memory& StagedInput::take(size_t bytes, size_t bytesToReserve,
                                const std::function<Memory(size_t)>& allocate) {
  const auto suits = [&](const auto& block) {
    return block->readers == 0 && block->bytes >= bytes;
  };
  if (current_ && suits(current_)) return current_->memory;
  std::erase_if(blocks_, [&](const auto& block) { return block->bytes < bytes; });
  auto found = std::ranges::find_if(blocks_, suits);
  if (found == blocks_.end()) {
    auto block = std::make_shared<Block>();
    block->bytes = std::max(bytes, bytesToReserve);
    block->memory = allocate(block->bytes);
    found = blocks_.insert(blocks_.end(), std::move(block));
  }
  current_ = *found;
  return current_->memory;
}

std::shared_ptr<void> StagedInput::lend() const {
  ++current_->readers;
  return {current_.get(), [block = current_](void*) { --block->readers; }};
}

}  // namespace saker
