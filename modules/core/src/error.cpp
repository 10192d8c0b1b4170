// Errors and the log, on OpenCV's exception and logger.
#include "core/error.hpp"

#include <array>
#include <atomic>
#include <charconv>
#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <utility>

#include "core/default_log.hpp"
#include "core/letters.hpp"
#include "core/log_scope.hpp"

namespace saker {

void appendText(std::string& out, std::string_view part) { out += part; }

void appendText(std::string& out, const Ints& list) {
  out += '[';
  for (size_t i = 0; i < list.size(); ++i) {
    if (i > 0) out += ',';
    out += list[i] == kUnknown ? "?" : std::to_string(list[i]);
  }
  out += ']';
}

void appendText(std::string& out, DType type) { out += nameOf(type); }

// The shortest text that reads back as the same number, whatever the locale.
void appendText(std::string& out, double number) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void throwError(const std::string& message) {
  cv::Exception error(cv::Error::StsError, printable(message, "\n"), "", "", 0);
  error.msg = error.err;  // in place of a text about OpenCV's version and source files
  throw error;
}

static thread_local const LogCallback* currentLog = nullptr;
static std::atomic<LogFunction> loadersLog = nullptr;

// Never freed, as other threads may be in the middle of one, and may log while the process exits.
struct DefaultLog {
  LogCallback callback;
  const DefaultLog* earlier;
};
static std::atomic<const DefaultLog*> defaultLog = nullptr;

void setDefaultLog(LogCallback callback) {
  defaultLog = new DefaultLog{std::move(callback), defaultLog};
}

void forwardLogTo(LogFunction loaders) { loadersLog = loaders; }

LogScope::LogScope(const LogCallback& callback)
    : outer_(std::exchange(currentLog, callback ? &callback : nullptr)) {}

LogScope::~LogScope() { currentLog = outer_; }

// OpenCV's macros would add a source path, and leave debug messages out of release builds.
void logAt(LogLevel level, const std::string& message) {
  namespace logging = cv::utils::logging;
  if (const LogFunction forward = loadersLog) return forward(level, message);
  if (currentLog != nullptr) return (*currentLog)(level, printable(message, "\n"));
  if (const DefaultLog* log = defaultLog; log != nullptr && log->callback) {
    return log->callback(level, printable(message, "\n"));
  }
  constexpr std::array kOpenCvLevels{logging::LOG_LEVEL_DEBUG, logging::LOG_LEVEL_INFO,
                                     logging::LOG_LEVEL_WARNING};
  const logging::LogLevel inOpenCv = kOpenCvLevels[static_cast<size_t>(level)];
  if (logging::getLogLevel() < inOpenCv) return;
  logging::internal::writeLogMessage(inOpenCv, ("saker: " + printable(message, "\n")).c_str());
}

void logDebug(const std::string& message) { logAt(LogLevel::Debug, message); }

void logInfo(const std::string& message) { logAt(LogLevel::Info, message); }

void logWarning(const std::string& message) { logAt(LogLevel::Warning, message); }

}  // namespace saker
