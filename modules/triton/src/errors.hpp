// Between exceptions and Triton's errors, and Triton's log.
#pragma once

#include <memory>
#include <saker/log.hpp>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "triton_api.hpp"

namespace saker::triton {

using Shape = std::vector<int64_t>;

// As [1,3,-1,-1], which is how Triton's own messages have it.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

// The code becomes a reply's status. Other exceptions count as ErrorCode::Internal.
struct Error : std::runtime_error {
  Error(ErrorCode givenCode, const std::string& message)
      : std::runtime_error(message), code(givenCode) {}
  ErrorCode code;
};

// For the fault of a request, or of a model's configuration.
template <class... Parts>
void expect(bool condition, const Parts&... parts) {
  if (!condition) throw Error(ErrorCode::InvalidArgument, text(parts...));
}

// Runs `work`, whatever fails in which is such a fault.
template <class Work>
auto blaming(const std::string& culprit, const Work& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    throw Error(ErrorCode::InvalidArgument, text(culprit, ": ", error.what()));
  }
}

struct DeleteError {
  void operator()(Status error) const { TRITONSERVER_ErrorDelete(error); }
};
using OwnedError = std::unique_ptr<TRITONSERVER_Error, DeleteError>;

OwnedError errorFor(const std::exception& exception);
// Throws the error that a call of Triton has returned.
void check(Status status);
// Logs it, where there is nobody left to tell.
void warnOf(Status status);

void logToServer(LogLevel level, const std::string& message);

}  // namespace saker::triton
