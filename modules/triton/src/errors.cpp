#include "errors.hpp"

namespace saker::triton {

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (size_t axis = 0; axis < shape.size(); ++axis) out << (axis > 0 ? "," : "") << shape[axis];
  return out << ']';
}

OwnedError errorFor(const std::exception& exception) {
  const auto* coded = dynamic_cast<const Error*>(&exception);
  return OwnedError(TRITONSERVER_ErrorNew(coded != nullptr ? coded->code : ErrorCode::Internal,
                                          exception.what()));
}

void check(Status status) {
  const OwnedError error(status);
  if (error) throw Error(TRITONSERVER_ErrorCode(status), TRITONSERVER_ErrorMessage(status));
}

void warnOf(Status status) {
  const OwnedError error(status);
  if (error) logToServer(LogLevel::Warning, TRITONSERVER_ErrorMessage(status));
}

void logToServer(LogLevel level, const std::string& message) {
  const Severity severity = level == LogLevel::Warning ? Severity::Warning
                            : level == LogLevel::Info  ? Severity::Info
                                                       : Severity::Verbose;
  const OwnedError ignored(TRITONSERVER_LogMessage(severity, "saker", 0, message.c_str()));
}

}  // namespace saker::triton
