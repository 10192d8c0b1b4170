// Messages, errors and the log. OpenCV's headers stay out, as every file includes this one.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace saker {

void appendText(std::string& out, std::string_view part);
void appendText(std::string& out, const Ints& list);  // as [1,3,?,?]
void appendText(std::string& out, DType type);
void appendText(std::string& out, double number);
template <class T>
std::enable_if_t<std::is_integral_v<T>> appendText(std::string& out, T number) {
  out += std::to_string(number);
}

// Joins strings, numbers, shapes and types.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (appendText(out, parts), ...);
  return out;
}

// Throws an exception derived from cv::Exception whose what() is the message.
[[noreturn]] void throwError(const std::string& message);

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throwError(text(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

// Runs `work`; an error that leaves it gets "`describe()`: " in front.
template <class Describe, class Work>
decltype(auto) withContext(Describe&& describe, Work&& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    fail(describe(), ": ", error.what());
  }
}

// Through OpenCV's logger, so OPENCV_LOG_LEVEL applies.
void logDebug(const std::string& message);
void logInfo(const std::string& message);
void logWarning(const std::string& message);

}  // namespace saker
