#include <verbsim/inject.hpp>

#include <verbsim/cm.hpp>
#include <verbsim/diagnose.hpp>

#include "support.hpp"

// The kinds beyond the founding five, on every device.
BOOST_AUTO_TEST_SUITE(kinds)
using namespace support;

struct Roce : TwoHosts {
  Roce() : TwoHosts(profile_named("connectx-6-roce")) {}
};

static ibv_event_type next_event_of(const Device& device) {
  return must(device.next_event(patience)).type;
}

static ibv_port_state port_state(const Device& device) {
  ibv_port_attr attr{};
  BOOST_TEST(device.backend().query_port(device.native(), 1, &attr) == 0);
  return attr.state;
}

BOOST_FIXTURE_TEST_CASE(a_stale_rkey_fails_both_ends_and_writes_nothing, Roce) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Fault fault = inject(remote_access().after(1));
  const ConstSlice from = filled(a.memory.slice(0, 100));
  BOOST_TEST(posts(a.qp.post(Write{from, b.memory.remote(), 1},
                             Write{from, b.memory.remote().slice(100, 100), 2})));
  BOOST_TEST(completes(a.cq, {1}));
  BOOST_TEST(completes(a.cq, {2, IBV_WC_REM_ACCESS_ERR}));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 100)));
  BOOST_TEST(untouched(b.memory.slice(100, 100)));
  BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
  BOOST_TEST((fault.fired() == 1U && !fault.emulated()));
}

BOOST_FIXTURE_TEST_CASE(a_stale_lkey_fails_only_the_sender_and_spares_empty_requests, Roce) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Fault fault = inject(local_protection());
  BOOST_TEST(posts(a.qp.post(Write{.id = 1})));
  BOOST_TEST(completes(a.cq, {1}));
  BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(0, 8), b.memory.remote(), 2})));
  BOOST_TEST(completes(a.cq, {2, IBV_WC_LOC_PROT_ERR}));
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
  BOOST_TEST(in_state(b.qp, IBV_QPS_RTS));
}

BOOST_FIXTURE_TEST_CASE(a_starved_send_fails_and_leaves_the_peers_receive, Roce) {
  for (const std::uint8_t tries : std::initializer_list<std::uint8_t>{2, 7}) {
    const Fault fault = inject(rnr_retry_exceeded().after(1));
    auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.rnr_count = tries}});
    BOOST_TEST(posts(b.qp.post(Receive{.id = 1}, Receive{.id = 2})));
    BOOST_TEST(posts(a.qp.post(Send{.id = 1}, Send{.id = 2}, Send{.id = 3})));
    BOOST_TEST(completes(a.cq, {1}));
    BOOST_TEST(completes(a.cq, {2, IBV_WC_RNR_RETRY_EXC_ERR}));
    BOOST_TEST(completes(a.cq, {3, IBV_WC_WR_FLUSH_ERR}));
    BOOST_TEST(completes(b.cq, {1}));
    BOOST_TEST(stays_empty(b.cq));
    BOOST_TEST(fault.emulated() == (tries == 7 || !simulated()));
  }
}

BOOST_FIXTURE_TEST_CASE(an_overrun_loses_completions_and_fails_the_cqs_qps, Roce) {
  const Fault fault = inject(cq_overrun().on(host(0)).after(1));
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Write{.id = 1}, Write{.id = 2})));
  BOOST_TEST(completes(a.cq, {1}));
  while (fault.fired() == 0 && now() < patience) BOOST_TEST(stays_empty(a.cq));
  BOOST_TEST(next_event_of(a.device) == IBV_EVENT_CQ_ERR);
  BOOST_TEST(next_event_of(a.device) == IBV_EVENT_QP_FATAL);
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
  BOOST_TEST(stays_empty(a.cq));
}

