#include <sys/mman.h>
#include <unistd.h>

#include <verbsim/verbs/dmabuf.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(gpu_memory)
using namespace support;

namespace {

Fixture hosts_with(GpuMemory how) {
  Profile profile = profile_named("connectx-7");
  profile.gpu_memory = {how};
  return Fixture{{.profile = profile}};
}

int refusal_of(auto make) {
  try {
    static_cast<void>(make());
    return 0;
  } catch (const Error& error) {
    return error.code();
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(each_setting_gives_its_own_answers) {
  using enum GpuMemory;
  for (const auto& [how, to_probe, to_registration] :
       {std::tuple{none, EOPNOTSUPP, EFAULT}, std::tuple{peer_memory, EOPNOTSUPP, 0},
        std::tuple{dmabuf, EBADF, EFAULT}}) {
    const Fixture hosts = hosts_with(how);
    const ProtectionDomain pd{hosts.open(Host{})};
    BOOST_TEST(refusal_of([&] { return DmabufRegion<>{pd, -1, 0, 0}; }) == to_probe);
    std::vector<std::byte> memory(3000);
    const std::span all{memory};
    {
      const GpuRange marked{all.subspan(1000, 1000)};
      BOOST_TEST(refusal_of([&] { return Region<>{pd, all.first(1001)}; }) == to_registration);
      BOOST_TEST(refusal_of([&] { return Region<>{pd, all.first(1000)}; }) == 0);
      BOOST_CHECK_THROW(GpuRange{all}, std::invalid_argument);
    }
    BOOST_TEST(refusal_of([&] { return Region<>{pd, all}; }) == 0);
  }
}

BOOST_AUTO_TEST_CASE(a_memfd_stands_in_for_a_dmabuf) {
  const Fixture hosts = hosts_with(GpuMemory::dmabuf);
  const auto [near, far] = connected_pair<Rc>(hosts);
  const int fd = memfd_create("gpu", MFD_CLOEXEC);
  BOOST_TEST(ftruncate(fd, 16384) == 0);
  BOOST_TEST(refusal_of([&, &pd = far.pd] { return DmabufRegion<>{pd, fd, 8192, 8193}; }) ==
             EINVAL);
  const DmabufRegion<Access::all> region{far.pd, fd, 4100, 9000, 0x7000'0004};

  BOOST_TEST(posts(near.qp.post(Write{filled(near.memory.slice(0, 9000)), region.remote()})));
  BOOST_TEST(completes(near.cq));
  std::vector<std::byte> in_file(9000);
  BOOST_TEST(pread(fd, in_file.data(), in_file.size(), 4100) == 9000);
  BOOST_TEST((in_file == pattern(9000)));
  close(fd);

  BOOST_TEST(posts(near.qp.post(Receive{near.memory.slice(9000, 9000)})));
  BOOST_TEST(posts(far.qp.post(Send{region.slice(0, 9000)})));
  BOOST_TEST((completes(near.cq) && completes(far.cq)));
  BOOST_TEST(holds_pattern(near.memory.slice(9000, 9000)));
}

BOOST_AUTO_TEST_SUITE_END()
