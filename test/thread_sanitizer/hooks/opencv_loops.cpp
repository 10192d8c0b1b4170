// Runs cv::parallel_for_ on std::threads. The sanitizer sees those start and end, but not how
// OpenCV's own pool hands out work and waits for it.
#include <latch>
#include <opencv2/core.hpp>
#include <opencv2/core/parallel/parallel_backend.hpp>
#include <thread>
#include <utility>

namespace saker::test {
namespace {

class VisibleLoops final : public cv::parallel::ParallelForAPI {
 public:
  void parallel_for(int tasks, FN_parallel_for_body_cb_t body, void* data) override {
    const int count = std::min(tasks, threads_);
    // OpenCV takes a lock as a thread ends and as one starts, which would put the parts in order.
    std::latch done(count);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int number = 0; number < count; ++number) {
      threads.emplace_back([&, number] {
        threadNumber = number;
        body(tasks * number / count, tasks * (number + 1) / count, data);
        done.arrive_and_wait();
      });
    }
  }

  int getThreadNum() const override { return threadNumber; }
  int getNumThreads() const override { return threads_; }
  int setNumThreads(int count) override { return std::exchange(threads_, std::max(count, 1)); }
  const char* getName() const override { return "std::thread"; }

 private:
  static inline thread_local int threadNumber = 0;
  int threads_ = 4;  // on any machine
};

[[maybe_unused]] const bool kLoopsAreVisible = [] {
  cv::parallel::setParallelForBackend(std::make_shared<VisibleLoops>(), false);
  return true;
}();

}  // namespace
}  // namespace saker::test
