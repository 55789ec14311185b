#include <sys/mman.h>

#include <verbsim/check/detail/checking_backend.hpp>

#include "support.hpp"

// Each mistake gets one report, and its corrected twin gets none.
BOOST_AUTO_TEST_SUITE(checker)
using namespace support;

using Ends = std::pair<Side<Rc>, Side<Rc>>;

static void check_twins(Misuse kind, std::string_view naming,
                        const std::function<void(Ends&, bool mistaken)>& body) {
  for (const bool mistaken : {false, true}) {
    const Testbed testbed{options_from_environment()};
    {
      Ends ends = connected_pair<Rc>(testbed);
      body(ends, mistaken);
    }
    for (const MisuseReport& report : testbed.misuse()) {
      BOOST_TEST((mistaken && report.kind == kind && mentions(report.text, naming)), report.text);
    }
    BOOST_TEST(testbed.misuse().size() == (mistaken ? 1U : 0U));
  }
}

BOOST_AUTO_TEST_CASE(a_buffer_changed_under_an_unsignalled_send) {
  check_twins(Misuse::buffer_changed, "(from ibv_reg_mr call 1) changed while send 7 of QP",
              [](Ends& ends, bool mistaken) {
                auto& [a, b] = ends;
                BOOST_TEST(posts(a.qp.post(Write{.from = a.memory.slice(0, 64),
                                                 .to = b.memory.remote(),
                                                 .id = 7,
                                                 .signalled = false},
                                           Write{})));
                filled(a.memory.slice(mistaken ? 63 : 64, 1));
                BOOST_TEST(completes(a.cq));
                filled(a.memory.slice(), 2);
              });
}

BOOST_AUTO_TEST_CASE(a_reply_frees_a_buffer_even_one_that_it_lands_in) {
  check_twins(Misuse::buffer_changed, "send 1", [](Ends& ends, bool mistaken) {
    auto& [a, b] = ends;
    BOOST_TEST(posts(a.qp.post(Receive{a.memory.slice(0, 64)})));
    BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(0, 64)}, Receive{b.memory.slice(0, 64)})));
    BOOST_TEST(posts(a.qp.post(Send{.from = a.memory.slice(0, 64), .signalled = false},
                               Send{.from = a.memory.slice(64, 64), .id = 1, .signalled = false})));
    BOOST_TEST((completes(b.cq) && completes(b.cq)));
    BOOST_TEST(posts(b.qp.post(Send{filled(b.memory.slice(64, 64))})));
    BOOST_TEST(completes(b.cq));
    if (mistaken) filled(a.memory.slice(64, 64));
    BOOST_TEST(completes(a.cq));
    filled(a.memory.slice(), 2);
  });
}

BOOST_AUTO_TEST_CASE(a_receive_that_nothing_fills_excuses_no_change) {
  check_twins(Misuse::buffer_changed, "send 1", [](Ends& ends, bool mistaken) {
    auto& [a, b] = ends;
    BOOST_TEST(posts(a.qp.post(Receive{a.memory.slice()})));
    BOOST_TEST(posts(a.qp.post(
        Write{.from = a.memory.slice(0, 64), .to = b.memory.remote(), .id = 1, .fenced = true})));
    if (mistaken) filled(a.memory.slice(0, 1));
    BOOST_TEST(completes(a.cq));
  });
}

BOOST_AUTO_TEST_CASE(a_region_deregistered_under_an_srq_with_no_qp_yet) {
  check_twins(Misuse::buffer_deregistered, "receive 3 of an SRQ", [](Ends& ends, bool mistaken) {
    std::optional<SharedReceiveQueue> srq{std::in_place, ends.first.pd, 4};
    const Region<> region{ends.first.pd, 64};
    BOOST_TEST(posts(srq->post(Receive{region.slice(), 3})));
    if (!mistaken) srq.reset();
  });
}

BOOST_AUTO_TEST_CASE(a_region_deregistered_under_a_receive) {
  check_twins(Misuse::buffer_deregistered,
              "(from ibv_reg_mr call 2) was deregistered while receive 3 of QP",
              [](Ends& ends, bool mistaken) {
                const Region<> region{ends.first.pd, 64};
                BOOST_TEST(posts(ends.first.qp.post(Receive{region.slice(), 3})));
                if (!mistaken) ends.first.qp.modify(ToError{});
              });
}

