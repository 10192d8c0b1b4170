// Finds a process's cgroups in the mounted hierarchies, and reads their quotas.
#include "cgroup.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace saker::cpu {
namespace {

namespace fs = std::filesystem;

bool listsCpu(const std::string& commaSeparated) {
  return ("," + commaSeparated + ",").find(",cpu,") != std::string::npos;
}

// Each line is ID:CONTROLLERS:PATH, and that of v2 names no controllers.
std::optional<fs::path> cgroupOf(const fs::path& process, bool isV2) {
  std::ifstream file(process / "cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (isV2 ? controllers.empty() : listsCpu(controllers)) return path;
  }
  return {};
}

// No quota is written "max" in v2, and -1 in v1.
double quotaIn(const fs::path& folder, bool isV2) {
  double quota = 0;
  double period = 0;
  if (isV2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

// A container's mount may show only the part of the hierarchy that is below `root`.
double leastQuotaOnPath(fs::path folder, const fs::path& root, const fs::path& group, bool isV2) {
  const fs::path below = group.lexically_relative(root);
  if (below.empty() || *below.begin() == "..") return HUGE_VAL;
  double least = quotaIn(folder, isV2);
  for (const fs::path& part : below) least = std::min(least, quotaIn(folder /= part, isV2));
  return least;
}

}  // namespace

std::optional<int> cgroupCpuLimit(const fs::path& process) {
  constexpr size_t kRoot = 3;
  constexpr size_t kMountPoint = 4;
  constexpr size_t kLeastFields = 10;
  double least = HUGE_VAL;
  std::ifstream mounts(process / "mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    std::vector<std::string> fields;
    for (std::string word; words >> word;) fields.push_back(word);
    if (fields.size() < kLeastFields) continue;
    // A line ends with the file system's type, source and options.
    const std::string& type = fields[fields.size() - 3];
    const bool isV2 = type == "cgroup2";
    if (!isV2 && (type != "cgroup" || !listsCpu(fields.back()))) continue;
    if (const std::optional<fs::path> group = cgroupOf(process, isV2)) {
      least = std::min(least, leastQuotaOnPath(fields[kMountPoint], fields[kRoot], *group, isV2));
    }
  }
  return least < INT_MAX ? std::optional(static_cast<int>(std::ceil(least))) : std::nullopt;
}

}  // namespace saker::cpu
