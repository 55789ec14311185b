#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>
#include <verbsim/core/detail/send_extension.hpp>

namespace verbsim::detail {

/// The `ibv_wr_*` calls in terms of `ibv_post_send`, so that one data path serves both.
class ExtendedPosting {
 public:
  static void install(ibv_qp_ex& qp) {
    qp.wr_start = [](ibv_qp_ex* self) { open_batch(self); };
    qp.wr_abort = [](ibv_qp_ex* self) { batch(self).qp = nullptr; };
    qp.wr_complete = complete;
    install_operations(qp);
    install_setters(qp);
  }

  /// False for a real provider's QP.
  static bool serves(const ibv_qp_ex& qp) { return qp.wr_complete == complete; }

  /// Passed as `bad_wr`, it asks that a list be posted whole or not at all.
  static ibv_send_wr** whole_or_nothing() {
    static thread_local ibv_send_wr* ignored = nullptr;
    return &ignored;
  }

  /// On DC and SRD, whose writes and reads need a destination too.
  static void set_destination(ibv_qp_ex* qp, const ibv_ah* path, std::uint32_t number,
                              std::uint64_t key) {
    ibv_send_wr& wr = last(qp).wr;
    if (wr.opcode != IBV_WR_BIND_MW) extend(wr, {.ah = path, .key = key, .qp = number});
  }

  /// Makes `ibv_wr_complete` fail.
  static void refuse(ibv_qp_ex* qp, int code) { batch(qp).error = code; }

 private:
  struct Request {
    ibv_send_wr wr{};
    std::vector<ibv_sge> sges;
    std::vector<std::byte> inlined;
  };

  /// Its requests are recycled with their buffers.
  struct Batch {
    ibv_qp_ex* qp = nullptr;
    std::vector<Request> requests;
    std::size_t count = 0;
    int error = 0;
    ibv_send_wr blank{};  // Copying it is several times as fast as GCC's way to clear one.
  };

  /// A batch belongs to the thread that started it, which may have one open on each of several QPs.
  static Batch& batch(ibv_qp_ex* qp) {
    static thread_local Batch* latest = nullptr;
    if (latest == nullptr || latest->qp != qp) latest = &find_batch(qp);
    return *latest;
  }

  [[gnu::noinline]] static Batch& find_batch(ibv_qp_ex* qp) {
    static thread_local std::vector<Batch> batches;
    auto found = std::ranges::find(batches, qp, &Batch::qp);
    if (found == batches.end()) found = std::ranges::find(batches, nullptr, &Batch::qp);
    return found != batches.end() ? *found : append(batches);
  }

  template <class T>
  [[gnu::noinline]] static T& append(std::vector<T>& list) {
    return list.emplace_back();
  }

  static void open_batch(ibv_qp_ex* qp) {
    Batch& opened = batch(qp);
    opened.qp = qp;
    opened.count = 0;
    opened.error = 0;
  }

  [[gnu::flatten]] static ibv_send_wr& add(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
    Batch& open = batch(qp);
    if (open.count == open.requests.size()) append(open.requests);
    ibv_send_wr& wr = open.requests[open.count++].wr = open.blank;
    wr.wr_id = qp->wr_id;
    wr.opcode = opcode;
    wr.send_flags = qp->wr_flags & ~unsigned{IBV_SEND_INLINE};
    return wr;
  }

  static Request& last(ibv_qp_ex* qp) {
    Batch& open = batch(qp);
    if (open.count == 0) {
      add(qp, IBV_WR_SEND);
      open.error = EINVAL;
    }
    return open.requests[open.count - 1];
  }

  static ibv_send_wr& add_rdma(ibv_qp_ex* qp, ibv_wr_opcode opcode, std::uint32_t key,
                               std::uint64_t address) {
    ibv_send_wr& wr = add(qp, opcode);
    wr.wr.rdma = {address, key};
    return wr;
  }

