// From the WQEs that a program has written to work requests. No byte of them is taken on trust.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <utility>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/detail/send_extension.hpp>

namespace verbsim::mlx5 {

using detail::Transport;

/// A WQE is a run of segments, and a send WQE starts a block (WQEBB) of its ring.
inline constexpr std::size_t segment_size = 16;
inline constexpr std::size_t block_size = MLX5_SEND_WQE_BB;
inline constexpr std::size_t most_segments = 63;

template <class Segment>
Segment load(std::span<const std::byte> bytes) {
  Segment segment{};
  std::memcpy(&segment, bytes.data(), std::min(sizeof segment, bytes.size()));
  return segment;
}

inline ibv_sge sge_of(const mlx5_wqe_data_seg& segment) {
  const std::uint32_t length = be32toh(segment.byte_count) & ~std::uint32_t{MLX5_INLINE_SEG};
  const std::uint32_t key = be32toh(segment.lkey);
  // A length of 0 stands for 2 GiB. A key near `inline_key` is invalid, and must stay so.
  return {be64toh(segment.addr), length != 0 ? length : 1U << 31U,
          key >> 8U != detail::inline_key >> 8U ? key : 0};
}

/// The buffers of a receive WQE, of which there are at most as many as `into` has room for.
inline std::span<ibv_sge> decode_scatter_list(std::span<const std::byte> segments,
                                              std::span<ibv_sge> into) {
  std::size_t count = 0;
  for (; !segments.empty() && count < into.size(); segments = segments.subspan(segment_size)) {
    const auto segment = load<mlx5_wqe_data_seg>(segments);
    if (be32toh(segment.lkey) == MLX5_INVALID_LKEY) break;
    into[count++] = sge_of(segment);
  }
  return into.first(count);
}

/// As the provider fills it in for an address handle.
inline mlx5_wqe_av address_vector(const ibv_ah_attr& path, bool ethernet) {
  mlx5_wqe_av vector{};
  vector.stat_rate_sl = static_cast<std::uint8_t>(ethernet ? (path.sl & 7U) << 1U : path.sl & 15U);
  if (!ethernet) vector.fl_mlid = path.src_path_bits & 0x7fU;
  // On RoCE v2 the field holds the UDP source port.
  vector.rlid = htobe16(ethernet ? std::uint16_t{0xc000} : path.dlid);
  if (path.is_global == 0) return vector;
  vector.tclass = path.grh.traffic_class;
  vector.hop_limit = path.grh.hop_limit;
  vector.grh_gid_fl = htobe32((ethernet ? 0 : 1U << 30U) | unsigned{path.grh.sgid_index} << 20U |
                              (path.grh.flow_label & 0xfffffU));
  std::memcpy(&vector.rgid, &path.grh.dgid, sizeof vector.rgid);
  return vector;
}

inline ibv_ah_attr path_of(const mlx5_wqe_av& vector, bool ethernet) {
  const std::uint32_t grh = be32toh(vector.grh_gid_fl);
  ibv_ah_attr path{};
  path.dlid = ethernet ? 0 : be16toh(vector.rlid);
  path.sl = static_cast<std::uint8_t>((vector.stat_rate_sl & 15U) >> (ethernet ? 1U : 0U));
  path.is_global = ethernet || (grh >> 30U & 1U) != 0 ? 1 : 0;
  if (path.is_global == 0) return path;
  std::memcpy(&path.grh.dgid, &vector.rgid, sizeof vector.rgid);
  path.grh.sgid_index = static_cast<std::uint8_t>(grh >> 20U);
  path.grh.traffic_class = vector.tclass;
  path.grh.hop_limit = vector.hop_limit;
  return path;
}

/// What decoding needs to know of a QP.
struct SendQueueInfo {
  Transport transport = Transport::rc;
  std::uint32_t qp_number = 0;
  bool ethernet = false;
};

/// Decodes one send WQE after another. Each result points into the decoder, and lasts until the
/// next.
class SendDecoder {
 public:
  struct Decoded {
    /// A malformed WQE gives a request that the adapter fails in its turn.
    ibv_send_wr& wr;
    std::uint16_t blocks;
    std::uint8_t opcode;  // As the WQE has it.
  };

