#include "explore/cpu_quota.hpp"

#include <unistd.h>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(cgroups)
namespace fs = std::filesystem;

/// A copy of the files in /proc/self and /sys/fs/cgroup that tell a quota.
struct Machine {
  fs::path root = fs::temp_directory_path() / fmt::format("verbsim-cgroups-{}", getpid());

  ~Machine() {
    std::error_code ignored;
    fs::remove_all(root, ignored);
  }

  void write(const fs::path& name, const std::string& text) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream{root / name} << text << '\n';
  }
  void mount(const char* top, const char* type_and_options) const {
    write("mountinfo", fmt::format("30 25 0:26 {} {}/mounted rw shared:4 - {}", top, root.string(),
                                   type_and_options));
  }
  [[nodiscard]] double quota() const { return verbsim::exploring::cpu_quota(root); }
};

BOOST_FIXTURE_TEST_CASE(the_lowest_quota_above_a_process_counts, Machine) {
  mount("/", "cgroup2 cgroup2 rw");
  write("cgroup", "0::/pod/job");
  write("mounted/pod/job/cpu.max", "max 100000");
  BOOST_TEST(quota() == verbsim::exploring::no_quota);
  write("mounted/pod/cpu.max", "150000 100000");
  write("mounted/other/cpu.max", "10000 100000");
  BOOST_TEST(quota() == 1.5);
}

BOOST_FIXTURE_TEST_CASE(version_1_may_be_mounted_from_the_containers_own_cgroup, Machine) {
  mount("/docker/a1", "cgroup cgroup rw,cpu,cpuacct");
  write("cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a1");
  write("mounted/cpu.cfs_period_us", "100000");
  write("mounted/cpu.cfs_quota_us", "-1");
  BOOST_TEST(quota() == verbsim::exploring::no_quota);
  write("mounted/cpu.cfs_quota_us", "50000");
  BOOST_TEST(quota() == 0.5);
}

BOOST_AUTO_TEST_SUITE_END()
