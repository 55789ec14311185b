#include <verbsim/inject.hpp>

#include <poll.h>

#include <verbsim/diagnose.hpp>

#include "support.hpp"

// Faults have the same consequences on every device, with the statuses of ConnectX-5.
BOOST_AUTO_TEST_SUITE(injector)
using namespace support;

struct Mellanox : TwoHosts {
  Mellanox() : TwoHosts(profile_named("connectx-5")) {}
};

constexpr auto flushed = IBV_WC_WR_FLUSH_ERR;

BOOST_FIXTURE_TEST_CASE(retry_exceeded_fails_the_chosen_request_and_no_earlier_one, Mellanox) {
  const Fault fault = inject(retry_exceeded().on(host(0)).after(3));
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Receive{.id = 99})));
  for (std::uint64_t id = 1; id <= 5; ++id) {
    BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(), id})));
    BOOST_TEST(
        posts(a.qp.post(Send{.from = a.memory.slice(0, 9000), .id = id, .signalled = id == 2})));
  }
  BOOST_TEST(completes(a.cq, {2}));
  const Completion failure = must(a.cq.wait(patience));
  BOOST_TEST(failure.id() == 4U);
  BOOST_TEST(failure.status() == IBV_WC_RETRY_EXC_ERR);
  BOOST_TEST(failure.vendor_error() == 0x81U);
  BOOST_TEST(completes(a.cq, {5, flushed}));
  BOOST_TEST(completes(a.cq, {99, flushed}));
  BOOST_TEST(stays_empty(a.cq));
  for (std::uint64_t id = 1; id <= 3; ++id) BOOST_TEST(completes(b.cq, {id}));
  BOOST_TEST(stays_empty(b.cq));
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
  BOOST_TEST(in_state(b.qp, IBV_QPS_RTS));
  BOOST_TEST(fault.fired() == 1U);
  BOOST_TEST(fault.emulated() == !simulated());

  BOOST_TEST(posts(b.qp.post(Write{})));
  BOOST_TEST(completes(b.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
}

BOOST_FIXTURE_TEST_CASE(retry_exceeded_waits_for_an_earlier_send_that_is_stalled, Mellanox) {
  const Fault fault = inject(retry_exceeded().after(1));
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Send{.id = 1}, Send{.id = 2})));
  BOOST_TEST(stays_empty(a.cq, 100ms));
  BOOST_TEST(posts(b.qp.post(Receive{}, Receive{})));
  BOOST_TEST(completes(a.cq, {1}));
  BOOST_TEST(completes(a.cq, {2, IBV_WC_RETRY_EXC_ERR}));
}

BOOST_FIXTURE_TEST_CASE(a_delivered_message_arrives_although_it_fails, Mellanox) {
  const Fault fault = inject(retry_exceeded().delivered());
  auto [a, b] = connected_pair<Rc>(*this, {.memory = MiB});
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()}, Receive{b.memory.slice()})));
  BOOST_TEST(posts(a.qp.post(Send{filled(a.memory.slice()), 1}, Send{.id = 2})));
  BOOST_TEST(completes(a.cq, {1, IBV_WC_RETRY_EXC_ERR}));
  BOOST_TEST(completes(a.cq, {2, flushed}));
  BOOST_TEST(completes(b.cq, {.bytes = MiB}));
  BOOST_TEST(holds_pattern(b.memory.slice()));
  BOOST_TEST(stays_empty(b.cq));
}

BOOST_FIXTURE_TEST_CASE(an_outage_within_the_retry_budget_is_survived, Mellanox) {
  const Fault fault = inject(retry_exceeded().duration(1s));
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq));
}

BOOST_FIXTURE_TEST_CASE(a_failure_wakes_a_completion_channel, Mellanox) {
  const Fault fault = inject(retry_exceeded());
  Side<Rc> b{*this, host(1)};
  const Device device = open(host(0));
  const ProtectionDomain pd{device};
  const CompletionChannel channel{device};
  const CompletionQueue cq{device, 32, &channel};
  QueuePair<Rc> qp{pd, cq};
  qp.connect(b.qp.address());
  b.qp.connect(qp.address());
  BOOST_TEST(cq.arm() == 0);
  BOOST_TEST(posts(qp.post(Write{.id = 1})));
  BOOST_TEST(channel.wait(patience) == cq.native());
  BOOST_TEST(completes(cq, {1, IBV_WC_RETRY_EXC_ERR}, {}));
}

