// Sends a thread's messages to a callback.
#pragma once

#include "saker/log.hpp"

namespace saker {

using LogFunction = void (*)(LogLevel level, const std::string& message);
void logAt(LogLevel level, const std::string& message);
// Each shared library has a copy of this code. A library that is loaded sends all to the loader's.
void forwardLogTo(LogFunction loaders);

// While one lives, and no later one, its thread's messages go to the callback unless that is empty.
class LogScope {
 public:
  explicit LogScope(const LogCallback& callback);
  ~LogScope();
  LogScope(const LogScope&) = delete;
  LogScope& operator=(const LogScope&) = delete;

 private:
  const LogCallback* outer_;
};

}  // namespace saker