  /// `ring` has a power of two of blocks. The doorbell covers `rung` of them from `counter` on.
  Decoded decode(std::span<const std::byte> ring, std::uint16_t counter, std::uint16_t rung,
                 const SendQueueInfo& queue) {
    const std::size_t start = counter * block_size % ring.size();
    const auto control = load<mlx5_wqe_ctrl_seg>(ring.subspan(start));
    const std::size_t size = (be32toh(control.qpn_ds) & most_segments) * segment_size;
    const std::size_t blocks = (size + block_size - 1) / block_size;
    const std::size_t available = std::min<std::size_t>(rung, ring.size() / block_size);
    wr_ = {};
    extension_ = {};
    const char* defect = check(control, counter, queue);
    if (blocks == 0) defect = "the WQE's size is 0";
    if (blocks > available) defect = "the WQE reaches past the doorbell, or round the whole ring";
    if (defect == nullptr) {
      // The copy joins a WQE that wraps, and keeps the program from changing it meanwhile.
      const std::size_t before_end = std::min(size, ring.size() - start);
      std::memcpy(copy_.data(), &ring[start], before_end);
      std::memcpy(copy_.data() + before_end, ring.data(), size - before_end);
      rest_ = std::span{copy_}.first(size).subspan(segment_size);
      defect = read_segments(control, queue);
    }
    if (defect != nullptr) {
      wr_ = {};
      wr_.opcode = detail::no_operation;
      extension_ = {.defect = defect};
    }
    wr_.send_flags |= detail::send_is_raw | flags_of(control);
    detail::extend(wr_, extension_);
    return {wr_, static_cast<std::uint16_t>(std::clamp<std::size_t>(blocks, 1, available)),
            static_cast<std::uint8_t>(be32toh(control.opmod_idx_opcode))};
  }

 private:
  static constexpr const char* too_short = "the WQE ends before the segments that it needs";

  static const char* check(const mlx5_wqe_ctrl_seg& control, std::uint16_t counter,
                           const SendQueueInfo& queue) {
    if (be32toh(control.qpn_ds) >> 8U != queue.qp_number) return "the WQE has another QP's number";
    if ((be32toh(control.opmod_idx_opcode) >> 8U & 0xffffU) != counter)
      return "the WQE's index is not its place in the send queue";
    return nullptr;
  }

  static unsigned flags_of(const mlx5_wqe_ctrl_seg& control) {
    const auto flag = [&](unsigned bit, unsigned verbs) {
      return (control.fm_ce_se & bit) != 0 ? verbs : 0;
    };
    return flag(MLX5_WQE_CTRL_CQ_UPDATE, IBV_SEND_SIGNALED) |
           flag(MLX5_WQE_CTRL_SOLICITED, IBV_SEND_SOLICITED) |
           flag(MLX5_WQE_CTRL_FENCE, IBV_SEND_FENCE);
  }

  static std::optional<ibv_wr_opcode> opcode_of(const mlx5_wqe_ctrl_seg& control) {
    switch (be32toh(control.opmod_idx_opcode) & 0xffU) {
      case MLX5_OPCODE_NOP: return detail::no_operation;
      case MLX5_OPCODE_SEND: return IBV_WR_SEND;
      case MLX5_OPCODE_SEND_IMM: return IBV_WR_SEND_WITH_IMM;
      case MLX5_OPCODE_SEND_INVAL: return IBV_WR_SEND_WITH_INV;
      case MLX5_OPCODE_RDMA_WRITE: return IBV_WR_RDMA_WRITE;
      case MLX5_OPCODE_RDMA_WRITE_IMM: return IBV_WR_RDMA_WRITE_WITH_IMM;
      case MLX5_OPCODE_RDMA_READ: return IBV_WR_RDMA_READ;
      case MLX5_OPCODE_ATOMIC_CS: return IBV_WR_ATOMIC_CMP_AND_SWP;
      case MLX5_OPCODE_ATOMIC_FA: return IBV_WR_ATOMIC_FETCH_AND_ADD;
      default: return std::nullopt;
    }
  }

  template <class Segment>
  std::optional<Segment> take(std::size_t size = sizeof(Segment)) {
    if (rest_.size() < size) return std::nullopt;
    return load<Segment>(std::exchange(rest_, rest_.subspan(size)).first(size));
  }

