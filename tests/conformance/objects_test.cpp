#include "support.hpp"

// What the kernel makes of handles and sizes.
BOOST_AUTO_TEST_SUITE(conformance)
BOOST_FIXTURE_TEST_SUITE(objects, support::AnyAdapter)
using namespace support;

BOOST_AUTO_TEST_CASE(an_unknown_handle_is_refused_and_its_object_lives_on) {
  auto [a, b] = connected_pair<Rc>(*this);
  Backend& backend = a.device.backend();
  const auto spoil = [&] {
    for (std::uint32_t* handle : {&a.pd.native()->handle, &a.cq.native()->handle,
                                  &a.qp.native()->handle, &a.memory.native()->handle})
      *handle ^= 0x5550000U;
  };
  spoil();
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_ERR;
  BOOST_TEST(backend.modify_qp(a.qp.native(), &attr, IBV_QP_STATE) == ENOENT);
  BOOST_TEST(backend.destroy_qp(a.qp.native()) == ENOENT);
  BOOST_TEST(backend.dereg_mr(a.memory.native()) == ENOENT);
  BOOST_TEST(backend.destroy_cq(a.cq.native()) == ENOENT);
  BOOST_TEST(backend.dealloc_pd(a.pd.native()) == ENOENT);
  BOOST_TEST(error_from([&] { return Region<Access::all>{a.pd, 64}; }).code() == ENOENT);
  spoil();
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 64)), b.memory.remote()})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(holds_pattern(b.memory.slice(0, 64)));
}

BOOST_AUTO_TEST_CASE(only_a_provider_that_posts_through_the_kernel_sees_a_qps_handle) {
  auto [a, b] = connected_pair<Rc>(*this);
  a.qp.native()->handle ^= 0x5550000U;
  const auto posted = a.qp.post(Write{a.memory.slice(0, 64), b.memory.remote()});
  a.qp.native()->handle ^= 0x5550000U;
  const bool in_software = model.layout == QueueLayout::rxe || model.layout == QueueLayout::rdmavt;
  BOOST_TEST(posts(posted, in_software ? ENOENT : 0));
  if (!in_software) BOOST_TEST(completes(a.cq));
}

BOOST_AUTO_TEST_CASE(an_xrc_send_qp_cannot_have_an_srq) {
  const Side<Rc> side{*this, host(0)};
  if (model.max_srq == 0) return;
  const SharedReceiveQueue srq{side.pd, 4};
  const auto make = [&] { return QueuePair<XrcSend>{side.pd, side.cq, {.srq = &srq}}; };
  BOOST_TEST(error_from(make).code() == EINVAL);
}

BOOST_AUTO_TEST_CASE(a_region_of_no_bytes_is_refused_only_at_a_page_boundary) {
  const Side<Rc> side{*this, host(0)};
  Backend& backend = side.device.backend();
  const auto at = [&](std::size_t offset) {
    std::byte* start = side.memory.slice().data() + offset;
    return backend.reg_mr(side.pd.native(), start, 0, reinterpret_cast<std::uintptr_t>(start), 0);
  };
  BOOST_TEST((at(0) == nullptr && errno == EINVAL));
  ibv_mr* empty = at(4);
  BOOST_TEST_REQUIRE(empty != nullptr);
  BOOST_TEST(backend.dereg_mr(empty) == 0);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
