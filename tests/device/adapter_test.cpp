#include <verbsim/device.hpp>

#include <cstring>
#include <random>

#include "support.hpp"

// What only the simulator lets us see or arrange: timing, packets, loss and reasons.
BOOST_AUTO_TEST_SUITE(adapter)
using namespace support;

static Duration time_to_retry_exceeded(std::string_view profile, Retries retries) {
  const Simulated fabric{profile};
  auto [a, b] = connected_pair<Rc>(fabric, {}, {.retries = retries});
  b.qp.modify(ToError{});
  BOOST_TEST(posts(a.qp.post(Send{})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
  return fabric.now();
}

BOOST_AUTO_TEST_CASE(retry_exceeded_takes_as_long_as_was_measured_on_connectx_6) {
  for (const auto& [timeout, seconds] :
       {std::pair<std::uint8_t, double>{14, 3.66}, {18, 14.67}, {20, 59.8}}) {
    const std::chrono::duration<double> took = time_to_retry_exceeded("connectx-6", {timeout, 7});
    BOOST_TEST(took.count() == seconds, boost::test_tools::tolerance(0.03));
  }
}

BOOST_AUTO_TEST_CASE(retry_exceeded_follows_the_specification_elsewhere) {
  const Duration nominal = 4096ns * (1 << 14) * 3;
  const Duration took = time_to_retry_exceeded("qle7340", {14, 2});
  BOOST_TEST((took >= nominal && took < nominal + 10us));
}

BOOST_FIXTURE_TEST_CASE(timeout_0_waits_forever, Simulated) {
  tolerate(Misuse::sends_outstanding);
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.timeout = 0}});
  b.qp.modify(ToError{});
  BOOST_TEST(posts(a.qp.post(Send{})));
  BOOST_TEST(stays_empty(a.cq, 30min));
}

BOOST_FIXTURE_TEST_CASE(rnr_retries_wait_as_the_responder_asks, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.rnr_count = 3}});
  BOOST_TEST(posts(a.qp.post(Send{})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_RNR_RETRY_EXC_ERR}));
  BOOST_TEST((now() > 3 * 640us && now() < 4 * 640us));
  BOOST_TEST(trace().packets() == 8U);
}

BOOST_FIXTURE_TEST_CASE(a_lost_packet_is_naked_once_and_resent_from_there, Simulated) {
  const Fault fault = inject(Rule{Kind::drop}.after(2));
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 6UL * 4096)), b.memory.remote()})));
  BOOST_TEST(completes(a.cq, {}, 1ms));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 6UL * 4096)));
  // Six, a NAK, the last four again, and an ACK.
  BOOST_TEST(trace().packets() == 12U);
}

BOOST_FIXTURE_TEST_CASE(a_flushed_message_still_arrives_as_it_was, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Slice message = filled(a.memory.slice(0, 6UL * 4096));
  BOOST_TEST(posts(a.qp.post(Write{message, b.memory.remote()})));
  a.qp.modify(ToError{});
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_WR_FLUSH_ERR}));
  filled(message, 2);
  BOOST_TEST(stays_empty(b.cq, 1ms));
  BOOST_TEST(holds_pattern(b.memory.slice(0, message.size())));
}

BOOST_FIXTURE_TEST_CASE(a_buffer_may_be_unmapped_just_before_its_region_goes, Simulated) {
  tolerate(Misuse::region_unmapped);
  tolerate(Misuse::buffer_deregistered);
  auto [a, b] = connected_pair<Rc>(*this);
  constexpr std::size_t size = 6UL * 4096;
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  {
    const Region<> doomed{a.pd, std::span{static_cast<std::byte*>(pages), size}};
    BOOST_TEST(posts(a.qp.post(Write{filled(doomed.slice()), b.memory.remote()})));
    munmap(pages, size);
  }
  BOOST_TEST(completes(a.cq));
}

BOOST_FIXTURE_TEST_CASE(an_atomic_whose_response_is_lost_is_not_executed_twice, Simulated) {
  const Fault fault = inject(Rule{Kind::drop}.opcode(Opcode::response).count(2));
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(FetchAdd{b.memory.remote(), 1, filled(a.memory.slice(0, 8))})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(untouched(a.memory.slice(0, 8)));
  BOOST_TEST(std::to_integer<int>(b.memory.bytes()[0]) == 1);
}

BOOST_FIXTURE_TEST_CASE(uc_drops_a_broken_message_and_reuses_its_receive, Simulated) {
  const Fault fault = inject(Rule{Kind::drop}.after(1));
  auto [a, b] = connected_pair<Uc>(*this);
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(), 11})));
  BOOST_TEST(
      posts(a.qp.post(Send{a.memory.slice(0, 10000)}, Send{filled(a.memory.slice(20000, 5000))})));
  BOOST_TEST(completes(b.cq, {.id = 11, .bytes = 5000}));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 5000)));
  BOOST_TEST((completes(a.cq) && completes(a.cq)));
}

BOOST_FIXTURE_TEST_CASE(a_write_with_unequal_mtus_shows_only_as_an_event_and_flushes, Simulated) {
  Side<Rc> a{*this, host(0)};
  Side<Rc> b{*this, host(1)};
  QpAddress narrow = a.qp.address();
  narrow.mtu = 1024;
  a.qp.connect(b.qp.address());
  b.qp.connect(narrow);
  BOOST_TEST(posts(b.qp.post(Receive{}, Receive{})));
  BOOST_TEST(posts(
      a.qp.post(Write{.from = a.memory.slice(0, 4096), .to = b.memory.remote(), .immediate = 1})));
  BOOST_TEST(must(a.cq.wait()).vendor_error() == 0x8aU);
  BOOST_TEST(raises(b.device, IBV_EVENT_QP_ACCESS_ERR));
  BOOST_TEST(must(b.cq.wait()).vendor_error() == 0xf5U);
  BOOST_TEST(must(b.cq.wait()).vendor_error() == 0xf9U);
  BOOST_TEST(gives_reason(*this, "4096 bytes does not suit this QP's path MTU of 1024"));
}

