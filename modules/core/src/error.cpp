// Errors and the log, on OpenCV's exception and logger.
#include "core/error.hpp"

#include <array>
#include <charconv>
#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>

#include "core/letters.hpp"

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

// OpenCV's macros would add a source path, and leave debug messages out of release builds.
static void log(cv::utils::logging::LogLevel level, const std::string& message) {
  if (cv::utils::logging::getLogLevel() < level) return;
  cv::utils::logging::internal::writeLogMessage(level,
                                                ("saker: " + printable(message, "\n")).c_str());
}

void logDebug(const std::string& message) { log(cv::utils::logging::LOG_LEVEL_DEBUG, message); }

void logInfo(const std::string& message) { log(cv::utils::logging::LOG_LEVEL_INFO, message); }

void logWarning(const std::string& message) { log(cv::utils::logging::LOG_LEVEL_WARNING, message); }

}  // namespace saker
