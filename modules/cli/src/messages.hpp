// The text of the program's messages and errors.
#pragma once

#include <cstdio>
#include <saker/diagnostics.hpp>
#include <stdexcept>

namespace saker::cli {

using Shape = std::vector<int64_t>;
using Names = std::vector<std::string>;

// Shapes read as [1,3,?,?].
template <class Part>
std::string textOf(const Part& part) {
  if constexpr (std::is_same_v<Part, Shape>) {
    std::string sizes;
    for (const int64_t size : part) {
      sizes += (sizes.empty() ? "" : ",") + (size < 0 ? "?" : std::to_string(size));
    }
    return "[" + sizes + "]";
  } else if constexpr (std::is_enum_v<Part>) {
    return toString(part);
  } else if constexpr (std::is_integral_v<Part>) {
    return std::to_string(part);
  } else {
    return std::string(part);
  }
}

template <class... Parts>
std::string text(const Parts&... parts) {
  return (textOf(parts) + ...);
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(toPrintable(text(parts...)));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

// To standard error.
template <class... Parts>
void tell(const Parts&... parts) {
  std::fprintf(stderr, "saker: %s\n", toPrintable(text(parts...)).c_str());
}

}  // namespace saker::cli
