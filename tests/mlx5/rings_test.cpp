#include "mlx5/ring_program.hpp"
#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(mlx5_rings, support::RingProgram)
using namespace support;

namespace {

unsigned opcode_of(const mlx5_cqe64& cqe) { return cqe.op_own >> 4U; }

unsigned syndrome_of(const mlx5_cqe64& cqe) { return std::bit_cast<mlx5_err_cqe>(cqe).syndrome; }

mlx5_wqe_raddr_seg remote_segment(const RemoteSlice& slice) {
  return {htobe64(slice.address), htobe32(slice.key), 0};
}

template <std::size_t Size>
struct InlineSegment {
  __be32 length = htobe32(Size | MLX5_INLINE_SEG);
  std::array<std::byte, Size> bytes{};
};

}  // namespace

BOOST_AUTO_TEST_CASE(both_rings_wrap_with_inline_data_across_the_end) {
  // Three blocks, so that it meets the ring's end at every place.
  InlineSegment<156> payload;
  for (unsigned round = 0; round < 3 * completions.cqe_cnt; ++round) {
    std::ranges::copy(pattern(payload.bytes.size(), round), payload.bytes.begin());
    const std::uint16_t counter = produced;
    post(control(MLX5_OPCODE_RDMA_WRITE, 12), remote_segment(region.remote()), payload);
    run();
    const mlx5_cqe64 cqe = must(next_cqe());
    BOOST_TEST(opcode_of(cqe) == MLX5_CQE_REQ);
    BOOST_TEST(be16toh(cqe.wqe_counter) == counter);
    BOOST_TEST(be32toh(cqe.sop_drop_qpn) ==
               (unsigned{MLX5_OPCODE_RDMA_WRITE} << 24U | qp.number()));
    BOOST_TEST(holds_pattern(region.slice(0, 156), round));
    BOOST_TEST(!next_cqe());
  }
}

BOOST_AUTO_TEST_CASE(receives_follow_the_srqs_list_and_small_ones_are_scattered_inline) {
  post_receive(0, 5, data(200, 100));
  post_receive(5, 2, data(300, 100));
  filled(region.slice(0, 100));
  for (const auto& [index, length] : {std::pair{0, 100U}, std::pair{5, 32U}}) {
    post(control(MLX5_OPCODE_SEND, 2), data(0, length));
    run();
    const mlx5_cqe64 cqe = must(next_cqe());
    BOOST_TEST(opcode_of(cqe) == MLX5_CQE_RESP_SEND);
    BOOST_TEST(be16toh(cqe.wqe_counter) == index);
    BOOST_TEST(be32toh(cqe.byte_cnt) == length);
    BOOST_TEST(((cqe.op_own & MLX5_INLINE_SCATTER_32) != 0) == (length == 32));
    BOOST_TEST((std::memcmp(&cqe, region.bytes().data(), 32) == 0) == (length == 32));
    BOOST_TEST(opcode_of(must(next_cqe())) == MLX5_CQE_REQ);
  }
  BOOST_TEST(holds_pattern(region.slice(200, 100)));
}