  /// These return the defect, if there is one.
  const char* read_segments(const mlx5_wqe_ctrl_seg& control, const SendQueueInfo& queue) {
    const auto opcode = opcode_of(control);
    if (!opcode) return "the WQE's opcode is unknown, or is not simulated";
    wr_.opcode = *opcode;
    if (*opcode == detail::no_operation) return nullptr;
    wr_.imm_data = *opcode == IBV_WR_SEND_WITH_INV ? be32toh(control.imm) : control.imm;
    if (!read_destination(queue) || !read_remote_memory()) return too_short;
    return read_data();
  }

  bool read_destination(const SendQueueInfo& queue) {
    if (queue.transport == Transport::xrc_send) {
      const auto number = take<__be32>(segment_size);
      wr_.qp_type.xrc.remote_srqn = be32toh(number.value_or(0));
      return number.has_value();
    }
    const detail::TransportTraits& traits = detail::traits_of(queue.transport);
    if (traits.connected) return true;
    // A compact vector ends before the GRH's fields.
    const bool whole = (be32toh(load<mlx5_wqe_av>(rest_).dqp_dct) & MLX5_EXTENDED_UD_AV) != 0;
    const auto vector = take<mlx5_wqe_av>(whole ? sizeof(mlx5_wqe_av) : segment_size);
    if (!vector) return false;
    path_ = path_of(*vector, queue.ethernet);
    extension_.path = &path_;
    extension_.qp = be32toh(vector->dqp_dct) & detail::qp_mask;
    extension_.key = traits.datagram ? be32toh(vector->key.qkey.qkey) : be64toh(vector->key.dc_key);
    return true;
  }

  [[nodiscard]] bool is_atomic() const {
    return wr_.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr_.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  }

  bool read_remote_memory() {
    if (wr_.opcode == IBV_WR_SEND || wr_.opcode == IBV_WR_SEND_WITH_IMM ||
        wr_.opcode == IBV_WR_SEND_WITH_INV)
      return true;
    const auto remote = take<mlx5_wqe_raddr_seg>();
    if (!remote) return false;
    wr_.wr.rdma = {be64toh(remote->raddr), be32toh(remote->rkey)};
    if (!is_atomic()) return true;
    const auto operands = take<mlx5_wqe_atomic_seg>();
    if (!operands) return false;
    const bool adds = wr_.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    wr_.wr.atomic = {be64toh(remote->raddr), be64toh(adds ? operands->swap_add : operands->compare),
                     be64toh(operands->swap_add), be32toh(remote->rkey)};
    return true;
  }

  const char* read_data() {
    std::size_t count = 0;
    std::size_t inlined = 0;
    while (!rest_.empty()) {
      const auto segment = load<mlx5_wqe_data_seg>(rest_);
      const std::uint32_t header = be32toh(segment.byte_count);
      std::size_t size = segment_size;
      if ((header & MLX5_INLINE_SEG) == 0) {
        sges_.at(count++) = sge_of(segment);
      } else {
        const std::uint32_t length = header & ~std::uint32_t{MLX5_INLINE_SEG};
        size = (sizeof header + length + segment_size - 1) / segment_size * segment_size;
        if (size > rest_.size()) return "an inline segment reaches past the WQE's end";
        sges_.at(count++) = {reinterpret_cast<std::uintptr_t>(&rest_[sizeof header]), length,
                             detail::inline_key};
        ++inlined;
      }
      rest_ = rest_.subspan(size);
    }
    if (inlined != 0 && (is_atomic() || wr_.opcode == IBV_WR_RDMA_READ))
      return "a read or atomic has an inline segment";
    wr_.sg_list = sges_.data();
    wr_.num_sge = static_cast<int>(count);
    if (inlined == count && count != 0) wr_.send_flags = IBV_SEND_INLINE;
    return nullptr;
  }

  std::array<std::byte, most_segments * segment_size> copy_{};
  std::span<const std::byte> rest_;
  ibv_send_wr wr_{};
  detail::SendExtension extension_;
  ibv_ah_attr path_{};
  std::array<ibv_sge, most_segments> sges_{};
};

}  // namespace verbsim::mlx5
