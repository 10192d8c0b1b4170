// Loops over OpenMP's threads.
#include "parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cfenv>
#include <exception>

namespace saker::cpu {
namespace {

// Less work than this is done sooner than a thread wakes.
constexpr double kCostPerThread = 16384;

// A child of fork has none of its parent's other threads, and libgomp would wait for them for ever.
// So the thread that forks ends its team first, and each process starts one when it needs it. The
// program itself may have started that team, so this cannot wait for Saker's first loop.
[[gnu::constructor]] void endTeamBeforeForks() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

bool takeInvalidFlag() {
  const bool isRaised = std::fetestexcept(FE_INVALID) != 0;
  if (isRaised) std::feclearexcept(FE_INVALID);
  return isRaised;
}

}  // namespace

void parallelFor(int64_t count, int64_t costPerItem,
                 const std::function<void(int64_t, int64_t)>& body) {
  if (count <= 0) return;
  const auto items = static_cast<double>(count);
  const double useful = std::min(items, items * static_cast<double>(costPerItem) / kCostPerThread);
  const int threads = useful < 2 || omp_in_parallel() != 0 ? 1 : threadCount();
  if (threads == 1) return body(0, count);

  const auto parts = static_cast<int>(std::min<double>(threads, useful));
  std::exception_ptr error;
  // The team keeps its size, as OpenMP ends the threads that a smaller one leaves out.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int part = 0; part < parts; ++part) {
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
#pragma omp critical(saker_parallel_error)
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
}

bool raisesInvalid(int threads, const std::function<void()>& work) {
  std::fexcept_t callersFlag{};
  std::fegetexceptflag(&callersFlag, FE_INVALID);
  const bool callerHadIt = takeInvalidFlag();
  work();
  int raised = takeInvalidFlag() ? 1 : 0;
  if (threads > 1 && omp_in_parallel() == 0) {
#pragma omp parallel num_threads(threads) reduction(| : raised)
    raised |= takeInvalidFlag() ? 1 : 0;
  }
  if (callerHadIt) std::fesetexceptflag(&callersFlag, FE_INVALID);
  return raised != 0;
}

}  // namespace saker::cpu
