// Loops over OpenMP's threads, the pool that oneDNN uses too.
#pragma once

#include <cstdint>
#include <functional>

#include "thread_count.hpp"

namespace saker::cpu {

// Calls `body(begin, end)` on ranges that cover [0, count), side by side if the work repays it.
// `costPerItem` is roughly how many elements one item touches. An exception from the body is thrown
// again here.
void parallelFor(int64_t count, int64_t costPerItem,
                 const std::function<void(int64_t, int64_t)>& body);

// Whether `work`, which runs on the caller's team of `threads`, raised the processor's flag for an
// invalid operation on any of them. It may also be true of earlier work on the team.
bool raisesInvalid(int threads, const std::function<void()>& work);

}  // namespace saker::cpu
