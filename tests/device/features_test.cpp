#include <sys/mman.h>

#include <cstdio>

#include "support.hpp"

// What Soft-RoCE lacks, or cannot show over loopback.
BOOST_AUTO_TEST_SUITE(features)
using namespace support;

BOOST_FIXTURE_TEST_CASE(xrc_delivers_to_the_srq_of_another_process, Simulated) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::tmpfile(), std::fclose};
  const Side<Rc> near{*this, host(0)};
  const Side<Rc> first{*this, host(1)};
  const Side<Rc> second{*this, host(1)};
  const XrcDomain domain{second.device, fileno(file.get())};
  const SharedReceiveQueue srq{second.pd, domain, second.cq, 4};
  const SharedReceiveQueue outsider{second.pd, XrcDomain{second.device}, second.cq, 4};
  QueuePair<XrcSend> sender{near.pd, near.cq};
  std::optional<QueuePair<XrcReceive>> creator{XrcDomain{first.device, fileno(file.get())}};
  sender.connect(creator->address());
  creator->connect(sender.address());
  const QueuePair<XrcReceive> target{domain, creator->number()};
  creator.reset();

  BOOST_TEST(posts(srq.post(Receive{second.memory.slice(0, 9000), 5})));
  BOOST_TEST(posts(sender.post(
      ViaSrq{srq.number(), Send{filled(near.memory.slice(0, 9000))}},
      ViaSrq{srq.number(), Read{second.memory.remote(), near.memory.slice(9000, 9000)}})));
  BOOST_TEST(must(second.cq.wait(patience)).qp_number() == target.number());
  BOOST_TEST((completes(near.cq) && completes(near.cq)));
  BOOST_TEST(holds_pattern(near.memory.slice(9000, 9000)));

  BOOST_TEST(posts(sender.post(ViaSrq{outsider.number(), Send{}})));
  BOOST_TEST(completes(near.cq, {.status = IBV_WC_REM_INV_REQ_ERR}));
  BOOST_TEST(raises(second.device, IBV_EVENT_QP_REQ_ERR));
  BOOST_TEST(error_from([&] { return SharedReceiveQueue{first.pd, domain, first.cq, 4}; }).code() ==
             EINVAL);
  BOOST_TEST(error_from([&] {
               return QueuePair<XrcReceive>{XrcDomain{second.device}, target.number()};
             }).code() == EINVAL);
}

BOOST_AUTO_TEST_CASE(a_profile_offers_only_what_its_adapter_has) {
  for (const Profile& profile : built_in_profiles()) {
    BOOST_TEST_INFO_SCOPE(profile.name);
    const Simulated fabric{profile.name};
    const Device device = fabric.open(Host{});
    const ProtectionDomain pd{device};
    const ibv_device_attr_ex limits = device.extended_limits();
    const auto refusal = [](auto make) {
      try {
        static_cast<void>(make());
        return 0;
      } catch (const Error& error) {
        return error.code();
      }
    };
    BOOST_TEST(refusal([&] { return XrcDomain{device}; }) ==
               ((limits.device_cap_flags_ex & IBV_DEVICE_XRC) != 0 ? 0 : EOPNOTSUPP));
    BOOST_TEST(refusal([&] { return TimedCompletionQueue{device, 4}; }) ==
               (limits.completion_timestamp_mask != 0 ? 0 : EOPNOTSUPP));
    BOOST_TEST(refusal([&] { return Region<Access::local_write | Access::on_demand>{pd, 64}; }) ==
               (limits.odp_caps.general_caps != 0 ? 0 : EINVAL));
  }
}

