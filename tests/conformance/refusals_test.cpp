#include <sys/mman.h>

#include <array>

#include "support.hpp"

// Calls that fail at once.
BOOST_AUTO_TEST_SUITE(conformance)
BOOST_FIXTURE_TEST_SUITE(refusals, support::AnyAdapter)
using namespace support;

BOOST_AUTO_TEST_CASE(the_device_reports_its_profiles_parameters) {
  const Device device = open(host(0));
  const ibv_device_attr& limits = device.limits();
  for (const auto& [reported, parameter] :
       {std::pair{limits.max_qp, model.max_qp},
        {limits.max_qp_wr, model.max_qp_wr},
        {limits.max_sge, model.max_sge},
        {limits.max_sge_rd, model.max_sge_rd},
        {limits.max_cq, model.max_cq},
        {limits.max_cqe, model.max_cqe},
        {limits.max_mr, model.max_mr},
        {limits.max_pd, model.max_pd},
        {limits.max_ah, model.max_ah},
        {limits.max_srq, model.max_srq},
        {limits.max_srq_wr, model.max_srq_wr},
        {limits.max_srq_sge, model.max_srq_sge},
        {limits.max_qp_rd_atom, model.max_inbound_reads},
        {limits.max_qp_init_rd_atom, model.max_outbound_reads}}) {
    BOOST_TEST(static_cast<std::uint32_t>(reported) == parameter.value);
  }
  BOOST_TEST(device.port().mtu == model.active_mtu.value);
  BOOST_TEST(device.port().max_message == model.max_message.value);
}

BOOST_AUTO_TEST_CASE(create_qp_stops_exactly_at_each_limit) {
  const Side<Rc> a{*this, host(0)};
  const auto code_for = [&](QpCapacity capacity) {
    try {
      const QueuePair<Rc> qp{a.pd, a.cq, {capacity}};
      return 0;
    } catch (const Error& error) {
      return error.code();
    }
  };
  BOOST_TEST(code_for({.send_sges = model.max_sge, .receive_sges = model.max_sge}) == 0);
  BOOST_TEST(code_for({.send_sges = model.max_sge + 1}) == EINVAL);
  BOOST_TEST(code_for({.receive_sges = model.max_sge + 1}) == EINVAL);
  BOOST_TEST(code_for({.sends = detail::deepest_queue(model) + 1}) == EINVAL);
  BOOST_TEST(code_for({.receives = detail::deepest_queue(model) + 1}) == EINVAL);
  BOOST_TEST(code_for({.inline_bytes = model.max_inline}) == 0);
  BOOST_TEST(code_for({.inline_bytes = model.max_inline + 1}) ==
             (model.max_inline > 0 ? EINVAL : 0));
}

BOOST_AUTO_TEST_CASE(create_cq_stops_at_max_cqe) {
  const Device device = open(host(0));
  BOOST_TEST(CompletionQueue(device, 5080).capacity() >= 5080);
  BOOST_TEST(error_from([&] { CompletionQueue(device, device.limits().max_cqe + 1); }).code() ==
             EINVAL);
  BOOST_TEST(error_from([&] { CompletionQueue(device, 0); }).code() == EINVAL);
}

BOOST_AUTO_TEST_CASE(reg_mr_needs_mapped_memory_and_consistent_access) {
  const Side<Rc> a{*this, host(0)};
  Backend& backend = a.device.backend();
  BOOST_TEST(backend.reg_mr(a.pd.native(), a.memory.bytes().data(), 64, 0,
                            IBV_ACCESS_REMOTE_WRITE) == nullptr);
  BOOST_TEST(errno == EINVAL);
  // The first pages are never mapped.
  const std::span unmapped{reinterpret_cast<std::byte*>(0x1000),
                           64};  // NOLINT(performance-no-int-to-ptr)
  BOOST_TEST(error_from([&] { Region<>(a.pd, unmapped); }).code() == EFAULT);
}

