// Turns the CUDA runtime's statuses into errors that name the call.
#include "csl/check.hpp"

#include "core/error.hpp"

namespace saker::cuda {
namespace {

thread_local int64_t shortageCount = 0;
thread_local int64_t otherPassingCount = 0;

}  // namespace

int64_t memoryShortages() { return shortageCount; }

void noteMemoryShortage(int64_t times) { shortageCount += times; }

int64_t passingFailures() { return shortageCount + otherPassingCount; }

void notePassingFailure() { ++otherPassingCount; }

void failCall(std::string_view call, std::string_view reason) {
  fail(call.substr(0, call.find('(')), " failed: ", reason);
}

void checkStatus(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) noteMemoryShortage();
  if (status == cudaErrorStreamCaptureInvalidated || status == cudaErrorStreamCaptureImplicit ||
      status == cudaErrorDevicesUnavailable) {
    notePassingFailure();
  }
  // The runtime remembers the error, and would report it again to whoever asks next.
  static_cast<void>(cudaGetLastError());
  failCall(call, text(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")"));
}

}  // namespace saker::cuda
