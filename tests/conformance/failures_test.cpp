#include <set>

#include "support.hpp"

// Traffic that fails. Where adapters differ, the profile says how; on a real device that checks
// the profile, and on the simulator the engine.
BOOST_AUTO_TEST_SUITE(conformance)
BOOST_FIXTURE_TEST_SUITE(failures, support::AnyAdapter)
using namespace support;

constexpr auto flushed = IBV_WC_WR_FLUSH_ERR;
constexpr Rc::ReadyToSend impatient{.retries = {.timeout = 12, .count = 2, .rnr_count = 2}};

static void check_event(const Profile& model, const Device& device, ibv_event_type event) {
  if (model.raises_qp_events) BOOST_TEST(raises(device, event));
  BOOST_TEST(!device.next_event(20ms));
}

BOOST_AUTO_TEST_CASE(send_to_a_destroyed_qp_exceeds_retries_and_then_flushes) {
  auto [a, b] = connected_pair<Rc>(*this, {}, impatient);
  static_cast<void>(QueuePair<Rc>{std::move(b.qp)});
  BOOST_TEST(posts(a.qp.post(Receive{.id = 9})));
  BOOST_TEST(posts(a.qp.post(Send{.id = 1, .signalled = false}, Send{.id = 2})));
  BOOST_TEST(completes(a.cq, {1, IBV_WC_RETRY_EXC_ERR}));
  // A real device flushes its two queues concurrently.
  const std::set ids{must(a.cq.wait(patience)).id(), must(a.cq.wait(patience)).id()};
  BOOST_TEST((ids == std::set<std::uint64_t>{2, 9}));
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
}

BOOST_AUTO_TEST_CASE(retry_count_7_is_forever_only_where_the_profile_says) {
  tolerate(Misuse::sends_outstanding);
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.timeout = 8, .count = 7}});
  b.qp.modify(ToError{});
  BOOST_TEST(posts(a.qp.post(Send{})));
  BOOST_TEST((model.retry_7_is_forever ? stays_empty(a.cq, 500ms)
                                       : completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR})));
}

BOOST_AUTO_TEST_CASE(send_with_no_receive_exceeds_rnr_retries) {
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.rnr_count = 2}});
  BOOST_TEST(posts(a.qp.post(Send{.id = 1}, Send{.id = 2})));
  BOOST_TEST(completes(a.cq, {1, IBV_WC_RNR_RETRY_EXC_ERR}));
  BOOST_TEST(completes(a.cq, {2, flushed}));
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
  BOOST_TEST(in_state(b.qp, IBV_QPS_RTS));
}

BOOST_AUTO_TEST_CASE(send_waits_for_a_late_receive) {
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.timeout = 18}});
  BOOST_TEST(posts(a.qp.post(Send{filled(a.memory.slice(0, 9000))})));
  BOOST_TEST(stays_empty(a.cq, 100ms));
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(b.cq, {.bytes = 9000}));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 9000)));
}

BOOST_AUTO_TEST_CASE(send_into_a_short_receive_fails_both_ends) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(0, 64), 10}, Receive{b.memory.slice(0, 64), 11},
                             Receive{b.memory.slice(0, 64), 12})));
  BOOST_TEST(
      posts(a.qp.post(Send{a.memory.slice(0, 64), 0}, Send{filled(a.memory.slice(100, 65)), 1})));
  BOOST_TEST(completes(a.cq, {0}));
  BOOST_TEST(completes(a.cq, {1, model.short_receive_requester}));
  BOOST_TEST(completes(b.cq, {10}));
  BOOST_TEST(completes(b.cq, {11, model.short_receive_responder}));
  BOOST_TEST(completes(b.cq, {12, flushed}));
  BOOST_TEST(untouched(b.memory.slice(64, 1)));
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
  BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
}

