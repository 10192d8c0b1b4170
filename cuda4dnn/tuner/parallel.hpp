// Runs host work, such as compiling and planning, on all cores.
#pragma once

#include <cstddef>
#include <functional>

namespace saker::cuda {

class Context;

// Calls `work` with each number below `count`, on threads that have `device` current. If calls
// throw, the first one's exception is passed on once all have ended. Their shortages of memory
// count as the calling thread's.
void forEachInParallel(const Context& context, size_t count,
                       const std::function<void(size_t)>& work);

}  // namespace saker::cuda
