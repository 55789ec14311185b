#include <verbsim/transport.hpp>

#include "support.hpp"

// Each recovery piece, without the endpoint.
BOOST_AUTO_TEST_SUITE(pieces)
using namespace support;
using namespace verbsim::transport;

BOOST_AUTO_TEST_CASE(backoff_doubles_up_to_its_cap_and_then_gives_up) {
  Backoff backoff{{.first = 1s, .longest = 4s, .give_up_after = 12s}};
  std::vector<Duration> attempts;
  for (auto next = backoff.failed(0s); next; next = backoff.failed(*next))
    attempts.push_back(*next);
  BOOST_TEST((attempts == std::vector<Duration>{1s, 3s, 7s, 11s, 15s}));
  backoff.succeeded();
  BOOST_TEST((backoff.failed(100s) == 101s));
  BOOST_TEST((backoff.failed(200s) == 202s));
}

BOOST_AUTO_TEST_CASE(the_filter_passes_each_number_once_and_in_order) {
  DuplicateFilter filter;
  BOOST_TEST((filter.accept(0) == Arrival::next));
  BOOST_TEST((filter.accept(0) == Arrival::duplicate));
  BOOST_TEST((filter.accept(2) == Arrival::early));
  BOOST_TEST((filter.accept(1) == Arrival::next));
}

BOOST_AUTO_TEST_CASE(credits_ignore_a_stale_grant) {
  CreditIssuer issuer{1};
  CreditBalance balance;
  balance.granted(issuer.total());
  balance.spend();
  BOOST_TEST(!balance.available());
  issuer.consumed();
  balance.granted(issuer.total());
  balance.granted(1);
  BOOST_TEST(balance.available());
}

BOOST_AUTO_TEST_CASE(sizes_agree_on_the_smaller_of_each) {
  const AgreedSizes sizes = agree({8192, 1U << 30U, 4096}, {3000, 1U << 30U, 1024});
  BOOST_TEST(sizes.largest_send == 3000U);
  BOOST_TEST(sizes.path_mtu == 1024U);
  BOOST_TEST(agree({8192, 1U << 30U, 4096}, {3000, 1U << 30U, 1024}, true).largest_send == 1024U);
  std::vector<std::size_t> lengths;
  split(pattern(7), 3, [&](std::span<const std::byte> piece) { lengths.push_back(piece.size()); });
  BOOST_TEST(lengths == (std::vector<std::size_t>{3, 3, 1}));
}

BOOST_FIXTURE_TEST_CASE(a_users_pool_is_a_fault_point, TwoHosts) {
  const Device device = open(host(0));
  DescriptorPool<int> mine{device.backend(), "mine", 8};
  DescriptorPool<int> other{device.backend(), "other", 4};
  const Fault fault = inject(descriptor_exhaustion(2).pool("mine"));
  int* first = mine.acquire();
  mine.acquire();
  BOOST_TEST(must(kind_of(error_from([&] { mine.acquire(); }))) == Kind::descriptor_exhaustion);
  mine.release(first);
  BOOST_CHECK_NO_THROW(mine.acquire());
  for (int i = 0; i < 4; ++i) other.acquire();
  BOOST_TEST(error_from([&] { other.acquire(); }).code() == ENOBUFS);
  BOOST_TEST(fault.fired() == 1U);
  BOOST_TEST(error_from([&] { DescriptorPool<int>(device.backend(), "odd", 1000); }).code() ==
             EINVAL);
}

BOOST_AUTO_TEST_CASE(negotiation_finds_each_limit_exactly) {
  const TwoHosts hosts{profile_named("x722")};
  const Side<Rc> side{hosts, Host{0}, {.cq_entries = 5010}};
  Journal journal;
  const std::array types{IBV_QPT_UD, IBV_QPT_RC};
  const Negotiated result =
      negotiate_queue_pair(side.pd, side.cq, types, {{5000, 10, 9, 2, 300}}, journal);
  BOOST_TEST(std::holds_alternative<QueuePair<Rc>>(result.qp));
  // The ring has 1790 free quanta, and a WQE takes one only with 1 SGE and 16 inline bytes.
  BOOST_TEST((result.accepted == QpCapacity{1790, 10, 1, 2, 16}));
  BOOST_TEST(journal.actions.size() == 4U);
  BOOST_TEST(journal.actions.back().what == "fell back from UD to RC");
}

BOOST_AUTO_TEST_CASE(fitting_shrinks_until_memlock_allows_or_nothing_is_left) {
  const TwoHosts hosts{profile_named("connectx-5")};
  const Device device = hosts.open(Host{0});
  const ProtectionDomain pd{device};
  const auto build = [&](const Footprint& sizes) {
    return std::pair{CompletionQueue{device, static_cast<int>(sizes.cq_entries)},
                     Region<>{pd, sizes.depth * sizes.buffer_size}};
  };
  Journal journal;
  const Fault fault = hosts.inject(memlock(64 * KiB));
  BOOST_TEST(fit_to_memlock({5080, 64, MiB}, journal, build).second.size() >= 16 * KiB);
  const Fault tighter = hosts.inject(memlock(8 * KiB));
  BOOST_TEST(error_from([&] { fit_to_memlock({5080, 64, MiB}, journal, build); }).code() == ENOMEM);
}

BOOST_AUTO_TEST_SUITE_END()
