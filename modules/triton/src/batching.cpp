#include "batching.hpp"

#include <algorithm>

namespace saker::triton {
namespace {

std::vector<Job> admitted(const Runner& runner, std::span<Request> requests) {
  std::vector<Job> jobs(requests.size());
  const auto admit = [&](const cv::Range& range) {
    for (int i = range.start; i < range.end; ++i) {
      try {
        jobs[i] = runner.admit(requests[i]);
      } catch (const std::exception& error) {
        requests[i].fail(error);
      }
    }
  };
  const cv::Range all(0, static_cast<int>(requests.size()));
  if (runner.admitsSlowly()) {
    cv::parallel_for_(all, admit);
  } else {
    admit(all);
  }
  std::erase_if(jobs, [](const Job& job) { return job.request == nullptr; });
  return jobs;
}

// Returns false, with nothing done, if several jobs have failed together: any may be the cause.
bool execute(Runner& runner, TRITONBACKEND_ModelInstance* instance, std::span<Job> jobs,
             uint64_t start) {
  Times times{.start = start};
  try {
    runner.run(jobs, times);
    times.end = Times::now();
    int64_t rows = 0;
    for (const Job& job : jobs) rows += job.rows;
    warnOf(TRITONBACKEND_ModelInstanceReportBatchStatistics(
        instance, rows, times.start, times.computeStart, times.computeEnd, times.end));
  } catch (const std::exception& error) {
    if (jobs.size() > 1 && times.computeEnd == 0) return false;
    for (const Job& job : jobs) job.request->fail(error);
  }
  for (const Job& job : jobs) job.request->finish(instance, times);
  return true;
}

void serveInGroups(Runner& runner, TRITONBACKEND_ModelInstance* instance,
                   std::span<Request> requests) {
  uint64_t start = Times::now();
  std::vector<Job> jobs = admitted(runner, requests);
  for (Request& request : requests) {
    if (request.hasFailed()) request.finish(instance, {});
  }
  for (auto first = jobs.begin(); first != jobs.end(); start = Times::now()) {
    const auto fits = [&](const Job& job) { return runner.fitTogether(*first, job); };
    const std::span group(first, std::stable_partition(first + 1, jobs.end(), fits));
    if (!execute(runner, instance, group, start)) {
      for (Job& job : group) execute(runner, instance, {&job, 1}, Times::now());
    }
    first += std::ssize(group);
  }
}

}  // namespace

void serve(Runner& runner, TRITONBACKEND_ModelInstance* instance,
           std::span<TRITONBACKEND_Request* const> handles) {
  std::vector<Request> requests(handles.begin(), handles.end());
  // An error that left now would have Triton release the requests a second time.
  try {
    serveInGroups(runner, instance, requests);
  } catch (const std::exception& error) {
    for (Request& request : requests) {
      if (request.isFinished()) continue;
      request.fail(error);
      request.finish(instance, {});
    }
  }
}

}  // namespace saker::triton
