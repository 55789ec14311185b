#include <verbsim/profile.hpp>

#include <verbsim/model/pinned_memory.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(layout)
using namespace support;

BOOST_AUTO_TEST_CASE(mlx5_rounds_and_pins_as_its_provider_does) {
  BOOST_TEST(detail::lay_out_cq(QueueLayout::mlx5, 5080).entries == 8191U);
  BOOST_TEST(detail::lay_out_cq(QueueLayout::mlx5, 5080).pinned == 512 * KiB);
  // 100 sends of 256 bytes round to 32 KiB, and 128 receives of 16 bytes add half a page.
  const auto qp = detail::lay_out_qp(QueueLayout::mlx5, {IBV_QPT_RC, {100, 100, 1, 1, 0}});
  BOOST_TEST(qp.pinned == 36 * KiB);
  BOOST_TEST(qp.granted.max_send_wr == 128U);
  BOOST_TEST(qp.granted.max_inline_data == 60U);
  BOOST_TEST(detail::lay_out_qp(QueueLayout::mlx5, {IBV_QPT_UD, {100, 0, 1, 0, 0}}).pinned ==
             16 * KiB);
  const Profile& mlx5 = profile_named("connectx-5");
  BOOST_TEST(detail::lay_out_srq(mlx5, {500, 1, 0}).pinned == 32 * KiB);
  BOOST_TEST(detail::lay_out_srq(mlx5, {32767, 1, 0}).pinned == MiB);
}

BOOST_AUTO_TEST_CASE(mlx5_stops_short_of_its_advertised_depth) {
  const Profile& mlx5 = profile_named("connectx-5");
  BOOST_TEST(detail::admit_capacity(mlx5, {IBV_QPT_RC, {8192, 1, 1, 1, 0}}).code == 0);
  BOOST_TEST(detail::admit_capacity(mlx5, {IBV_QPT_RC, {8193, 1, 1, 1, 0}}).code == EINVAL);
}

BOOST_AUTO_TEST_CASE(mlx5_sizes_a_wqe_for_the_operations_that_a_qp_may_post) {
  const Profile& mlx5 = profile_named("connectx-5");
  const auto shape = [](std::uint64_t ops, std::uint32_t inlined) {
    return detail::QpShape{IBV_QPT_RC, {16384, 1, 1, 1, inlined}, true, ops};
  };
  const auto granted = [&](std::uint64_t ops) {
    return detail::lay_out_qp(QueueLayout::mlx5, shape(ops, 0)).granted.max_inline_data;
  };
  constexpr auto usual = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
  BOOST_TEST(detail::admit_capacity(mlx5, shape(usual, 0)).code == 0);
  BOOST_TEST(detail::admit_capacity(mlx5, shape(IBV_QP_EX_WITH_BIND_MW, 0)).code == EINVAL);
  BOOST_TEST(granted(IBV_QP_EX_WITH_SEND) == 44U);
  BOOST_TEST(granted(usual) == 28U);
  BOOST_TEST(granted(IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD) == 12U);
  BOOST_TEST(detail::most_inline(mlx5, shape(usual, 0)) == 988U);
}

BOOST_AUTO_TEST_CASE(mellanox_grants_what_its_smallest_wqes_and_rings_hold) {
  const auto granted = [](QueueLayout layout, ibv_qp_type type, ibv_qp_cap asked) {
    const ibv_qp_cap cap = detail::lay_out_qp(layout, {type, asked}).granted;
    return fmt::format("{} {} {} {}", cap.max_recv_wr, cap.max_send_sge, cap.max_recv_sge,
                       cap.max_inline_data);
  };
  BOOST_TEST(granted(QueueLayout::mlx5, IBV_QPT_RC, {1, 1, 1, 1, 0}) == "4 1 1 60");
  BOOST_TEST(granted(QueueLayout::mlx5, IBV_QPT_RC, {1, 1, 1, 2, 0}) == "2 1 2 60");
  BOOST_TEST(granted(QueueLayout::mlx5, IBV_QPT_RC, {0, 0, 1, 1, 0}) == "0 1 0 0");
  BOOST_TEST(granted(QueueLayout::mlx4, IBV_QPT_RC, {1, 0, 1, 0, 0}) == "1 2 1 28");
  BOOST_TEST(granted(QueueLayout::mlx4, IBV_QPT_RC, {1, 1, 1, 3, 29}) == "1 6 4 88");
  BOOST_TEST(granted(QueueLayout::mlx4, IBV_QPT_UD, {1, 1, 1, 1, 0}) == "1 4 1 60");
  BOOST_TEST(detail::granted_srq_sges(QueueLayout::mlx5, 2) == 3U);
  BOOST_TEST(detail::granted_srq_sges(QueueLayout::mlx4, 2) == 2U);
}

BOOST_AUTO_TEST_CASE(irdma_limits_only_the_size_of_its_rings) {
  Profile e810 = profile_named("e810");
  const auto code_for = [&](ibv_qp_cap cap) {
    return detail::admit_capacity(e810, {IBV_QPT_UD, cap}).code;
  };
  BOOST_TEST(code_for({256, 4096, 1, 1, 0}) == 0);
  BOOST_TEST(code_for({4096, 32767, 1, 1, 0}) == 0);
  BOOST_TEST(code_for({1, 32768, 1, 1, 0}) == EINVAL);
  // With 13 SGEs, a WQE takes eight of the ring's 32768 quanta.
  BOOST_TEST(code_for({4063, 4095, 13, 13, 0}) == 0);
  BOOST_TEST(code_for({1, 4096, 1, 13, 0}) == EINVAL);
  BOOST_TEST(code_for({4064, 1, 13, 1, 0}) == EINVAL);
  e810.max_qp_wr = {100};
  BOOST_TEST(code_for({1, 101, 1, 1, 0}) == EINVAL);
}

BOOST_AUTO_TEST_CASE(every_profile_grants_at_least_the_depth_asked_for) {
  for (const Profile& profile : built_in_profiles()) {
    for (const std::uint32_t depth : {1U, 7U, 8U, 500U, 895U}) {
      const ibv_qp_cap cap{depth, depth, 3, 3, 0};
      BOOST_TEST(detail::admit_capacity(profile, {IBV_QPT_RC, cap}).code == 0);
      const ibv_qp_cap granted = detail::lay_out_qp(profile.layout, {IBV_QPT_RC, cap}).granted;
      BOOST_TEST(std::min(granted.max_send_wr, granted.max_recv_wr) >= depth, profile.name);
    }
  }
}

BOOST_AUTO_TEST_CASE(only_soft_roce_claims_to_have_been_measured) {
  for (const Profile& profile : built_in_profiles()) {
    BOOST_TEST((profile.max_cqe.basis == Basis::measured) == (profile.name == "rxe"));
  }
}

BOOST_AUTO_TEST_CASE(a_page_holds_64_doorbell_records) {
  detail::model::PinnedMemory pinned;
  const ibv_context context{};
  std::array<detail::model::Pin, 65> pins;
  for (detail::model::Pin& pin : pins) pin = pinned.pin({0, &context});
  BOOST_TEST(pinned.in_use() == 8192U);
  pins.front().reset();
  BOOST_TEST(pinned.in_use() == 4096U);
}

BOOST_AUTO_TEST_SUITE_END()