BOOST_AUTO_TEST_CASE(a_cq_that_survives_a_real_overrun_survives_an_injected_one) {
  const TwoHosts hosts{profile_named("rxe")};
  const Fault fault = hosts.inject(cq_overrun().on(Host{0}).after(1));
  auto [a, b] = connected_pair<Rc>(hosts);
  BOOST_TEST(posts(a.qp.post(Write{.id = 1}, Write{.id = 2}, Write{.id = 3})));
  BOOST_TEST(completes(a.cq, {1}));
  BOOST_TEST(completes(a.cq, {3}, 5s));
  BOOST_TEST(next_event_of(a.device) == IBV_EVENT_CQ_ERR);
  BOOST_TEST(!a.device.next_event(20ms));
  BOOST_TEST(in_state(a.qp, IBV_QPS_RTS));

  // As when the CQ is really full, a lost receive fails its own QP.
  const Fault second = hosts.inject(cq_overrun().on(Host{1}));
  BOOST_TEST(posts(b.qp.post(Receive{.id = 4}, Receive{.id = 5})));
  BOOST_TEST(posts(a.qp.post(Send{})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(b.cq, {5, IBV_WC_WR_FLUSH_ERR}, 5s));
  BOOST_TEST(next_event_of(b.device) == IBV_EVENT_CQ_ERR);
  BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
}

BOOST_FIXTURE_TEST_CASE(a_flap_is_announced_on_time_to_a_program_that_only_waits, Roce) {
  const Device device = open(host(0));
  const Device other = open(host(1));
  const Duration start = now() + 100ms;
  const Fault fault = inject(port_down().on(host(0)).from(start).duration(500ms));
  BOOST_TEST(port_state(device) == IBV_PORT_ACTIVE);
  BOOST_TEST(next_event_of(device) == IBV_EVENT_PORT_ERR);
  BOOST_TEST((now() >= start));
  BOOST_TEST(port_state(device) == IBV_PORT_DOWN);
  BOOST_TEST(port_state(other) == IBV_PORT_ACTIVE);
  BOOST_TEST(next_event_of(device) == IBV_EVENT_PORT_ACTIVE);
  BOOST_TEST((now() >= start + 500ms));
  BOOST_TEST(port_state(device) == IBV_PORT_ACTIVE);
  BOOST_TEST(!other.next_event());
}

BOOST_FIXTURE_TEST_CASE(a_port_is_down_for_every_process_until_its_rule_ends, Roce) {
  const Device first = open(host(0));
  const Device second = open(host(0));
  {
    const Fault fault = inject(port_down().on(host(0)));
    BOOST_TEST(fault.fired() == 1U);
    BOOST_TEST(error_from([&] { static_cast<void>(open(host(0))); }).code() == ENETDOWN);
  }
  for (const Device* device : {&first, &second}) {
    BOOST_TEST(next_event_of(*device) == IBV_EVENT_PORT_ERR);
    BOOST_TEST(next_event_of(*device) == IBV_EVENT_PORT_ACTIVE);
  }
}

BOOST_FIXTURE_TEST_CASE(a_moved_gid_works_at_its_new_index_only, Roce) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Port before = a.device.port();
  const Fault fault = inject(gid_change().on(host(0)).gid_index(before.gid_index));
  BOOST_TEST(next_event_of(a.device) == IBV_EVENT_GID_CHANGE);
  QueuePair<Rc> stale{a.pd, a.cq};
  BOOST_TEST(error_from([&] { stale.connect(b.qp.address()); }).code() == ENODATA);

  const Port after = a.device.find_port();
  BOOST_TEST((after.gid == before.gid && after.gid_index != before.gid_index));
  QueuePair<Rc> fresh{a.pd, a.cq, {.port = after}};
  QueuePair<Rc> peer{b.pd, b.cq};
  fresh.connect(peer.address());
  peer.connect(fresh.address());
  BOOST_TEST(posts(fresh.post(Write{})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
}

BOOST_FIXTURE_TEST_CASE(a_failed_adapter_refuses_all_but_clean_up_until_it_is_opened_anew, Roce) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Receive{.id = 7})));
  const Fault fault = inject(device_fatal().on(host(0)).duration(1ms));
  BOOST_TEST(next_event_of(a.device) == IBV_EVENT_DEVICE_FATAL);
  BOOST_TEST(completes(a.cq, {7, IBV_WC_WR_FLUSH_ERR}));
  a.device.sleep_for(2ms);
  const Error refusal = error_from([&] { const CompletionQueue cq{a.device, 8}; });
  BOOST_TEST(must(kind_of(refusal)) == Kind::device_fatal);
  BOOST_TEST(CompletionQueue(open(host(0)), 8).capacity() >= 8);
}

