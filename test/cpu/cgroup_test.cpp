// CPU quotas, read from copies of the files that Linux shows.
#include "cgroup.hpp"

#include <gtest/gtest.h>

#include "support/files.hpp"

namespace saker::cpu {
namespace {

class Cgroup : public testing::Test {
 protected:
  void write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories(std::filesystem::path(folder_.path(name)).parent_path());
    folder_.write(name, test::bytesOf(contents));
  }
  void mount(const std::string& root, const std::string& typeAndOptions) const {
    write("mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 " + root + " " +
                           folder_.path("fs") + " rw,nosuid shared:4 - " + typeAndOptions + "\n");
  }
  std::optional<int> limit() const { return cgroupCpuLimit(folder_.path()); }

  test::TemporaryFolder folder_;
};

TEST_F(Cgroup, V2GivesTheLeastQuotaOfTheAncestorsRoundedUp) {
  EXPECT_EQ(limit(), std::nullopt);
  mount("/", "cgroup2 cgroup2 rw,nsdelegate");
  write("cgroup", "0::/slice/service\n");
  write("fs/slice/service/cpu.max", "max 100000\n");
  EXPECT_EQ(limit(), std::nullopt);
  write("fs/slice/service/cpu.max", "400000 50000\n");
  EXPECT_EQ(limit(), 8);
  write("fs/slice/cpu.max", "250000 100000\n");
  EXPECT_EQ(limit(), 3);
  write("cgroup", "0::/\n");  // as in a container with a namespace of its own
  write("fs/cpu.max", "20000 100000\n");
  EXPECT_EQ(limit(), 1);
}

TEST_F(Cgroup, V1IsFoundBelowTheRootOfItsMount) {
  mount("/docker/abc", "cgroup cgroup rw,cpu,cpuacct");
  write("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  write("fs/cpu.cfs_period_us", "100000\n");
  write("fs/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(limit(), std::nullopt);
  write("fs/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(limit(), 2);
  mount("/docker/abc", "cgroup cgroup rw,cpuset");
  EXPECT_EQ(limit(), std::nullopt);
}

}  // namespace
}  // namespace saker::cpu