  static void install_operations(ibv_qp_ex& qp) {
    using Key = std::uint32_t;
    using Word = std::uint64_t;
    qp.wr_send = [](ibv_qp_ex* self) { add(self, IBV_WR_SEND); };
    qp.wr_send_imm = [](ibv_qp_ex* self, __be32 data) {
      add(self, IBV_WR_SEND_WITH_IMM).imm_data = data;
    };
    qp.wr_send_inv = [](ibv_qp_ex* self, Key key) {
      add(self, IBV_WR_SEND_WITH_INV).invalidate_rkey = key;
    };
    qp.wr_local_inv = [](ibv_qp_ex* self, Key key) {
      add(self, IBV_WR_LOCAL_INV).invalidate_rkey = key;
    };
    qp.wr_send_tso = [](ibv_qp_ex* self, void* header, std::uint16_t size, std::uint16_t segment) {
      add(self, IBV_WR_TSO).tso = {header, size, segment};
    };
    qp.wr_bind_mw = [](ibv_qp_ex* self, ibv_mw* window, Key key, const ibv_mw_bind_info* info) {
      add(self, IBV_WR_BIND_MW).bind_mw = {window, key, *info};
    };
    qp.wr_rdma_read = [](ibv_qp_ex* self, Key key, Word address) {
      add_rdma(self, IBV_WR_RDMA_READ, key, address);
    };
    qp.wr_rdma_write = [](ibv_qp_ex* self, Key key, Word address) {
      add_rdma(self, IBV_WR_RDMA_WRITE, key, address);
    };
    qp.wr_rdma_write_imm = [](ibv_qp_ex* self, Key key, Word address, __be32 data) {
      add_rdma(self, IBV_WR_RDMA_WRITE_WITH_IMM, key, address).imm_data = data;
    };
    qp.wr_atomic_cmp_swp = [](ibv_qp_ex* self, Key key, Word address, Word compare, Word swap) {
      add(self, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, key};
    };
    qp.wr_atomic_fetch_add = [](ibv_qp_ex* self, Key key, Word address, Word amount) {
      add(self, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, amount, 0, key};
    };
    // ibv_post_send has no form of it.
    qp.wr_atomic_write = [](ibv_qp_ex* self, Key, Word, const void*) { refuse(self, EOPNOTSUPP); };
  }

  static void install_setters(ibv_qp_ex& qp) {
    qp.wr_set_ud_addr = [](ibv_qp_ex* self, ibv_ah* path, std::uint32_t number,
                           std::uint32_t qkey) {
      if (self->qp_base.qp_type == IBV_QPT_DRIVER) {
        set_destination(self, path, number, qkey);
      } else {
        last(self).wr.wr.ud = {path, number, qkey};
      }
    };
    qp.wr_set_xrc_srqn = [](ibv_qp_ex* self, std::uint32_t number) {
      last(self).wr.qp_type.xrc.remote_srqn = number;
    };
    qp.wr_set_sge_list = set_sges;
    qp.wr_set_sge = [](ibv_qp_ex* self, std::uint32_t key, std::uint64_t address,
                       std::uint32_t length) {
      *make_room(last(self), 1) = {address, length, key};
    };
    qp.wr_set_inline_data_list = set_inline;
    qp.wr_set_inline_data = [](ibv_qp_ex* self, void* address, std::size_t length) {
      const ibv_data_buf buffer{address, length};
      set_inline(self, 1, &buffer);
    };
  }

  /// For the request's SGEs.
  static ibv_sge* make_room(Request& request, std::size_t count) {
    if (count > request.sges.size()) request.sges.resize(count);
    request.wr.num_sge = static_cast<int>(count);
    return request.wr.sg_list = request.sges.data();
  }

  static void set_sges(ibv_qp_ex* qp, std::size_t count, const ibv_sge* list) {
    std::copy_n(list, count, make_room(last(qp), count));
  }

  /// The program may reuse its buffers as soon as this returns.
  static void set_inline(ibv_qp_ex* qp, std::size_t count, const ibv_data_buf* buffers) {
    Request& request = last(qp);
    request.inlined.clear();
    for (const ibv_data_buf& buffer : std::span{buffers, count}) {
      const auto* bytes = static_cast<const std::byte*>(buffer.addr);
      request.inlined.insert(request.inlined.end(), bytes, bytes + buffer.length);
    }
    const ibv_sge sge{reinterpret_cast<std::uintptr_t>(request.inlined.data()),
                      static_cast<std::uint32_t>(request.inlined.size()), 0};
    set_sges(qp, sge.length != 0 ? 1 : 0, &sge);
    request.wr.send_flags |= IBV_SEND_INLINE;
  }

  [[gnu::flatten]] static int complete(ibv_qp_ex* qp) {
    Batch& open = batch(qp);
    int code = open.qp == qp ? open.error : EINVAL;
    if (code == 0 && open.count > 0) {
      for (std::size_t i = 1; i < open.count; ++i)
        open.requests[i - 1].wr.next = &open.requests[i].wr;
      code = ibv_post_send(&qp->qp_base, &open.requests[0].wr, whole_or_nothing());
    }
    // Looked up again, since other actors may have run.
    batch(qp).qp = nullptr;
    return code;
  }
};

}  // namespace verbsim::detail