BOOST_AUTO_TEST_CASE(a_region_unmapped_while_registered) {
  check_twins(
      Misuse::region_unmapped, "(from ibv_reg_mr call 2) of 4 KiB", [](Ends& ends, bool mistaken) {
        auto* page = static_cast<std::byte*>(
            mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        std::optional<Region<>> region{std::in_place, ends.first.pd, std::span{page, 4096}};
        if (!mistaken) region.reset();
        munmap(page, 4096);
      });
}

BOOST_AUTO_TEST_CASE(a_cq_too_small_for_its_queues_together) {
  check_twins(
      Misuse::cq_too_small, "a CQ (from ibv_create_cq call 2) has 31 entries",
      [](Ends& ends, bool mistaken) {
        const CompletionQueue cq{ends.first.device, 31};
        const QueuePair<Rc> one{ends.first.pd, cq, {.capacity = {.sends = 8, .receives = 12}}};
        const QueuePair<Rc> other{ends.first.pd, cq, {.capacity = {.sends = 8, .receives = 12}}};
        if (!mistaken) cq.resize(32);
      });
}

BOOST_AUTO_TEST_CASE(a_send_queue_full_of_unsignalled_requests) {
  check_twins(Misuse::never_signalled, "(from ibv_create_qp call 1) has all",
              [](Ends& ends, bool mistaken) {
                const QueuePair<Rc>& qp = ends.first.qp;
                for (std::uint32_t left = qp.capacity().sends; left > 0; --left)
                  BOOST_TEST(posts(qp.post(Write{.signalled = !mistaken && left == 1})));
                if (!mistaken) BOOST_TEST(completes(ends.first.cq));
              });
}

BOOST_AUTO_TEST_CASE(an_event_left_unacknowledged) {
  check_twins(Misuse::unacknowledged_events,
              "a CQ (from ibv_create_cq call 2) was destroyed with 1",
              [](Ends& ends, bool mistaken) {
                const Device& device = ends.first.device;
                const CompletionChannel channel{device};
                const CompletionQueue cq{device, 64, &channel};
                QueuePair<Rc> qp{ends.first.pd, cq};
                qp.connect(qp.address());
                BOOST_TEST(cq.arm() == 0);
                BOOST_TEST(posts(qp.post(Write{})));
                BOOST_TEST(completes(cq));
                ibv_cq* fired = nullptr;
                void* unused = nullptr;
                while (device.backend().get_cq_event(channel.native(), &fired, &unused) == EAGAIN)
                  device.sleep_for(1ms);
                if (!mistaken) device.backend().ack_cq_events(fired, 1);
              });
}

BOOST_AUTO_TEST_CASE(an_object_leaked) {
  check_twins(Misuse::leak, "on host 1, a PD (from ibv_alloc_pd call 2) was still there",
              [](Ends& ends, bool mistaken) {
                const Device& device = ends.second.device;
                ibv_pd* pd = device.backend().alloc_pd(device.native());
                if (!mistaken) device.backend().dealloc_pd(pd);
              });
}

BOOST_AUTO_TEST_CASE(a_qp_destroyed_with_a_send_outstanding) {
  check_twins(Misuse::sends_outstanding, "(from ibv_create_qp call 1) was destroyed with 1 send",
              [](Ends& ends, bool mistaken) {
                BOOST_TEST(posts(ends.first.qp.post(Send{})));
                if (!mistaken) ends.first.qp.modify(ToError{});
              });
}

BOOST_AUTO_TEST_CASE(a_region_that_was_made_out_of_sight_may_be_deregistered) {
  const Fabric fabric;
  const std::shared_ptr<Backend> below = fabric.process(Host{0});
  int reports = 0;
  const Device device{std::make_shared<detail::CheckingBackend>(
      below, std::make_shared<detail::ThreadGuard>(), [&](const MisuseReport&) { ++reports; })};
  const ProtectionDomain pd{device};
  std::array<std::byte, 8> bytes{};
  ibv_mr* mr = below->reg_mr(pd.native(), bytes.data(), bytes.size(),
                             reinterpret_cast<std::uintptr_t>(bytes.data()), 0);
  BOOST_TEST(device.backend().dereg_mr(mr) == 0);
  BOOST_TEST(reports == 0);
}

BOOST_AUTO_TEST_SUITE_END()
