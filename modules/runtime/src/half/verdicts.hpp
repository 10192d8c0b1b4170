// What frames have shown about half, for the contexts of one engine.
#pragma once

#include <mutex>

#include "runtime/engine_impl.hpp"

namespace saker {

struct HalfVerdict {
  std::shared_ptr<const WideLayers> usual;  // null for none
  // The same and more, for flat frames. Null where they need no more, or before the first.
  std::shared_ptr<const WideLayers> flat;
  bool probed = false;       // with black frames
  bool flatIsRisky = false;  // by that probe, or by a flat frame's audit
  bool auditedUsual = false;
  bool auditedFlat = false;
};

// By the names of the outputs, which decide what is computed.
class HalfVerdicts {
 public:
  using Names = std::vector<std::string>;

  HalfVerdict get(const Names& outputs) const {
    const std::lock_guard lock(mutex_);
    const auto found = verdicts_.find(outputs);
    return found != verdicts_.end() ? found->second : HalfVerdict();
  }

  HalfVerdict change(const Names& outputs, const std::function<void(HalfVerdict&)>& edit) {
    const std::lock_guard lock(mutex_);
    HalfVerdict& verdict = verdicts_[outputs];
    edit(verdict);
    return verdict;
  }

 private:
  mutable std::mutex mutex_;
  std::map<Names, HalfVerdict> verdicts_;
};

}  // namespace saker