BOOST_FIXTURE_TEST_CASE(on_demand_regions_are_not_pinned_and_fault_where_nothing_is_mapped,
                        Simulated) {
  using Paged = Region<Access::all | Access::on_demand>;
  auto [a, b] = connected_pair<Rc>(*this);
  const Fault limit = inject(memlock(MiB));
  BOOST_TEST(error_from([&pd = b.pd] { return Region<>{pd, 2 * MiB}; }).code() == ENOMEM);
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, 2 * MiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const Paged region{b.pd, {pages, 2 * MiB}};
  region.prefetch(0, MiB);
  munmap(pages + MiB, 4096);
  BOOST_TEST(error_from([&] { region.prefetch(MiB, 1); }).code() == EFAULT);
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 64)), region.remote()},
                             Write{a.memory.slice(0, 64), region.remote().slice(MiB, 64)})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(holds_pattern(region.slice(0, 64)));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
  BOOST_TEST(gives_reason(*this, "a page fault"));
  munmap(pages, 2 * MiB);
}

BOOST_FIXTURE_TEST_CASE(a_timestamp_is_the_time_of_completion_and_not_of_polling, Simulated) {
  const Device device = open(host(0));
  const ProtectionDomain pd{device};
  const TimedCompletionQueue cq{device, 64};
  QueuePair<Rc> qp{pd, cq};
  qp.connect(qp.address());
  for (std::uint64_t id = 0; id < 2; ++id) {
    BOOST_TEST(posts(qp.post(Write{.id = id})));
    device.sleep_for(3ms);
  }
  const TimedCompletion first = must(cq.poll_timed());
  const TimedCompletion second = must(cq.poll_timed());
  BOOST_TEST(second.completion.id() == 1U);
  BOOST_TEST(second.ticks - first.ticks == 3 * device.extended_limits().hca_core_clock);
  BOOST_TEST(!cq.poll_timed());
}

BOOST_AUTO_TEST_CASE(multicast_reaches_each_attached_qp_once) {
  for (const char* profile : {"connectx-5", "connectx-6-roce"}) {
    const Simulated fabric{profile};
    auto [a, b] = connected_pair<Ud>(fabric);
    auto [c, bystander] = connected_pair<Ud>(fabric);
    const MulticastGroup group =
        a.device.port().ethernet
            ? MulticastGroup{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 0, 0, 9}}
            : MulticastGroup{{0xff, 0x12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9}, 0xc009};
    const GroupMembership stays{b.qp, group};
    std::optional<GroupMembership> leaves{std::in_place, c.qp, group};
    for (const auto* side : {&b, &c, &bystander}) {
      BOOST_TEST(
          posts(side->qp.post(Receive{side->memory.slice()}, Receive{side->memory.slice()})));
    }
    const AddressHandle path{a.pd, group};
    BOOST_TEST(posts(a.qp.post(SendTo{path.destination(), filled(a.memory.slice(0, 64))})));
    BOOST_TEST(
        (completes(a.cq) && completes(b.cq, {.bytes = 104}) && completes(c.cq, {.bytes = 104})));
    BOOST_TEST(std::memcmp(&b.memory.bytes()[36], &group.gid[12], 4) == 0);
    BOOST_TEST(b.device.backend().destroy_qp(b.qp.native()) == EBUSY);
    leaves.reset();
    BOOST_TEST(posts(a.qp.post(SendTo{path.destination()})));
    BOOST_TEST((completes(a.cq) && completes(b.cq) && stays_empty(b.cq) && stays_empty(c.cq) &&
                stays_empty(bystander.cq)));
  }
}

BOOST_AUTO_TEST_CASE(groups_are_counted_over_all_qps_of_an_adapter) {
  Profile profile = profile_named("connectx-5");
  profile.max_groups = {1};
  const Fixture fabric{{.profile = profile}};
  const Side<Ud> a{fabric, Host{0}};
  const Side<Ud> b{fabric, Host{0}};
  const GroupMembership first{a.qp, {{0xff, 0x12, 1}, 0xc001}};
  const auto join_another = [&] { return GroupMembership{b.qp, {{0xff, 0x12, 2}, 0xc002}}; };
  BOOST_TEST(error_from([&] { static_cast<void>(join_another()); }).code() == ENOMEM);
  const GroupMembership same{b.qp, {{0xff, 0x12, 1}, 0xc001}};
}

