#include <verbsim/verbs.hpp>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <verbsim/core/detail/forwarding_backend.hpp>
#include <verbsim/diagnose.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(wrapper)
using namespace support;

BOOST_FIXTURE_TEST_CASE(a_qp_keeps_what_it_depends_on_alive, TwoHosts) {
  std::optional<Side<Rc>> side{std::in_place, *this, host(0)};
  QueuePair<Rc> qp = std::move(side->qp);
  const CompletionQueue cq = std::move(side->cq);
  side.reset();
  qp.connect(qp.address());
  BOOST_TEST(posts(qp.post(Write{})));
  BOOST_TEST(completes(cq));
}

BOOST_FIXTURE_TEST_CASE(slices_stay_inside_their_region, TwoHosts) {
  const Side<Rc> a{*this, host(0), {.memory = 4096}};
  BOOST_TEST(a.memory.slice(4096, 0).size() == 0U);
  BOOST_CHECK_THROW(static_cast<void>(a.memory.slice(4000, 97)), std::out_of_range);
  BOOST_CHECK_THROW(static_cast<void>(a.memory.slice(0, 8).slice(1, SIZE_MAX)), std::out_of_range);
  BOOST_CHECK_THROW(static_cast<void>(a.memory.remote().slice(4097, 0)), std::out_of_range);
}

BOOST_FIXTURE_TEST_CASE(a_read_only_region_can_be_sent_from, TwoHosts) {
  auto [a, b] = connected_pair<Rc>(*this);
  const std::vector<std::byte> constant = pattern(100);
  const Region<Access::none> region{a.pd, constant};
  BOOST_TEST(posts(a.qp.post(Write{region.slice(), b.memory.remote()})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 100)));
}

BOOST_FIXTURE_TEST_CASE(a_failed_completion_has_no_success_fields, TwoHosts) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Receive{.id = 5})));
  a.qp.modify(ToError{});
  const Completion flushed = must(a.cq.wait(patience));
  BOOST_TEST(flushed.id() == 5U);
  BOOST_TEST(flushed.qp_number() == a.qp.number());
  BOOST_TEST(!flushed.success());
}

BOOST_AUTO_TEST_CASE(a_missing_device_is_named) {
  const Error error = error_from([] { Device({.name = "nonesuch0"}); });
  BOOST_TEST(error.code() == ENODEV);
  BOOST_TEST(mentions(error.what(), "nonesuch0"));
}

BOOST_AUTO_TEST_CASE(ports_are_addressed_as_their_link_layer_needs) {
  BOOST_TEST(!Simulated{}.open(Host{1}).port().uses_gid);
  const Port roce = Simulated{"rxe"}.open(Host{1}).port();
  BOOST_TEST(roce.uses_gid);
  BOOST_TEST(roce.gid_index == 1);
  BOOST_TEST(error_from([] { static_cast<void>(Testbed{{.gid_index = 3}}.open(Host{})); }).code() ==
             ENODATA);
  BOOST_TEST(error_from([] { static_cast<void>(Testbed{{.port = 2}}.open(Host{})); }).code() ==
             EINVAL);
}

BOOST_AUTO_TEST_CASE(an_overridden_gid_carries_traffic) {
  for (const char* profile : {"rxe", "connectx-5"}) {
    const Fixture fabric{{.profile = profile_named(profile), .gid_index = 0}};
    auto [a, b] = connected_pair<Rc>(fabric);
    BOOST_TEST((a.device.port().uses_gid && a.device.port().gid_index == 0));
    BOOST_TEST(posts(a.qp.post(Write{})));
    BOOST_TEST(completes(a.cq));
  }
}

/// Two ports, the first of them down, and the GID table of a ConnectX on Ethernet.
class DualPortRoce : public detail::ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  int query_device(ibv_context* context, ibv_device_attr* attr) override {
    const int code = inner().query_device(context, attr);
    attr->phys_port_cnt = 2;
    return code;
  }
  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    const int code = inner().query_port(context, 1, attr);
    if (port == 1) attr->state = IBV_PORT_DOWN;
    return code;
  }
  int query_gid(ibv_context* context, std::uint8_t /*port*/, std::uint32_t index,
                ibv_gid_entry* entry) override {
    const int code = inner().query_gid(context, 1, index / 2, entry);
    entry->gid_index = index;
    entry->gid_type = index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    return code;
  }
};

BOOST_AUTO_TEST_CASE(discovery_prefers_an_active_port_and_a_routable_roce_v2_gid) {
  const Fabric fabric{{.hosts = {profile_named("rxe")}}};
  const Device device{std::make_shared<DualPortRoce>(fabric.process(Host{}))};
  BOOST_TEST(device.port().number == 2);
  BOOST_TEST(device.port().gid_index == 3);
}

static auto on_a_real_device() {
  return boost::unit_test::precondition{[](boost::unit_test::test_unit_id) {
    boost::test_tools::assertion_result real{options_from_environment().device != "sim"};
    real.message() << "it needs the kernel's own accounting";
    return real;
  }};
}

BOOST_AUTO_TEST_CASE(the_kernels_own_memlock_limit_is_diagnosed, *on_a_real_device()) {
  const pid_t child = fork();
  if (child == 0) {
    const ProtectionDomain pd{Device{{.name = options_from_environment().device}}};
    const rlimit limit{64 * KiB, 64 * KiB};
    // Root is exempt, through CAP_IPC_LOCK.
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (getuid() == 0 && setuid(65534) != 0)) _exit(2);
    const Region<> first{pd, 16 * KiB};
    const Error error = error_from([&] { Region<>(pd, MiB); });
    _exit(kind_of(error) == Kind::memlock && mentions(error.what(), "is 64 KiB (16 KiB in use)")
              ? 0
              : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
}

BOOST_AUTO_TEST_SUITE_END()
