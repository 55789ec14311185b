#include "support.hpp"

// Memory windows and re-registration.
BOOST_AUTO_TEST_SUITE(conformance)
BOOST_FIXTURE_TEST_SUITE(windows, support::AnyAdapter)
using namespace support;

using Lendable = Region<Access::local_write | Access::windows>;

BOOST_AUTO_TEST_CASE(a_window_exists_only_of_the_types_that_the_adapter_has) {
  const ProtectionDomain pd{open(host(0))};
  if (!detail::has_windows(model))
    BOOST_TEST(error_from([&] { return MemoryWindow<1>{pd}; }).code() == EOPNOTSUPP);
  if (detail::has_type_2_windows(model)) {
    BOOST_TEST(MemoryWindow<2>{pd}.native()->type == IBV_MW_TYPE_2);
  } else {
    BOOST_TEST(error_from([&] { return MemoryWindow<2>{pd}; }).code() == EOPNOTSUPP);
  }
}

BOOST_AUTO_TEST_CASE(binding_a_type_1_window_again_ends_its_old_key, *needs_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Lendable region{b.pd, 8192};
  MemoryWindow<1> window{b.pd};
  BOOST_TEST(posts(window.bind(b.qp, region, {.offset = 100, .length = 3000, .id = 1})));
  BOOST_TEST(must(must(b.cq.wait(patience)).success()).opcode == IBV_WC_BIND_MW);
  const RemoteSlice old = window.remote();
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 3000)), old})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(holds_pattern(region.slice(100, 3000)));

  BOOST_TEST(posts(window.bind(b.qp, region, {.offset = 100, .length = 3000, .id = 2})));
  BOOST_TEST(completes(b.cq, {2}));
  BOOST_TEST(posts(a.qp.post(Read{window.remote(), a.memory.slice(4000, 3000)},
                             Write{a.memory.slice(0, 8), old})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(holds_pattern(a.memory.slice(4000, 3000)));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
}

BOOST_AUTO_TEST_CASE(a_write_past_a_windows_end_fails_where_the_profile_says, *needs_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Lendable region{b.pd, 8192};
  MemoryWindow<1> window{b.pd};
  BOOST_TEST(posts(window.bind(b.qp, region, {.length = 64})));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 65)), window.remote()})));
  BOOST_TEST(completes(
      a.cq, {.status = model.checks_window_bounds ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS}));
  BOOST_TEST(untouched(region.slice()) == model.checks_window_bounds);
  BOOST_TEST(b.device.backend().dereg_mr(region.native()) == model.bound_region_errno);
}

BOOST_AUTO_TEST_CASE(a_window_outside_its_region_fails_the_bind_or_the_access, *needs_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Lendable region{b.pd, 4096};
  MemoryWindow<1> window{b.pd};
  BOOST_TEST(posts(window.bind(b.qp, region, {.offset = 1, .length = 4096})));
  const bool checked = detail::checks_range_when_binding(model);
  BOOST_TEST(completes(b.cq, {.status = checked ? IBV_WC_MW_BIND_ERR : IBV_WC_SUCCESS}));
  if (!checked) {
    BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(0, 4096), window.remote()})));
    BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
  }
  BOOST_TEST(in_state(b.qp, IBV_QPS_ERR));
  BOOST_TEST(in_state(a.qp, checked ? IBV_QPS_RTS : IBV_QPS_ERR));
}

BOOST_AUTO_TEST_CASE(a_type_2_window_is_ended_from_either_side, *needs_type_2_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Lendable region{b.pd, 4096};
  MemoryWindow<2> window{b.pd};
  BOOST_TEST(posts(window.bind(b.qp, region, {.length = 4096})));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(posts(b.qp.post(Receive{})));
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 64)), window.remote()},
                             SendInvalidate{.key = window.remote().key})));
  BOOST_TEST(must(must(b.cq.wait(patience)).success()).invalidated.value_or(0) ==
             (model.flags_invalidation_as_checksum ? 0 : window.remote().key));
  BOOST_TEST(holds_pattern(region.slice(0, 64)));
  BOOST_TEST((completes(a.cq) && completes(a.cq)));

  BOOST_TEST(posts(window.bind(b.qp, region, {.length = 4096})));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(posts(b.qp.post(Invalidate{window.remote().key})));
  BOOST_TEST(must(must(b.cq.wait(patience)).success()).opcode == IBV_WC_LOCAL_INV);
  BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(0, 64), window.remote()})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
}

BOOST_AUTO_TEST_CASE(a_long_send_invalidates_too, *needs_type_2_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Lendable region{b.pd, 4096};
  MemoryWindow<2> window{b.pd};
  BOOST_TEST(posts(window.bind(b.qp, region, {.length = 4096})));
  BOOST_TEST(completes(b.cq));
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice()})));
  BOOST_TEST(posts(
      a.qp.post(SendInvalidate{.from = filled(a.memory.slice(0, 5000)), .key = window.remote().key},
                Write{a.memory.slice(0, 64), window.remote()})));
  BOOST_TEST(completes(b.cq, {.bytes = 5000}));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
}

BOOST_AUTO_TEST_CASE(a_bound_type_2_window_cannot_be_bound_again, *needs_type_2_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  const Lendable region{b.pd, 4096};
  MemoryWindow<2> window{b.pd};
  for (const ibv_wc_status status : {IBV_WC_SUCCESS, IBV_WC_MW_BIND_ERR}) {
    BOOST_TEST(posts(window.bind(b.qp, region, {.length = 4096})));
    BOOST_TEST(completes(b.cq, {.status = status}));
  }
}

BOOST_AUTO_TEST_CASE(a_regions_own_key_cannot_be_invalidated, *needs_type_2_windows()) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Invalidate{a.memory.remote().key})));
  BOOST_TEST(completes(a.cq, {.status = model.bad_invalidate}));
}

BOOST_AUTO_TEST_CASE(reregistration_changes_memory_access_and_domain) {
  auto [a, b] = connected_pair<Rc>(*this);
  std::vector<std::byte> elsewhere(100);
  Region<> region{ProtectionDomain{b.device}, 4096};
  if (!model.has_rereg) {
    BOOST_TEST(error_from([&] { region.reregister(elsewhere); }).code() == EOPNOTSUPP);
    return;
  }
  region.reregister(elsewhere);
  region.reregister(b.pd);
  auto open_to_writes = std::move(region).reregister<Access::remote_write>();
  BOOST_TEST(posts(a.qp.post(Write{filled(a.memory.slice(0, 100)), open_to_writes.remote()})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST((elsewhere == pattern(100)));
  const auto closed = std::move(open_to_writes).reregister<Access::remote_read>();
  BOOST_TEST(posts(a.qp.post(Write{a.memory.slice(0, 100), closed.remote()})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()
