// Turns the CUDA runtime's statuses into errors that name the call.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string_view>

namespace saker::cuda {

// `call` is the source text of a call, or just a name. Arguments are left out of the message.
[[noreturn]] void failCall(std::string_view call, std::string_view reason);

void checkStatus(cudaError_t status, std::string_view call);

// How many calls for this thread have failed for want of the GPU's memory. Errors are caught and
// reworded on their way up, so it is a change in this count that tells such a failure from others.
int64_t memoryShortages();
void noteMemoryShortage(int64_t times = 1);
// The same for every failure that says nothing about the work that failed: those, and a capture
// that another thread has spoilt.
int64_t passingFailures();
void notePassingFailure();

}  // namespace saker::cuda

// For the runtime's calls and the kernels' launchers. Other libraries overload checkStatus.
#define SAKER_CHECK(...) checkStatus((__VA_ARGS__), #__VA_ARGS__)
