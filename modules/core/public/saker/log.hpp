// Where Saker's messages go.
#pragma once

#include <functional>
#include <string>

namespace saker {

enum class LogLevel { Debug, Info, Warning };

/// Gets the messages of every level. Threads may call it at once, and it must not throw.
using LogCallback = std::function<void(LogLevel level, const std::string& message)>;

}  // namespace saker
