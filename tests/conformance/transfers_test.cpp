#include <array>
#include <cstring>

#include "support.hpp"

// Traffic that succeeds, on every adapter.
BOOST_AUTO_TEST_SUITE(conformance)
BOOST_FIXTURE_TEST_SUITE(transfers, support::AnyAdapter)
using namespace support;

BOOST_AUTO_TEST_CASE(send_carries_every_size_around_the_mtu) {
  auto [a, b] = connected_pair<Rc>(*this, {.memory = MiB});
  const std::uint32_t mtu = a.device.port().mtu;
  for (const std::uint32_t size : {0U, 1U, mtu - 1, mtu, mtu + 1, 3 * mtu, 200 * mtu + 5}) {
    BOOST_TEST_CONTEXT(size << " bytes") {
      BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(), 11})));
      BOOST_TEST(posts(a.qp.post(Send{filled(a.memory.slice(0, size), size), 1})));
      BOOST_TEST(completes(a.cq, {.id = 1}));
      BOOST_TEST(completes(b.cq, {.id = 11, .bytes = size}));
      BOOST_TEST(holds_pattern(b.memory.slice(0, size), size));
      BOOST_TEST(untouched(b.memory.slice(size, 16)));
    }
  }
  BOOST_TEST(in_state(a.qp, IBV_QPS_RTS));
  BOOST_TEST(in_state(b.qp, IBV_QPS_RTS));
}

BOOST_AUTO_TEST_CASE(send_gathers_and_scatters_across_packets) {
  auto [a, b] = connected_pair<Rc>(*this, {.capacity = {.send_sges = 3, .receive_sges = 2}});
  const Slice whole = filled(a.memory.slice(0, 9000));
  const std::array from{whole.slice(0, 10), whole.slice(10, 5000), whole.slice(5010, 3990)};
  const std::array into{b.memory.slice(20000, 4500), b.memory.slice(0, 5000)};
  BOOST_TEST(posts(b.qp.post(Receive{into})));
  BOOST_TEST(posts(a.qp.post(Send{from})));
  BOOST_TEST(completes(b.cq, {.bytes = 9000}));
  BOOST_TEST(std::ranges::equal(into[0].bytes(), whole.bytes().first(4500)));
  BOOST_TEST(std::ranges::equal(into[1].bytes().first(4500), whole.bytes().last(4500)));
  BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_CASE(write_and_read_leave_the_peer_no_completion) {
  auto [a, b] = connected_pair<Rc>(*this);
  const RemoteSlice target = b.memory.remote().slice(100, 10000);
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 10000)), target, 1},
                             Read{target, a.memory.slice(20000, 10000), 2})));
  BOOST_TEST(completes(a.cq, {.id = 1}));
  BOOST_TEST(completes(a.cq, {.id = 2, .bytes = 10000}));
  BOOST_TEST(holds_pattern(b.memory.slice(100, 10000)));
  BOOST_TEST(holds_pattern(a.memory.slice(20000, 10000)));
  BOOST_TEST(stays_empty(b.cq));
}

BOOST_AUTO_TEST_CASE(immediates_arrive_with_sends_and_writes, *needs_send_with_immediate()) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(0, 64), 11}, Receive{.id = 12})));
  BOOST_TEST(posts(
      a.qp.post(Send{.from = a.memory.slice(0, 8), .immediate = 0x01020304},
                Write{.from = a.memory.slice(0, 5000), .to = b.memory.remote(), .immediate = 7})));
  BOOST_TEST(completes(b.cq, {.id = 11, .bytes = 8, .immediate = 0x01020304}));
  const Success write = must(must(b.cq.wait(patience)).success());
  BOOST_TEST(write.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
  BOOST_TEST(write.bytes == 5000U);
  BOOST_TEST(must(write.immediate) == 7U);
  BOOST_TEST((completes(a.cq) && completes(a.cq)));
}