BOOST_FIXTURE_TEST_CASE(selectors_narrow_a_rule, Mellanox) {
  auto [a, b] = connected_pair<Rc>(*this);
  auto [c, d] = connected_pair<Rc>(*this);
  const Fault fault = inject(retry_exceeded().qp(c.qp.number()).opcode(Opcode::read));
  BOOST_TEST(posts(a.qp.post(Read{b.memory.remote(), a.memory.slice(0, 8)})));
  BOOST_TEST(posts(c.qp.post(Write{}, Read{d.memory.remote(), c.memory.slice(0, 8)})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(c.cq));
  BOOST_TEST(completes(c.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
}

BOOST_FIXTURE_TEST_CASE(a_qp_works_again_after_a_reset, Mellanox) {
  const Fault fault = inject(retry_exceeded());
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
  BOOST_TEST(stays_empty(a.cq));
  a.qp.modify(ToReset{});
  a.qp.connect(b.qp.address());
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq));
}

BOOST_FIXTURE_TEST_CASE(length_error_on_an_srq_ends_in_last_wqe_reached, Mellanox) {
  auto [a, b] = connected_pair<Rc>(*this, {.shared_receive_queue = true});
  const Fault fault = inject(length_error().on(host(1)).after(1));
  // Equal ids, as many programs use.
  const Receive receive{b.memory.slice(), 7};
  BOOST_TEST(posts(b.srq.value().post(receive, receive, receive)));
  BOOST_TEST(fault.fired() == 0U);
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 64), 1}, Send{a.memory.slice(0, 64), 2})));
  BOOST_TEST(completes(b.cq, {7}));
  BOOST_TEST(completes(b.cq, {7, IBV_WC_LOC_LEN_ERR}));
  if (!simulated()) {
    pollfd events{b.device.native()->async_fd, POLLIN, 0};
    BOOST_TEST(poll(&events, 1, 5000) == 1);
  }
  BOOST_TEST(raises(b.device, IBV_EVENT_QP_LAST_WQE_REACHED));
  BOOST_TEST(!b.device.next_event(20ms));
  BOOST_TEST(completes(a.cq, {1}));
  BOOST_TEST(completes(a.cq, {2, IBV_WC_REM_INV_REQ_ERR}));
  BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
  BOOST_TEST(fault.fired() == 1U);
  BOOST_TEST(!fault.emulated());
}

BOOST_FIXTURE_TEST_CASE(length_error_has_not_fired_if_the_message_fits, Mellanox) {
  const Fault fault = inject(length_error().limit(64));
  auto [a, b] = connected_pair<Rc>(*this);
  for (const auto& [size, status] : {std::pair{64U, IBV_WC_SUCCESS}, {65U, IBV_WC_LOC_LEN_ERR}}) {
    BOOST_TEST(fault.fired() == 0U);
    BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(), size})));
    BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, size)})));
    BOOST_TEST(completes(b.cq, {size, status}));
  }
  BOOST_TEST((completes(a.cq) && completes(a.cq, {.status = IBV_WC_REM_INV_REQ_ERR})));
}

BOOST_FIXTURE_TEST_CASE(a_bad_key_is_never_passed_off_as_a_length_error, Mellanox) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{with_bad_key(b.memory.slice())})));
  BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 8)})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_OP_ERR}));
  BOOST_TEST(must(b.cq.wait(patience)).status() != IBV_WC_LOC_LEN_ERR);
}

BOOST_FIXTURE_TEST_CASE(memlock_charges_pages_as_linux_does, Mellanox) {
  const Device device = open(host(0));
  const ProtectionDomain pd{device};
  alignas(4096) static std::array<std::byte, 128 * KiB> storage;
  const std::span memory{storage};
  const Fault fault = inject(memlock(64 * KiB));
  {
    const Region<> exactly{pd, memory.first(64 * KiB)};
    BOOST_TEST(device.backend().memlock().in_use == 64 * KiB);
    BOOST_TEST(error_from([&] { Region<>(pd, memory.first(1)); }).code() == ENOMEM);
    const Device other_process = open(host(0));
    BOOST_CHECK_NO_THROW(Region<>(ProtectionDomain{other_process}, 64 * KiB));
  }
  BOOST_TEST(error_from([&] { Region<>(pd, memory.subspan(1, 64 * KiB)); }).code() == ENOMEM);
  BOOST_CHECK_NO_THROW(Region<>(pd, memory.first(64 * KiB)));
  BOOST_TEST(fault.fired() == 2U);
}