/// One write between two ports, with the default of everything else.
static ibv_wc_status write_between(const Device& from, const Device& to,
                                   std::uint16_t from_partition = 0, std::uint16_t to_partition = 0,
                                   std::optional<std::uint16_t> lid = {}) {
  const CompletionQueue cq{from, 64};
  QueuePair<Rc> a{ProtectionDomain{from}, cq};
  QueuePair<Rc> b{ProtectionDomain{to}, CompletionQueue{to, 64}};
  a.modify(Rc::Init{.partition = from_partition});
  b.modify(Rc::Init{.partition = to_partition});
  QpAddress peer = b.address();
  peer.lid = lid.value_or(peer.lid);
  a.connect(peer);
  b.connect(a.address());
  BOOST_TEST(posts(a.post(Write{})));
  return must(cq.wait(patience)).status();
}

BOOST_AUTO_TEST_CASE(partitions_must_match_and_one_side_be_a_full_member) {
  Profile profile = profile_named("connectx-5");
  profile.partition_keys = {0xffff, 0x8001, 0x0001};
  const Fixture fabric{{.profile = profile}};
  const Device a = fabric.open(Host{0});
  const Device b = fabric.open(Host{1});
  BOOST_TEST(a.partition_keys().at(1) == 0x8001);
  BOOST_TEST(write_between(a, b, 1, 2) == IBV_WC_SUCCESS);
  BOOST_TEST(write_between(a, b, 2, 2) == IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(write_between(a, b, 0, 1) == IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(write_between(a, b, 3, 3) == IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(gives_reason(fabric, "P_Key 0xffff does not match the QP's 0x8001"));
  ibv_port_attr port{};
  b.backend().query_port(b.native(), 1, &port);
  BOOST_TEST(port.bad_pkey_cntr > 0U);
  BOOST_TEST(error_from([&] { write_between(a, b, 128); }).code() == EINVAL);
}

BOOST_AUTO_TEST_CASE(each_port_of_each_adapter_has_its_own_address) {
  const Fixture fabric{{.profile = profile_named("connectx-3"), .adapters = 2}};
  const Device first = fabric.open(Host{0}, {"mlx4_0", 2});
  const Device last = fabric.open(Host{1}, {"mlx4_1", 2});
  BOOST_TEST(
      (detail::device_names(first.backend()) == std::vector<std::string>{"mlx4_0", "mlx4_1"}));
  BOOST_TEST(write_between(first, last) == IBV_WC_SUCCESS);
  BOOST_TEST(write_between(first, last, 0, 0, fabric.open(Host{1}, {"mlx4_1", 1}).port().lid) ==
             IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(gives_reason(fabric, "another port"));
  BOOST_CHECK_THROW((Testbed{{.profile = profile_named("connectx-3"), .adapters = 6}}),
                    std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(both_ends_must_use_one_version_of_roce) {
  const Simulated fabric{"connectx-6-roce"};
  const auto at = [&](int host, std::uint8_t index) {
    return fabric.open(Host{host}, {.gid_index = index});
  };
  BOOST_TEST(at(0, 0).gids().size() == 4U);
  BOOST_TEST(write_between(at(0, 2), at(1, 2)) == IBV_WC_SUCCESS);
  BOOST_TEST(write_between(at(0, 2), at(1, 3)) == IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(error_from([&] { write_between(at(0, 1), at(1, 3)); }).code() == EINVAL);
}

BOOST_AUTO_TEST_CASE(draining_waits_for_the_send_that_has_begun) {
  const Simulated fabric{"connectx-3"};
  auto [a, b] = connected_pair<Rc>(fabric);
  BOOST_TEST(posts(a.qp.post(Send{})));
  a.qp.modify(Drain{});
  BOOST_TEST(!a.device.next_event(50ms));
  BOOST_TEST(error_from([&qp = a.qp] { qp.modify(Resume{}); }).code() == EINVAL);
  BOOST_TEST(posts(b.qp.post(Receive{})));
  BOOST_TEST(raises(a.device, IBV_EVENT_SQ_DRAINED));
  BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_SUITE_END()
