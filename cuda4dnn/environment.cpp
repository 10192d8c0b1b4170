// The switches that the backend reads from the environment.
#include "environment.hpp"

#include <charconv>
#include <cstdlib>

#include "core/error.hpp"

namespace saker::cuda {

std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<size_t> bytesFromEnvironment(const char* name) {
  const std::string given = environmentVariable(name);
  if (given.empty()) return std::nullopt;
  const char* end = given.data() + given.size();
  uint32_t mebibytes = 0;
  const auto [stop, error] = std::from_chars(given.data(), end, mebibytes);
  require(error == std::errc() && stop == end, "expected a whole number in ", name, ", found '",
          given, "'");
  return size_t{mebibytes} << 20;
}

}  // namespace saker::cuda