BOOST_AUTO_TEST_CASE(modify_qp_refuses_skipped_states_and_wrong_masks) {
  Side<Rc> a{*this, host(0)};
  const Error skipped =
      error_from([&] { a.qp.modify(Rc::ReadyToReceive{.peer = a.qp.address()}); });
  BOOST_TEST(skipped.code() == EINVAL);
  BOOST_TEST(mentions(skipped.what(), "from RESET to RTR"));
  BOOST_TEST(error_from([&] { a.qp.modify(ToError{}); }).code() == EINVAL);

  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_INIT;
  attr.port_num = 1;
  const int needed = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  Backend& backend = a.device.backend();
  BOOST_TEST(backend.modify_qp(a.qp.native(), &attr, needed & ~IBV_QP_PORT) == EINVAL);
  BOOST_TEST(backend.modify_qp(a.qp.native(), &attr, needed | IBV_QP_QKEY) == EINVAL);
  BOOST_TEST(in_state(a.qp, IBV_QPS_RESET));
  BOOST_TEST(backend.modify_qp(a.qp.native(), &attr, needed) == 0);
}

BOOST_AUTO_TEST_CASE(a_path_without_a_gid_is_refused_only_on_roce) {
  const Side<Rc> a{*this, host(0)};
  ibv_ah_attr path{};
  path.dlid = 2;
  path.port_num = 1;
  ibv_ah* ah = a.device.backend().create_ah(a.pd.native(), &path);
  BOOST_TEST((ah == nullptr) == (model.network == Network::roce));
  if (ah != nullptr) BOOST_TEST(a.device.backend().destroy_ah(ah) == 0);
}

BOOST_AUTO_TEST_CASE(objects_in_use_cannot_be_destroyed) {
  const Side<Rc> a{*this, host(0)};
  BOOST_TEST(a.device.backend().destroy_cq(a.cq.native()) == EBUSY);
  BOOST_TEST(a.device.backend().dealloc_pd(a.pd.native()) == EBUSY);
}

BOOST_AUTO_TEST_CASE(posting_needs_the_right_state) {
  Side<Rc> a{*this, host(0)};
  tolerate(Misuse::sends_outstanding);
  BOOST_TEST(posts(a.qp.post(Receive{}), model.refuses_early_receives ? EINVAL : 0));
  a.qp.modify(Rc::Init{});
  BOOST_TEST(posts(a.qp.post(Receive{})));
  BOOST_TEST(posts(a.qp.post(Send{}), model.refuses_early_sends ? model.bad_send_errno.value : 0));
}

BOOST_AUTO_TEST_CASE(a_batch_stops_at_its_first_bad_request) {
  auto [a, b] = connected_pair<Rc>(*this);
  const std::vector too_many(a.qp.capacity().send_sges + 1, a.memory.slice(0, 1));
  const Posted posted = a.qp.post(Write{.id = 1}, Write{.from = too_many, .id = 2}, Write{.id = 3});
  BOOST_TEST(posts(posted, model.bad_send_errno));
  BOOST_TEST(posted.count == 1U);
  BOOST_TEST(completes(a.cq, {1}));
  BOOST_TEST(stays_empty(a.cq));
  BOOST_TEST(posts(a.qp.post(Write{Inline{pattern(a.qp.capacity().inline_bytes + 1)}}),
                   model.bad_send_errno));
}

BOOST_AUTO_TEST_CASE(a_full_receive_queue_gives_enomem) {
  auto [a, b] = connected_pair<Rc>(*this, {.capacity = {.receives = 7}});
  const Posted posted = b.qp.post(std::vector<Receive>(1000));
  BOOST_TEST(posts(posted, ENOMEM));
  BOOST_TEST(posted.count == b.qp.capacity().receives);
}

BOOST_AUTO_TEST_CASE(unsignalled_sends_keep_their_slots_where_the_profile_says) {
  tolerate(Misuse::never_signalled);
  tolerate(Misuse::sends_outstanding);
  auto [a, b] = connected_pair<Rc>(*this, {.capacity = {.sends = 7}});
  const std::vector<Write> all(a.qp.capacity().sends, Write{.signalled = false});
  BOOST_TEST(posts(a.qp.post(all)));
  a.device.sleep_for(100ms);
  BOOST_TEST(posts(a.qp.post(Write{}), model.frees_send_slots_on_poll ? ENOMEM : 0));
}

BOOST_AUTO_TEST_CASE(destroying_a_qp_purges_its_completions_where_the_profile_says) {
  tolerate(Misuse::sends_outstanding);
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Write{})));
  a.device.sleep_for(100ms);
  static_cast<void>(QueuePair<Rc>{std::move(a.qp)});
  BOOST_TEST((model.purges_completions ? stays_empty(a.cq) : completes(a.cq)));
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
