// Runs host work on all cores.
#include "tuner/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "context.hpp"
#include "csl/check.hpp"
#include "runtime/exit_gate.hpp"

namespace saker::cuda {

void forEachInParallel(const Context& context, size_t count,
                       const std::function<void(size_t)>& work) {
  // Each thread may take a cuDNN handle, and the libraries' locks leave little to gain beyond this.
  constexpr size_t kMostThreads = 16;
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  ExitGate* const gate = context.exitGate();
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        if (gate != nullptr) gate->requireOpen();
        const DeviceGuard guard(context.device());
        work(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  std::atomic<int64_t> shortagesOfOthers = 0;
  const auto help = [&] {
    if (gate != nullptr) {
      gate->passIfOpen(drain);
    } else {
      drain();
    }
    shortagesOfOthers += memoryShortages();
  };
  {
    static const size_t cores = std::thread::hardware_concurrency();
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min({count, cores, kMostThreads})) helpers.emplace_back(help);
    drain();
  }
  noteMemoryShortage(shortagesOfOthers);
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace saker::cuda
