#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <type_traits>
#include <vector>

namespace verbsim::detail {

/// `ibv_start_poll` and its readers in terms of `ibv_poll_cq`, so that one data path serves both.
class ExtendedPolling {
 public:
  /// Whether the CQ asks only for what an `ibv_wc` holds.
  static bool serves(const ibv_cq_init_attr_ex& attr) {
    return (attr.wc_flags & ~std::uint64_t{IBV_WC_STANDARD_FLAGS}) == 0;
  }

  static void install(ibv_cq_ex& cq) {
    cq.start_poll = [](ibv_cq_ex* self, ibv_poll_cq_attr* attr) {
      return attr != nullptr && attr->comp_mask != 0 ? EINVAL : advance(self);
    };
    cq.next_poll = advance;
    cq.end_poll = [](ibv_cq_ex* self) { cursor(self).cq = nullptr; };
    cq.read_opcode = read<&ibv_wc::opcode>;
    cq.read_vendor_err = read<&ibv_wc::vendor_err>;
    cq.read_byte_len = read<&ibv_wc::byte_len>;
    cq.read_qp_num = read<&ibv_wc::qp_num>;
    cq.read_src_qp = read<&ibv_wc::src_qp>;
    cq.read_wc_flags = read<&ibv_wc::wc_flags>;
    cq.read_sl = read<&ibv_wc::sl>;
    cq.read_dlid_path_bits = read<&ibv_wc::dlid_path_bits>;
    cq.read_imm_data = [](ibv_cq_ex* self) { return cursor(self).wc.imm_data; };
    cq.read_slid = [](ibv_cq_ex* self) -> std::uint32_t { return cursor(self).wc.slid; };
  }

  /// The completion that the readers give.
  static const ibv_wc& current(const ibv_cq_ex* cq) { return cursor(cq).wc; }

 private:
  struct Cursor {
    const ibv_cq_ex* cq = nullptr;
    ibv_wc wc{};
  };

  static Cursor& cursor(const ibv_cq_ex* cq) {
    static thread_local std::vector<Cursor> cursors;
    auto found = std::ranges::find(cursors, cq, &Cursor::cq);
    if (found == cursors.end()) found = std::ranges::find(cursors, nullptr, &Cursor::cq);
    return found != cursors.end() ? *found : cursors.emplace_back();
  }

  template <auto Field>
  static auto read(ibv_cq_ex* cq) -> std::remove_reference_t<decltype(ibv_wc{}.*Field)> {
    return cursor(cq).wc.*Field;
  }

  static int advance(ibv_cq_ex* cq) {
    ibv_wc wc{};
    const int count = ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, &wc);
    if (count <= 0) return count == 0 ? ENOENT : EIO;
    cursor(cq) = {cq, wc};
    cq->status = wc.status;
    cq->wr_id = wc.wr_id;
    return 0;
  }
};

}  // namespace verbsim::detail
