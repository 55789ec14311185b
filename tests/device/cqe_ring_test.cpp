#include <verbsim/device/cqe_ring.hpp>

#include <array>
#include <deque>
#include <random>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(cqe_ring)
using verbsim::detail::sim::Cqe;
using verbsim::detail::sim::CqeRing;
using verbsim::detail::sim::Qp;

/// The model searches all its entries whenever a QP goes.
static void compare_with_model(bool purges, std::uint32_t seed) {
  std::mt19937 random{seed};
  std::array<std::max_align_t, 12> places{};
  CqeRing ring;
  std::deque<Cqe> model;
  for (std::uint64_t step = 0; step < 2000; ++step) {
    Qp* qp = reinterpret_cast<Qp*>(&places.at(random() % places.size()));
    const auto action = random() % 10;
    if (action < 6) {
      model.emplace_back(Cqe{{}, qp}).wc.wr_id = step;
      ring.extend() = model.back();
    } else if (action == 6) {
      ring.disown(qp, static_cast<std::size_t>(std::ranges::count(model, qp, &Cqe::qp)), purges);
      if (purges) std::erase_if(model, [&](const Cqe& entry) { return entry.qp == qp; });
      for (Cqe& entry : model) entry.qp = entry.qp == qp ? nullptr : entry.qp;
    } else if (!model.empty()) {
      BOOST_REQUIRE(ring.front().wc.wr_id == model.front().wc.wr_id);
      BOOST_REQUIRE(ring.front().qp == model.front().qp);
      ring.pop_front();
      model.pop_front();
    }
    BOOST_REQUIRE(ring.size() == model.size());
  }
}

BOOST_AUTO_TEST_CASE(a_poll_sees_no_trace_of_the_delay_in_dealing_with_a_gone_qp) {
  for (std::uint32_t seed = 1; seed <= 20; ++seed) compare_with_model(seed % 2 == 0, seed);
}

BOOST_AUTO_TEST_SUITE_END()
