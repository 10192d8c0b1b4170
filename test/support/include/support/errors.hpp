// What a call throws, as text for a matcher.
#pragma once

#include <exception>
#include <functional>
#include <string>

namespace saker::test {

inline constexpr const char* kNothingThrown = "(nothing was thrown)";

// Exceptions of other types pass through.
template <class Exception = std::exception>
std::string errorOf(const std::function<void()>& work) {
  try {
    work();
  } catch (const Exception& error) {
    return error.what();
  }
  return kNothingThrown;
}

}  // namespace saker::test
