// Loops over OpenMP's threads.
#include "parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <exception>
#include <opencv2/core/utility.hpp>

namespace saker::cpu {
namespace {

// Less work than this is done sooner than a thread wakes.
constexpr double kCostPerThread = 16384;

}  // namespace

int threadCount() { return std::clamp(cv::getNumThreads(), 1, omp_get_max_threads()); }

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

}  // namespace saker::cpu
