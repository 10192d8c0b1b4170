// The switches that the backend reads from the environment.
#pragma once

#include <optional>
#include <string>

namespace saker::cuda {

// Empty if it is not set.
std::string environmentVariable(const char* name);

// A variable that holds mebibytes, in bytes. Absent if it is not set.
std::optional<size_t> bytesFromEnvironment(const char* name);

}  // namespace saker::cuda