BOOST_AUTO_TEST_CASE(an_empty_write_needs_no_key) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_CASE(atomics_return_the_old_value, *needs_atomics()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const RemoteSlice target = b.memory.remote();
  BOOST_TEST(posts(a.qp.post(
      FetchAdd{target, 5, a.memory.slice(0, 8)}, CompareSwap{target, 4, 99, a.memory.slice(8, 8)},
      CompareSwap{target, 5, 42, a.memory.slice(16, 8)}, Read{target, a.memory.slice(24, 8)})));
  for (int i = 0; i < 4; ++i) BOOST_TEST(completes(a.cq));
  std::array<std::uint64_t, 4> seen{};
  std::memcpy(seen.data(), a.memory.bytes().data(), sizeof seen);
  BOOST_TEST(seen == (std::array<std::uint64_t, 4>{0, 5, 5, 42}), boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(inline_data_is_copied_as_it_is_posted, *needs_inline()) {
  auto [a, b] = connected_pair<Rc>(*this, {.capacity = {.inline_bytes = 48}});
  std::vector<std::byte> unregistered = pattern(48);
  // With no receive posted yet, the message is sent again after the buffer has changed.
  BOOST_TEST(posts(a.qp.post(Send{Inline{unregistered}})));
  std::ranges::fill(unregistered, std::byte{0});
  a.device.sleep_for(20ms);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  BOOST_TEST(completes(b.cq, {.bytes = 48}));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 48)));
  BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_CASE(a_batch_completes_in_order_and_only_where_signalled) {
  auto [a, b] = connected_pair<Rc>(*this, {.capacity = {.sends = 100}});
  std::vector<Write> batch;
  batch.reserve(100);
  for (std::uint64_t id = 1; id <= 100; ++id) {
    batch.push_back({.from = filled(a.memory.slice(id * 8, 8)),
                     .to = b.memory.remote().slice(id * 8, 8),
                     .id = id,
                     .signalled = id % 50 == 0});
  }
  BOOST_TEST(a.qp.post(batch).count == 100U);
  BOOST_TEST(completes(a.cq, {.id = 50}));
  BOOST_TEST(completes(a.cq, {.id = 100}));
  BOOST_TEST(stays_empty(a.cq));
  BOOST_TEST(holds_pattern(b.memory.slice(800, 8)));
}

BOOST_AUTO_TEST_CASE(a_fenced_send_carries_what_the_read_before_it_fetched) {
  auto [a, b] = connected_pair<Rc>(*this);
  filled(b.memory.slice(0, 9000));
  const Slice relay = a.memory.slice(0, 9000);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(20000, 9000)})));
  BOOST_TEST(posts(a.qp.post(Read{b.memory.remote(), relay}, Send{.from = relay, .fenced = true})));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(holds_pattern(b.memory.slice(20000, 9000)));
  BOOST_TEST((completes(a.cq) && completes(a.cq)));
}

BOOST_AUTO_TEST_CASE(psns_wrap_inside_a_message) {
  auto [a, b] = connected_pair<Rc>(*this, {.first_psn = 0xfffffe});
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 30000)), b.memory.remote()})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(posts(b.qp.post(Read{a.memory.remote(), b.memory.slice(30000, 30000)})));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 30000)));
  BOOST_TEST(holds_pattern(b.memory.slice(30000, 30000)));
}

BOOST_AUTO_TEST_CASE(uc_sends_and_writes, *needs_uc()) {
  auto [a, b] = connected_pair<Uc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(0, 9000)})));
  const Slice data = filled(a.memory.slice(0, 9000));
  BOOST_TEST(posts(a.qp.post(Write{data, b.memory.remote().slice(10000, 9000)}, Send{data})));
  BOOST_TEST(completes(b.cq, {.bytes = 9000}));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 9000)));
  BOOST_TEST(holds_pattern(b.memory.slice(10000, 9000)));
  BOOST_TEST((completes(a.cq) && completes(a.cq)));
}

BOOST_AUTO_TEST_CASE(ud_leaves_room_for_the_route_header, *needs_ud()) {
  auto [a, b] = connected_pair<Ud>(*this);
  const AddressHandle path{a.pd, b.qp.address()};
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(0, 140)})));
  BOOST_TEST(posts(a.qp.post(SendTo{path.destination(), filled(a.memory.slice(0, 100))})));
  BOOST_TEST(completes(a.cq));
  const Success received = must(must(b.cq.wait(patience)).success());
  BOOST_TEST(received.bytes == 140U);
  BOOST_TEST(received.source_qp == a.qp.number());
  if (!a.device.port().ethernet) BOOST_TEST(received.source_lid == a.device.port().lid);
  BOOST_TEST(received.has_grh == a.device.port().uses_gid);
  BOOST_TEST(holds_pattern(b.memory.slice(grh_size, 100)));
  if (model.network != Network::roce) return;
  BOOST_TEST(untouched(b.memory.slice(0, 20)));
  BOOST_TEST(std::to_integer<int>(b.memory.bytes()[20]) == 0x45);
  BOOST_TEST(std::memcmp(&b.memory.bytes()[32], &a.device.port().gid[12], 4) == 0);
}

