// Counts calls, each with the fork depth at which it began.
#include "inference/calls_under_way.hpp"

#include "core/error.hpp"
#include "runtime/forks.hpp"

namespace saker {

void CallsUnderWay::begin() {
  constexpr int kHalf = 32;
  const uint64_t depth = forkDepth();
  uint64_t state = state_;
  uint32_t count = 0;
  do {
    count = static_cast<uint32_t>(state);
    require(count == 0 || state >> kHalf == depth,
            "this process was forked while another thread was using the network or one that shares "
            "it: read the model again, or fork while no run is under way");
  } while (!state_.compare_exchange_weak(state, depth << kHalf | (count + 1)));
}

}  // namespace saker
