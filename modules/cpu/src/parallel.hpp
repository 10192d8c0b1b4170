// Loops over OpenMP's threads, the pool that oneDNN uses too.
#pragma once

#include <cstdint>
#include <functional>

namespace saker::cpu {

// What cv::getNumThreads() and OpenMP's own limit both allow.
int threadCount();

// Calls `body(begin, end)` on ranges that cover [0, count), side by side if the work repays it.
// `costPerItem` is roughly how many elements one item touches. An exception from the body is thrown
// again here.
void parallelFor(int64_t count, int64_t costPerItem,
                 const std::function<void(int64_t, int64_t)>& body);

}  // namespace saker::cpu
