#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <type_traits>

namespace verbsim {

/// The fields that only a successful completion has.
struct Success {
  ibv_wc_opcode opcode{};  ///< The kind of request that has completed.
  /// Bytes received, read or fetched. On UD this counts the 40 bytes kept for the GRH.
  /// After any other request it is undefined, and on Mellanox's adapters it is junk.
  std::uint32_t bytes = 0;
  std::optional<std::uint32_t> immediate{};    ///< In host byte order.
  std::uint32_t source_qp = 0;                 ///< UD receives only, like the next two.
  std::uint16_t source_lid = 0;                ///< The sender's LID.
  bool has_grh = false;                        ///< Whether the first 40 bytes hold a route header.
  std::optional<std::uint32_t> invalidated{};  ///< The key that the peer's SendInvalidate ended.
};

/// A work completion. Verbs defines four fields of a failed one, and those are all that it shows.
class Completion {
 public:
  /// The `id` that the request was posted with.
  [[nodiscard]] std::uint64_t id() const { return native_.wr_id; }
  /// How the request ended. `name(status())` gives it as text.
  [[nodiscard]] ibv_wc_status status() const { return native_.status; }
  /// The adapter's own code for a failure, or 0.
  [[nodiscard]] std::uint32_t vendor_error() const { return ok() ? 0 : native_.vendor_err; }
  /// The local QP that the request belonged to.
  [[nodiscard]] std::uint32_t qp_number() const { return native_.qp_num; }
  /// Whether the status is `IBV_WC_SUCCESS`.
  [[nodiscard]] bool ok() const { return native_.status == IBV_WC_SUCCESS; }

  /// The other fields, or nothing after a failure.
  [[nodiscard]] std::optional<Success> success() const {
    if (!ok()) return std::nullopt;
    const bool received = (native_.opcode & IBV_WC_RECV) != 0;
    const bool immediate = received && (native_.wc_flags & IBV_WC_WITH_IMM) != 0;
    return Success{.opcode = native_.opcode,
                   .bytes = native_.byte_len,
                   .immediate = immediate ? std::optional{be32toh(native_.imm_data)} : std::nullopt,
                   .source_qp = received ? native_.src_qp : 0,
                   .source_lid = received ? native_.slid : std::uint16_t{0},
                   .has_grh = (native_.wc_flags & IBV_WC_GRH) != 0,
                   .invalidated = (native_.wc_flags & IBV_WC_WITH_INV) != 0
                                      ? std::optional{native_.invalidated_rkey}
                                      : std::nullopt};
  }

 private:
  ibv_wc native_{};
};

static_assert(sizeof(Completion) == sizeof(ibv_wc) && std::is_standard_layout_v<Completion>,
              "the adapter fills an array of completions in place");

}  // namespace verbsim