BOOST_AUTO_TEST_CASE(an_error_cqe_has_both_syndromes_and_later_wqes_flush) {
  post(control(MLX5_OPCODE_SEND, 2), data(0, 8));
  post(control(MLX5_OPCODE_NOP, 1));
  run();
  const mlx5_cqe64 failed = must(next_cqe());
  BOOST_TEST(opcode_of(failed) == MLX5_CQE_REQ_ERR);
  BOOST_TEST(syndrome_of(failed) == MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR);
  BOOST_TEST(std::bit_cast<mlx5_err_cqe>(failed).vendor_err_synd == 0x87);
  BOOST_TEST(syndrome_of(must(next_cqe())) == MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
}

BOOST_AUTO_TEST_CASE(a_malformed_wqe_gives_an_error_cqe_and_a_reason) {
  using Case = std::pair<const char*, void (*)(RingProgram&)>;
  const std::array cases{
      Case{"size is 0", [](RingProgram& p) { p.post(p.control(MLX5_OPCODE_SEND, 0)); }},
      Case{"past the doorbell", [](RingProgram& p) { p.post(p.control(MLX5_OPCODE_SEND, 5)); }},
      Case{"opcode is unknown", [](RingProgram& p) { p.post(p.control(0x7f, 1)); }},
      Case{"ends before", [](RingProgram& p) { p.post(p.control(MLX5_OPCODE_ATOMIC_FA, 2)); }},
      Case{"inline segment reaches past",
           [](RingProgram& p) { p.post(p.control(MLX5_OPCODE_SEND, 2), InlineSegment<13>{}); }},
      Case{"another QP's number",
           [](RingProgram& p) { p.post(mlx5_wqe_ctrl_seg{0, htobe32(0x99901), 0, 0, 0, 0}); }}};
  for (const auto& [reason, spoil] : cases) {
    BOOST_TEST_INFO_SCOPE(reason);
    RingProgram program;
    spoil(program);
    program.run();
    BOOST_TEST(syndrome_of(must(program.next_cqe())) == MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
    BOOST_TEST(program.qp.state() == IBV_QPS_ERR);
    BOOST_TEST(mentions(program.network->trace()->reasons().at(0), reason));
  }
}

BOOST_AUTO_TEST_CASE(a_cq_overruns_by_its_consumer_index) {
  tells_consumer_index = false;
  for (unsigned round = 0; round <= completions.cqe_cnt; ++round) {
    BOOST_TEST(!device.next_event());
    post(control(MLX5_OPCODE_NOP, 1));
    run();
    BOOST_TEST(next_cqe().has_value() == (round < completions.cqe_cnt));
  }
  BOOST_TEST(raises(device, IBV_EVENT_CQ_ERR));
}

BOOST_AUTO_TEST_CASE(verbs_still_work_on_queues_whose_rings_the_program_has) {
  BOOST_TEST(posts(qp.post(Write{region.slice(0, 8), region.remote().slice(8, 8), 42})));
  run();
  BOOST_TEST(completes(cq, {.id = 42}));
}

BOOST_AUTO_TEST_CASE(a_qp_takes_its_unpolled_completions_with_it_when_it_is_reset_or_destroyed) {
  const auto write = [&](const QueuePair<Rc>& sender, std::uint64_t id) {
    BOOST_TEST(posts(sender.post(Write{region.slice(0, 8), region.remote().slice(8, 8), id})));
    run();
  };
  std::optional<QueuePair<Rc>> destroyed{std::in_place, pd, cq};
  destroyed->connect(destroyed->address());
  QueuePair<Rc> reset{pd, cq};
  reset.connect(reset.address());
  write(*destroyed, 1);
  write(qp, 2);
  write(reset, 3);
  write(qp, 4);
  destroyed.reset();
  reset.modify(ToReset{});
  BOOST_TEST(completes(cq, {.id = 2}));
  BOOST_TEST(completes(cq, {.id = 4}));
  BOOST_TEST(!cq.wait(1ms));
}

BOOST_AUTO_TEST_CASE(each_completion_keeps_its_own_timestamp) {
  const TimedCompletionQueue timed{device, 7};
  const mlx5dv_cq ring = ring_of(timed.native());
  QueuePair<Rc> sender{pd, timed};
  sender.connect(sender.address());
  for (int i = 0; i < 2; ++i) {
    BOOST_TEST(posts(sender.post(Write{region.slice(0, 8), region.remote().slice(8, 8)})));
    run();
  }
  for (const mlx5_cqe64& cqe : std::span{static_cast<mlx5_cqe64*>(ring.buf), 2})
    BOOST_TEST(must(timed.poll_timed()).ticks == be64toh(cqe.timestamp));
}

BOOST_AUTO_TEST_CASE(a_cq_can_be_polled_while_its_destruction_waits_for_an_acknowledgement) {
  const CompletionChannel channel{device};
  ibv_cq* doomed = direct->create_cq(device.native(), 7, nullptr, channel.native(), 0);
  ring_of(doomed);
  ++mlx5::sim::as<mlx5::sim::Cq>(doomed).notifications_taken;
  network->scheduler().spawn("another thread", [&] {
    ibv_wc wc{};
    BOOST_TEST(ibv_poll_cq(doomed, 1, &wc) == 0);
    BOOST_TEST(ibv_req_notify_cq(doomed, 0) == 0);
    direct->ack_cq_events(doomed, 1);
  });
  const std::size_t before = direct->ring_count();
  BOOST_TEST(direct->destroy_cq(doomed) == 0);
  BOOST_TEST(direct->ring_count() == before - 1);
}

BOOST_AUTO_TEST_SUITE_END()