BOOST_FIXTURE_TEST_CASE(closing_a_device_refunds_what_its_objects_pinned, Mellanox) {
  tolerate(Misuse::leak);
  const Device device = open(host(0));
  Backend& backend = device.backend();
  alignas(4096) static std::array<std::byte, 32 * KiB> storage;
  const Fault fault = inject(memlock(64 * KiB).optional());
  const ProtectionDomain own_pd{device};
  const Region<> kept{own_pd, std::span{storage}.first(4 * KiB)};
  for (int round = 0; round < 3; ++round) {
    ibv_context* context = backend.open_device(device.native()->device);
    BOOST_TEST_REQUIRE(context != nullptr);
    BOOST_TEST(backend.reg_mr(backend.alloc_pd(context), storage.data(), storage.size(),
                              reinterpret_cast<std::uintptr_t>(storage.data()), 0) != nullptr);
    BOOST_TEST(backend.create_cq(context, 8, nullptr, nullptr, 0) != nullptr);
    BOOST_TEST(backend.memlock().in_use == 44 * KiB);
    BOOST_TEST(backend.close_device(context) == 0);
    BOOST_TEST(backend.memlock().in_use == 4 * KiB);
  }
}

BOOST_FIXTURE_TEST_CASE(memlock_charges_the_profiles_queues, Mellanox) {
  const Device device = open(host(0));
  {
    const Fault fault = inject(memlock(64 * KiB));
    const Error error = error_from([&] { CompletionQueue(device, 5080); });
    BOOST_TEST(mentions(error.what(),
                        "5080 entries pin 516 KiB, and RLIMIT_MEMLOCK is 64 KiB (0 in use)"));
    BOOST_TEST(mentions(error.what(), "at most 511 entries"));
    BOOST_TEST(must(kind_of(error)) == Kind::memlock);
    BOOST_CHECK_NO_THROW(CompletionQueue(device, 511));
    BOOST_CHECK_THROW(CompletionQueue(device, 512), Error);
  }
  BOOST_CHECK_NO_THROW(CompletionQueue(device, 5080));
  const Fault fault = inject(memlock(0));
  BOOST_TEST(error_from([&] { CompletionQueue(device, 1); }).code() == EPERM);
}

BOOST_FIXTURE_TEST_CASE(unsupported_qp_goes_on_refusing_the_first_type_it_meets, Mellanox) {
  const Side<Rc> a{*this, host(0)};
  const Fault fault = inject(unsupported_qp());
  for (int i = 0; i < 2; ++i)
    BOOST_TEST(error_from([&] { QueuePair<Ud>(a.pd, a.cq); }).code() == EOPNOTSUPP);
  BOOST_CHECK_NO_THROW(QueuePair<Rc>(a.pd, a.cq));
  const Fault narrow = inject(unsupported_qp().max_sge(2));
  BOOST_TEST(error_from([&] { QueuePair<Rc>(a.pd, a.cq, {{.send_sges = 3}}); }).code() == EINVAL);
}

BOOST_AUTO_TEST_CASE(any_device_takes_the_refusals_of_its_profile) {
  const TwoHosts hosts{profile_named("x722")};
  const Side<Rc> a{hosts, Host{0}};
  BOOST_TEST(error_from([&] { QueuePair<Ud>(a.pd, a.cq); }).code() == EOPNOTSUPP);
  BOOST_TEST(error_from([&] { QueuePair<Ud>(a.pd, a.cq, {{.send_sges = 4}}); }).code() == EINVAL);
  BOOST_TEST(error_from([&] { QueuePair<Uc>(a.pd, a.cq, {{.send_sges = 4}}); }).code() ==
             EOPNOTSUPP);
  BOOST_TEST(error_from([&] { SharedReceiveQueue(a.pd, 8); }).code() == EOPNOTSUPP);
  BOOST_TEST(gives_reason(hosts, "x722 has no UD queue pairs"));
}

BOOST_FIXTURE_TEST_CASE(a_wire_fault_needs_the_simulated_fabric, Mellanox) {
  const Rule rule = Rule{Kind::drop}.optional();
  if (simulated()) {
    BOOST_CHECK_NO_THROW(static_cast<void>(inject(rule)));
  } else {
    BOOST_CHECK_THROW(static_cast<void>(inject(rule)), CannotInject);
  }
}

BOOST_AUTO_TEST_SUITE_END()
