#include <verbsim/diagnose.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(diagnosis)
using namespace support;

struct Seen : Evidence {
  Seen& status(ibv_wc_status code, Queue queue = Queue::unknown) {
    ibv_wc wc{};
    wc.status = code;
    add(wc, queue);
    return *this;
  }
  Seen& event(ibv_event_type type) {
    add(type);
    return *this;
  }
  [[nodiscard]] Kind kind(const Profile* adapter = nullptr) const {
    return must(must(diagnose(*this, adapter)).kind);
  }
};

BOOST_AUTO_TEST_CASE(nothing_wrong_gives_no_diagnosis) {
  BOOST_TEST(!diagnose(Seen{}.status(IBV_WC_SUCCESS).event(IBV_EVENT_COMM_EST)));
}

BOOST_AUTO_TEST_CASE(the_error_is_found_behind_a_flood_of_flushes) {
  Seen seen;
  for (int i = 0; i < 100000; ++i) seen.status(IBV_WC_WR_FLUSH_ERR);
  BOOST_TEST(seen.event(IBV_EVENT_QP_LAST_WQE_REACHED).kind() == Kind::flushed);
  seen.status(IBV_WC_RETRY_EXC_ERR).status(IBV_WC_LOC_PROT_ERR);
  BOOST_TEST(seen.kind() == Kind::retry_exceeded);
  BOOST_TEST(must(diagnose(seen)).root.text() == "RETRY_EXC_ERR");
  BOOST_TEST(seen.symptoms().size() == 4U);
}

BOOST_AUTO_TEST_CASE(an_echo_gives_way_to_the_fault_behind_it) {
  const Diagnosis length = must(
      diagnose(Seen{}.status(IBV_WC_REM_INV_REQ_ERR).status(IBV_WC_LOC_LEN_ERR, Queue::receive)));
  BOOST_TEST(length.root.text() == "LOC_LEN_ERR on a receive");
  BOOST_TEST(Seen{}.event(IBV_EVENT_QP_ACCESS_ERR).kind() == Kind::remote_access);
  BOOST_TEST(Seen{}.event(IBV_EVENT_QP_ACCESS_ERR).status(IBV_WC_REM_INV_REQ_ERR).kind() ==
             Kind::length_error);
  BOOST_TEST(Seen{}.status(IBV_WC_RETRY_EXC_ERR).event(IBV_EVENT_PORT_ERR).kind() ==
             Kind::port_down);
  BOOST_TEST(Seen{}.event(IBV_EVENT_QP_FATAL).event(IBV_EVENT_CQ_ERR).kind() == Kind::cq_overrun);
}

BOOST_AUTO_TEST_CASE(an_overrun_explains_retry_exceeded_only_at_the_peer) {
  BOOST_TEST(Seen{}.status(IBV_WC_RETRY_EXC_ERR).event(IBV_EVENT_CQ_ERR).kind() ==
             Kind::retry_exceeded);
  Seen seen;
  seen.status(IBV_WC_RETRY_EXC_ERR).add(IBV_EVENT_CQ_ERR, "the peer");
  BOOST_TEST(seen.kind() == Kind::cq_overrun);
}

BOOST_AUTO_TEST_CASE(statuses_are_read_as_the_adapter_means_them) {
  const Profile* rxe = &profile_named("rxe");
  BOOST_TEST(Seen{}.status(IBV_WC_LOC_QP_OP_ERR, Queue::receive).kind(rxe) == Kind::length_error);
  BOOST_TEST(Seen{}.status(IBV_WC_LOC_QP_OP_ERR, Queue::send).kind(rxe) == Kind::local_protection);
  BOOST_TEST(Seen{}.status(IBV_WC_REM_OP_ERR).kind(rxe) == Kind::length_error);
  BOOST_TEST(Seen{}.status(IBV_WC_REM_OP_ERR).kind(&profile_named("connectx-5")) ==
             Kind::local_protection);
}

BOOST_AUTO_TEST_CASE(enomem_is_memlock_only_if_the_figures_allow) {
  const auto kind = [](const char* call, Memlock memlock, std::uint64_t pins) {
    return must(kind_of(Error{{.call = call, .code = ENOMEM, .memlock = memlock, .pins = pins}}));
  };
  BOOST_TEST(kind("ibv_create_qp", {64 * KiB, 60 * KiB}, 8 * KiB) == Kind::memlock);
  BOOST_TEST(kind("ibv_create_qp", {8 * MiB, 60 * KiB}, 8 * KiB) == Kind::resource_limit);
  BOOST_TEST(kind("ibv_create_qp", {}, 8 * KiB) == Kind::resource_limit);
  BOOST_TEST(kind("ibv_post_send", {}, 0) == Kind::queue_full);
}

BOOST_AUTO_TEST_CASE(an_unknown_failure_is_reported_without_a_guess) {
  const Diagnosis unknown =
      must(diagnose(Seen{}.status(IBV_WC_WR_FLUSH_ERR).status(IBV_WC_GENERAL_ERR)));
  BOOST_TEST(!unknown.kind);
  BOOST_TEST(unknown.root.text() == "GENERAL_ERR");
}

BOOST_AUTO_TEST_SUITE_END()
