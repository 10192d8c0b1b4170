// Nothing is captured for an executable's first run in an arena, as many are never run again.
#include "replays.hpp"

#include <algorithm>

namespace saker {

Replay Replays::choose(const std::shared_ptr<const Executable>& executable,
                       const Addresses& addresses, const std::function<void()>& onNewAddresses) {
  constexpr int kMostRepeatsToCapture = 1024;
  const auto found = histories_.find(executable.get());
  if (found == histories_.end() || found->second.executable.expired() ||
      found->second.last.arenas != addresses.arenas ||
      found->second.last.workspaces != addresses.workspaces) {
    onNewAddresses();
    std::erase_if(histories_, [](const auto& each) { return each.second.executable.expired(); });
    histories_[executable.get()] = {executable, addresses};
    return {};
  }
  History& history = found->second;
  if (history.last == addresses) {
    history.repeats = std::min(history.repeats + 1, kMostRepeatsToCapture);
  } else {
    onNewAddresses();
    history.last = addresses;
    history.repeats = 0;
  }
  if (history.whole && history.ofWhole == addresses) return {history.whole.get()};
  if (history.repeats >= history.repeatsToCapture) {
    // A caller who changes tensors every few calls must not pay for a capture each time.
    if (history.whole)
      history.repeatsToCapture = std::min(4 * history.repeatsToCapture, kMostRepeatsToCapture);
    history.whole = executable->newCapturedGraphs();
    history.ofWhole = addresses;
    return {history.whole.get()};
  }
  if (!history.inner) history.inner = executable->newCapturedGraphs();
  return {history.inner.get(), true};
}

}  // namespace saker
