// The share of the processors that a container or a service is held to.
#pragma once

#include <filesystem>
#include <optional>

namespace saker::cpu {

// The least CPU quota of a process's cgroups and their ancestors, v1 or v2, in processors and
// rounded up. Absent if there is none. `process` is its folder in /proc.
std::optional<int> cgroupCpuLimit(const std::filesystem::path& process = "/proc/self");

}  // namespace saker::cpu