template <class Transport>
static void check_immediates(const Testbed& testbed) {
  auto [a, b] = connected_pair<Transport>(testbed);
  for (const std::uint32_t size : {64U, 2 * a.device.port().mtu + 64}) {
    const Slice from = filled(a.memory.slice(0, size));
    BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()}, Receive{})));
    BOOST_TEST(posts(a.qp.post(Send{.from = from, .immediate = 7},
                               Write{.from = from, .to = b.memory.remote()},
                               Write{.from = from, .to = b.memory.remote(), .immediate = 8})));
    BOOST_TEST((completes(a.cq) && completes(a.cq) && completes(a.cq)));
    BOOST_TEST(completes(b.cq, {.bytes = size, .immediate = 7}));
    BOOST_TEST(completes(b.cq, {.bytes = size, .immediate = 8}));
  }
}

BOOST_AUTO_TEST_CASE(immediates_end_short_and_long_messages, *needs_send_with_immediate()) {
  check_immediates<Rc>(*this);
  if (model.has_uc) check_immediates<Uc>(*this);
}

BOOST_AUTO_TEST_CASE(a_datagram_carries_an_immediate, *needs_ud()) {
  auto [a, b] = connected_pair<Ud>(*this);
  const AddressHandle path{a.pd, b.qp.address()};
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  BOOST_TEST(posts(a.qp.post(
      SendTo{.to = path.destination(), .from = filled(a.memory.slice(0, 64)), .immediate = 7})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(b.cq, {.immediate = 7}));
}

BOOST_AUTO_TEST_CASE(an_srq_feeds_its_qp_and_reports_its_limit, *needs_srq()) {
  auto [a, b] = connected_pair<Rc>(*this, {.shared_receive_queue = true});
  const SharedReceiveQueue& srq = b.srq.value();
  BOOST_TEST(
      posts(srq.post(Receive{b.memory.slice(0, 64), 11}, Receive{b.memory.slice(64, 64), 12})));
  srq.arm(1);
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 8)})));
  BOOST_TEST(completes(b.cq, {.id = 11}));
  BOOST_TEST(!b.device.next_event(20ms));
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 8)})));
  BOOST_TEST(completes(b.cq, {.id = 12}));
  BOOST_TEST(raises(b.device, IBV_EVENT_SRQ_LIMIT_REACHED));
  BOOST_TEST((completes(a.cq) && completes(a.cq)));
}

BOOST_AUTO_TEST_CASE(a_channel_fires_once_for_each_arming) {
  Side<Rc> a{*this, host(0)};
  const Device device = open(host(1));
  const ProtectionDomain pd{device};
  const CompletionChannel channel{device};
  const CompletionQueue cq{device, 32, &channel};
  QueuePair<Rc> qp{pd, cq};
  a.qp.connect(qp.address());
  qp.connect(a.qp.address());
  BOOST_TEST(posts(qp.post(Receive{}, Receive{}, Receive{})));

  BOOST_TEST(cq.arm(true) == 0);
  BOOST_TEST(posts(a.qp.post(Send{})));
  BOOST_TEST(channel.wait(50ms) == nullptr);
  BOOST_TEST(posts(a.qp.post(Send{.solicited = true})));
  BOOST_TEST(channel.wait(patience) == cq.native());
  BOOST_TEST(posts(a.qp.post(Send{.solicited = true})));
  BOOST_TEST(channel.wait(50ms) == nullptr);

  BOOST_TEST(cq.arm(true) == 0);
  BOOST_TEST((channel.wait(50ms) != nullptr) == model.notifies_of_missed_completions.value);
  BOOST_TEST(cq.arm() == 0);
  BOOST_TEST(channel.wait(50ms) == nullptr);
  for (int i = 0; i < 3; ++i) BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_CASE(a_reset_qp_connects_again) {
  auto [a, b] = connected_pair<Rc>(*this);
  for (int round = 0; round < 2; ++round) {
    BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(0, 5000), b.memory.remote()})));
    BOOST_TEST(completes(a.cq));
    a.qp.modify(ToReset{});
    b.qp.modify(ToReset{});
    a.qp.connect(b.qp.address());
    b.qp.connect(a.qp.address());
  }
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