BOOST_AUTO_TEST_CASE(send_into_a_short_srq_buffer_spares_the_other_buffers, *needs_srq()) {
  auto [a, b] = connected_pair<Rc>(*this, {.shared_receive_queue = true});
  BOOST_TEST(posts(
      b.srq.value().post(Receive{b.memory.slice(0, 64), 11}, Receive{b.memory.slice(0, 64), 12})));
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 65)})));
  BOOST_TEST(completes(b.cq, {11, model.short_receive_responder}));
  check_event(model, b.device, IBV_EVENT_QP_LAST_WQE_REACHED);
  BOOST_TEST(stays_empty(b.cq));

  Side<Rc> c{*this, host(0)};
  QueuePair<Rc> second{b.pd, b.cq, {.srq = &b.srq.value()}};
  second.connect(c.qp.address());
  c.qp.connect(second.address());
  BOOST_TEST(posts(c.qp.post(Send{c.memory.slice(0, 64)})));
  BOOST_TEST(completes(b.cq, {12}));
  BOOST_TEST(completes(c.cq));
}

BOOST_AUTO_TEST_CASE(send_with_unequal_mtus_fails_once_it_needs_two_packets) {
  Side<Rc> a{*this, host(0)};
  Side<Rc> b{*this, host(1)};
  for (auto [side, peer, mtu] : {std::tuple{&a, &b, 1024U}, {&b, &a, 512U}}) {
    side->qp.modify(Rc::Init{});
    side->qp.modify(Rc::ReadyToReceive{.peer = peer->qp.address(), .path_mtu = mtu});
    side->qp.modify(Rc::ReadyToSend{});
  }
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()}, Receive{b.memory.slice()})));
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 512)}, Send{a.memory.slice(0, 2000)})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(
      completes(a.cq, {.status = model.checks_send_mtu ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS}));
  BOOST_TEST(completes(b.cq, {.status = model.checks_send_mtu ? model.short_receive_responder.value
                                                              : IBV_WC_SUCCESS}));
  if (model.checks_send_mtu) return;
  BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(0, 2000), b.memory.remote()})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_INV_REQ_ERR}));
}

BOOST_AUTO_TEST_CASE(write_over_max_msg_sz_is_posted_and_then_fails) {
  const std::size_t size = std::size_t{model.max_message} + 1;
  auto [a, b] = connected_pair<Rc>(*this, {.memory = size});
  BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(), b.memory.remote()})));
  BOOST_TEST(completes(
      a.cq, {.status = model.checks_message_length ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS}));
  BOOST_TEST(in_state(b.qp, IBV_QPS_RTS));
}

BOOST_AUTO_TEST_CASE(write_outside_its_rights_changes_nothing) {
  enum Defect : std::uint8_t { bad_key, past_the_end, no_permission, other_pd, deregistered };
  for (const Defect defect : {bad_key, past_the_end, no_permission, other_pd, deregistered}) {
    BOOST_TEST_INFO_SCOPE("defect " << int{defect});
    auto [a, b] = connected_pair<Rc>(*this);
    const ProtectionDomain foreign{b.device};
    const Region<Access::remote_read | Access::local_write> read_only{b.pd, b.memory.bytes()};
    const Region<Access::all> elsewhere{foreign, b.memory.bytes()};
    RemoteSlice target = b.memory.remote();
    if (defect == bad_key) target.key ^= 0x550000;
    if (defect == past_the_end) target.address += target.size - 63;
    if (defect == no_permission) target = read_only.remote();
    if (defect == other_pd) target = elsewhere.remote();
    if (defect == deregistered) {
      const Region<Access::all> brief{b.pd, b.memory.bytes()};
      target = brief.remote();
    }
    BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 64)), target})));
    BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
    BOOST_TEST(untouched(b.memory.slice()));
    BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
    BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
    check_event(model, b.device, IBV_EVENT_QP_ACCESS_ERR);
  }
}

BOOST_AUTO_TEST_CASE(read_that_the_peers_qp_forbids_is_an_invalid_request) {
  Side<Rc> a{*this, host(0)};
  Side<Rc> b{*this, host(1)};
  b.qp.modify(Rc::Init{Access::remote_write});
  a.qp.connect(b.qp.address());
  b.qp.connect(a.qp.address());
  BOOST_TEST(posts(a.qp.post(Read{b.memory.remote(), a.memory.slice(0, 8)})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_INV_REQ_ERR}));
  BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
}