BOOST_FIXTURE_TEST_CASE(a_wrong_address_is_explained, Simulated) {
  using Change = void (*)(QpAddress&);
  for (const auto& [change, reason] : std::initializer_list<std::pair<Change, const char*>>{
           {[](QpAddress& to) { to.number = 0x12; }, "no QP 0x12 on host 1"},
           {[](QpAddress& to) { to.lid = 77; }, "no port has its destination LID"},
           {[](QpAddress&) {}, "the QP is in RESET"}}) {
    Side<Rc> a{*this, host(0)};
    const Side<Rc> b{*this, host(1)};
    QpAddress address = b.qp.address();
    change(address);
    a.qp.connect(address);
    BOOST_TEST(posts(a.qp.post(Send{})));
    BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
    BOOST_TEST(gives_reason(*this, reason));
  }
}

BOOST_FIXTURE_TEST_CASE(a_missing_attribute_is_named, Simulated) {
  Side<Rc> a{*this, host(0)};
  a.qp.modify(Rc::Init{});
  auto change = detail::encode(Rc::ReadyToReceive{.peer = a.qp.address()}, a.device.port());
  BOOST_TEST(a.device.backend().modify_qp(a.qp.native(), &change.attr,
                                          change.mask & ~IBV_QP_MIN_RNR_TIMER) == EINVAL);
  BOOST_TEST(gives_reason(*this, "INIT to RTR: the mask lacks IBV_QP_MIN_RNR_TIMER"));
}

BOOST_AUTO_TEST_CASE(objects_run_out_at_the_adapters_limit) {
  Profile small = profile_named("connectx-5");
  small.max_qp = {2};
  const Fixture fabric{{.profile = small}};
  const Side<Rc> first{fabric, Host{0}};
  const Side<Rc> second{fabric, Host{0}};
  BOOST_TEST(error_from([&] { Side<Rc>(fabric, Host{0}); }).code() == ENOMEM);
  BOOST_TEST(gives_reason(fabric, "all 2 QPs are in use"));
}

/// Random RC traffic over a wire that loses, repeats, reorders and corrupts, beside a plain model.
class LossyTraffic {
 public:
  explicit LossyTraffic(std::uint64_t seed)
      : random_(seed),
        testbed_({.profile = profile_named("rxe"), .seed = seed}),
        pair_(connected_pair<Rc>(
            testbed_, {.capacity = {64, 64}, .memory = 2 * MiB, .first_psn = 0xffffff - seed % 300},
            {.retries = {.timeout = 10, .count = 7}})) {}

  void check() {
    auto& [a, b] = pair_;
    std::vector<Fault> faults;
    for (const Kind kind :
         {Kind::drop, Kind::duplicate, Kind::reorder, Kind::corrupt, Kind::delay}) {
      faults.push_back(testbed_.inject(Rule{kind}.probability(0.03)));
    }
    for (std::uint64_t id = 0; id < requests; ++id) post(id);
    for (std::uint64_t id = 0; id < requests; ++id) BOOST_TEST_REQUIRE(completes(a.cq, {id}));
    for (const std::uint64_t id : sends_) BOOST_TEST_REQUIRE(completes(b.cq, {id}));
    BOOST_TEST(stays_empty(b.cq, 1s));
    for (const auto& [slice, salt] : filled_) BOOST_TEST(holds_pattern(slice, salt));
    for (std::size_t i = 0; i < atomics_.size(); ++i) {
      std::uint64_t original = 0;
      std::memcpy(&original, atomics_[i].data(), sizeof original);
      BOOST_TEST(original == i);
    }
  }

 private:
  static constexpr std::uint64_t requests = 40;
  static constexpr std::size_t stride = 32 * KiB;

  void post(std::uint64_t id) {
    auto& [a, b] = pair_;
    const std::size_t size = random_() % 12000;
    const Slice here = a.memory.slice((id + 1) * stride, size);
    const Slice there = b.memory.slice((id + 1) * stride, size);
    const RemoteSlice remote = b.memory.remote().slice((id + 1) * stride, size);
    const auto salt = static_cast<unsigned>(id);
    switch (random_() % 4) {
      case 0:
        BOOST_TEST(posts(b.qp.post(Receive{there, id})));
        BOOST_TEST(posts(a.qp.post(Send{filled(here, salt), id})));
        sends_.push_back(id);
        filled_.emplace_back(there, salt);
        break;
      case 1:
        BOOST_TEST(posts(a.qp.post(Write{filled(here, salt), remote, id})));
        filled_.emplace_back(there, salt);
        break;
      case 2:
        filled(there, salt);
        BOOST_TEST(posts(a.qp.post(Read{remote, here, id})));
        filled_.emplace_back(here, salt);
        break;
      default:
        atomics_.push_back(a.memory.slice((id + 1) * stride, 8));
        BOOST_TEST(posts(a.qp.post(FetchAdd{b.memory.remote(), 1, atomics_.back(), id})));
    }
  }

  std::mt19937_64 random_;
  Testbed testbed_;
  std::pair<Side<Rc>, Side<Rc>> pair_;
  std::vector<std::uint64_t> sends_;
  std::vector<std::pair<Slice, unsigned>> filled_;
  std::vector<Slice> atomics_;
};

BOOST_AUTO_TEST_CASE(rc_executes_every_operation_once_and_in_order_on_a_bad_wire) {
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) { LossyTraffic{seed}.check(); }
  }
}

BOOST_AUTO_TEST_SUITE_END()
