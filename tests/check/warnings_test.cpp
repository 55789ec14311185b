#include "support.hpp"

BOOST_AUTO_TEST_SUITE(checker)
BOOST_AUTO_TEST_SUITE(warnings)
using namespace support;

/// The mistake gets one warning, which is misuse only if checking is strict. Its twin gets none.
static void check_warning(Misuse kind, std::string_view naming,
                          const std::function<void(const Testbed&, bool mistaken)>& body) {
  for (const auto& [mistaken, strict] : {std::pair{false, false}, {true, false}, {true, true}}) {
    TestbedOptions options = options_from_environment();
    options.strict = strict;
    const Testbed testbed{options};
    body(testbed, mistaken);
    const std::vector<MisuseReport>& found = strict ? testbed.misuse() : testbed.warnings();
    BOOST_TEST((strict ? testbed.warnings() : testbed.misuse()).empty());
    BOOST_TEST(found.size() == (mistaken ? 1U : 0U));
    for (const MisuseReport& report : found)
      BOOST_TEST((report.kind == kind && mentions(report.text, naming)), report.text);
  }
}

static constexpr auto too_deep = "has max_rd_atomic 8, and its peer has max_dest_rd_atomic 4";

BOOST_AUTO_TEST_CASE(more_reads_than_a_peer_in_the_same_context_takes) {
  check_warning(Misuse::read_depth_mismatch, too_deep, [](const Testbed& testbed, bool mistaken) {
    Side<Rc> side{testbed, Host{0}};
    QueuePair<Rc> peer{side.pd, side.cq};
    side.qp.connect(peer.address(),
                    {.outbound_reads = mistaken ? std::uint8_t{8} : std::uint8_t{4}});
    peer.connect(side.qp.address());
  });
}

BOOST_AUTO_TEST_CASE(more_reads_than_a_peer_on_another_host_takes,
                     *simulator_only("a real peer does not say")) {
  check_warning(Misuse::read_depth_mismatch, too_deep, [](const Testbed& testbed, bool mistaken) {
    auto [a, b] = connected_pair<Rc>(
        testbed, {}, {.outbound_reads = mistaken ? std::uint8_t{8} : std::uint8_t{4}});
    BOOST_TEST((posts(a.qp.post(Write{})) && completes(a.cq)));
  });
}

BOOST_AUTO_TEST_CASE(posting_on_after_a_refusal) {
  check_warning(
      Misuse::ignored_refusal, "refused send 1 with ENOMEM",
      [](const Testbed& testbed, bool mistaken) {
        auto [a, b] = connected_pair<Rc>(testbed);
        const Fault fault = testbed.inject(Rule{Kind::queue_full}.on(Host{0}));
        BOOST_TEST(a.qp.post(Write{.id = 1}).error == ENOMEM);
        BOOST_TEST((posts(a.qp.post(Write{.id = mistaken ? 2U : 1U})) && completes(a.cq)));
      });
}

BOOST_AUTO_TEST_CASE(waiting_for_a_refused_request) {
  check_warning(Misuse::ignored_refusal, "nothing can complete",
                [](const Testbed& testbed, bool mistaken) {
                  auto [a, b] = connected_pair<Rc>(testbed);
                  const Slice byte = a.memory.slice(0, 1);
                  std::vector<ibv_sge> too_many(200, byte.native());
                  ibv_send_wr wr{};
                  wr.sg_list = too_many.data();
                  wr.num_sge = static_cast<int>(too_many.size());
                  ibv_send_wr* refused = nullptr;
                  BOOST_TEST(ibv_post_send(a.qp.native(), &wr, &refused) != 0);
                  // With a receive posted, it may be waiting for that.
                  if (!mistaken) BOOST_TEST(posts(a.qp.post(Receive{})));
                  ibv_wc wc{};
                  int polled = 0;
                  for (int polls = 0; polls < 1000; ++polls)
                    polled += ibv_poll_cq(a.cq.native(), 1, &wc);
                  BOOST_TEST(polled == 0);
                });
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