BOOST_AUTO_TEST_CASE(send_with_a_bad_lkey_never_reaches_the_peer) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  const Posted posted = a.qp.post(Send{with_bad_key(a.memory.slice(0, 64))});
  BOOST_TEST(posts(posted, model.checks_keys_when_posting ? EINVAL : 0));
  if (posted) BOOST_TEST(completes(a.cq, {.status = model.bad_send_key}));
  BOOST_TEST(stays_empty(b.cq));
  BOOST_TEST(in_state(b.qp, IBV_QPS_RTS));
}

BOOST_AUTO_TEST_CASE(receive_with_a_bad_lkey_fails_both_ends) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{with_bad_key(b.memory.slice())})));
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 64)})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_OP_ERR}));
  BOOST_TEST(completes(b.cq, {.status = model.bad_receive_key}));
}

BOOST_AUTO_TEST_CASE(atomic_must_be_aligned, *needs_atomics()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Posted posted = a.qp.post(FetchAdd{b.memory.remote().slice(4, 8), 1, a.memory.slice(0, 8)});
  BOOST_TEST(posts(posted, model.checks_alignment_when_posting ? EINVAL : 0));
  if (posted) BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_INV_REQ_ERR}));
  BOOST_TEST(untouched(b.memory.slice()));
}

BOOST_AUTO_TEST_CASE(a_qp_in_error_flushes_what_it_has_and_what_it_is_given) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{.id = 11}, Receive{.id = 12})));
  b.qp.modify(ToError{});
  BOOST_TEST(completes(b.cq, {11, flushed}));
  BOOST_TEST(completes(b.cq, {12, flushed}));
  BOOST_TEST(posts(b.qp.post(Send{.id = 1, .signalled = false})));
  BOOST_TEST(completes(b.cq, {1, flushed}));
  BOOST_TEST(in_state(a.qp, IBV_QPS_RTS));
}

BOOST_AUTO_TEST_CASE(a_cq_that_overruns_raises_an_event) {
  tolerate(Misuse::cq_too_small);
  tolerate(Misuse::sends_outstanding);
  auto [a, b] = connected_pair<Rc>(*this, {.cq_entries = 3});
  for (int i = 0; i <= a.cq.capacity(); ++i) BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(raises(a.device, IBV_EVENT_CQ_ERR));
  check_event(model, a.device, IBV_EVENT_QP_FATAL);
  for (int i = 0; i < a.cq.capacity(); ++i) BOOST_TEST(completes(a.cq));
  BOOST_TEST(stays_empty(a.cq));
}

BOOST_AUTO_TEST_CASE(uc_loses_a_message_that_finds_no_receive, *needs_uc()) {
  auto [a, b] = connected_pair<Uc>(*this);
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 9000)})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(stays_empty(b.cq));
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 7)})));
  BOOST_TEST(completes(b.cq, {.bytes = 7}));
  BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_CASE(ud_drops_a_datagram_with_the_wrong_qkey, *needs_ud()) {
  auto [a, b] = connected_pair<Ud>(*this);
  const AddressHandle path{a.pd, b.qp.address()};
  Destination wrong = path.destination();
  wrong.qkey += 1;
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  BOOST_TEST(posts(a.qp.post(SendTo{wrong})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(stays_empty(b.cq));
}

BOOST_AUTO_TEST_CASE(ud_cannot_carry_more_than_the_mtu, *needs_ud()) {
  auto [a, b] = connected_pair<Ud>(*this);
  const AddressHandle path{a.pd, b.qp.address()};
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  const Posted posted =
      a.qp.post(SendTo{path.destination(), a.memory.slice(0, a.device.port().mtu + 1)});
  BOOST_TEST(posts(posted, model.layout == QueueLayout::rdmavt ? EINVAL : 0));
  if (!posted) return;
  BOOST_TEST(completes(
      a.cq, {.status = model.checks_message_length ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS}));
  BOOST_TEST(stays_empty(b.cq));
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