BOOST_FIXTURE_TEST_CASE(a_hidden_limit_is_shared_by_a_hosts_processes, Roce) {
  const Fault fault = inject(resource_limit().call("ibv_create_qp").limit(2));
  const Side<Rc> first{*this, host(0)};
  std::optional<Side<Rc>> second{std::in_place, *this, host(0)};
  const Error refusal = error_from([&] { const Side<Rc> third{*this, host(0)}; });
  BOOST_TEST(refusal.code() == ENOMEM);
  BOOST_TEST(first.device.limits().max_qp > 2);
  const Side<Rc> elsewhere{*this, host(1)};
  second.reset();
  const Side<Rc> third{*this, host(0)};
  BOOST_TEST(fault.fired() == 1U);
}

BOOST_FIXTURE_TEST_CASE(any_call_can_give_any_errno, Roce) {
  const auto failing = [&](const char* call) {
    return inject(call_error().call(call).error(EXDEV));
  };
  for (const char* call : {"ibv_open_device", "ibv_query_device", "ibv_query_port", "ibv_alloc_pd",
                           "ibv_reg_mr", "ibv_create_cq", "ibv_create_qp", "ibv_modify_qp"}) {
    const Fault fault = failing(call);
    const Error error = error_from([&] { connected_pair<Rc>(*this); });
    BOOST_TEST((error.call() == call && error.code() == EXDEV), error.what());
  }
  auto [a, b] = connected_pair<Rc>(*this);
  const std::array faults{failing("ibv_post_send"), failing("ibv_post_recv"),
                          failing("ibv_req_notify_cq"), failing("ibv_poll_cq")};
  BOOST_TEST(a.qp.post(Write{}).error == EXDEV);
  BOOST_TEST(a.qp.post(Receive{}).error == EXDEV);
  BOOST_TEST(a.cq.arm() == EXDEV);
  Completion unused;
  BOOST_TEST(a.cq.poll({&unused, 1}).failed);
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq));
}

BOOST_FIXTURE_TEST_CASE(address_resolution_times_out_when_its_time_has_passed, Roce) {
  const Side<Rc> a{*this, host(0)};
  const Fault fault = inject(cm_failure().event(CmError::addr_error).duration(50ms));
  const Duration start = now();
  const Error error =
      error_from([&] { const Connection connection{a.device, a.qp, {address(host(1)), 7471}}; });
  BOOST_TEST((error.call() == "rdma_resolve_addr" && error.code() == ETIMEDOUT), error.what());
  BOOST_TEST((now() - start >= 50ms));
  BOOST_TEST(must(kind_of(error)) == Kind::cm_failure);
}

BOOST_FIXTURE_TEST_CASE(a_one_way_partition_lets_the_other_way_through, Simulated) {
  for (const Direction lost : {Direction::inbound, Direction::outbound}) {
    auto [a, b] = connected_pair<Rc>(*this);
    const Fault fault = inject(partition().on(host(0)).direction(lost));
    BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 8)), b.memory.remote()})));
    BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
    BOOST_TEST(holds_pattern(b.memory.slice(0, 8)) == (lost == Direction::inbound));
  }
}

BOOST_FIXTURE_TEST_CASE(a_packet_reordered_forever_is_sent_again, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Fault fault = inject(reorder().on(host(0)).duration(forever));
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST((stays_empty(a.cq) && completes(a.cq)));
}

BOOST_AUTO_TEST_SUITE_END()
