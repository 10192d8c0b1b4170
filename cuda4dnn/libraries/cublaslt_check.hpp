// Lets SAKER_CHECK take cuBLASLt's calls.
#pragma once

#include <cublasLt.h>

#include "csl/check.hpp"

namespace saker::cuda {

inline void checkStatus(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) noteMemoryShortage();
  if (status != CUBLAS_STATUS_SUCCESS) failCall(call, cublasLtGetStatusString(status));
}

}  // namespace saker::cuda
