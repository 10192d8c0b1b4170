// Serves the requests that Triton's scheduler has put together, so that one that fails takes no
// other with it.
#pragma once

#include <opencv2/core.hpp>
#include <span>

#include "request.hpp"

namespace saker::triton {

// A request that has been read.
struct Job {
  Request* request = nullptr;
  int64_t rows = 1;  // its share of the batch axis
  std::vector<Input> inputs;
  std::vector<cv::Mat> images;
};

// What an instance of a model computes with.
class Runner {
 public:
  virtual ~Runner() = default;

  // Throws if the request cannot be served. Threads may call it at once.
  virtual Job admit(Request& request) const = 0;
  // Whether that takes long enough to be spread over threads.
  virtual bool admitsSlowly() const = 0;
  virtual bool fitTogether(const Job& first, const Job& second) const = 0;
  // Gives each request its outputs or fails it, and notes when the computing starts and ends. If it
  // throws before that end, it has touched no request but a lone one.
  virtual void run(std::span<Job> jobs, Times& times) = 0;
};

// Replies to every request, and releases it.
void serve(Runner& runner, TRITONBACKEND_ModelInstance* instance,
           std::span<TRITONBACKEND_Request* const> handles);

}  // namespace saker::triton
