#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>
#include <verbsim/core/detail/layer_hooks.hpp>
#include <verbsim/core/error.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim {

struct Profile;

/// What may end a wait before its deadline. Null members are ignored.
struct WaitFor {
  ibv_context* event = nullptr;         ///< An asynchronous event on this context.
  ibv_comp_channel* channel = nullptr;  ///< An event on this channel.
  ibv_cq* completion = nullptr;         ///< A completion on this CQ.
  int file = -1;                        ///< Any other descriptor; not on the simulator.
};

/// What can be read without blocking. A completion is only ever known by polling for it.
struct Readable {
  bool event = false;        ///< WaitFor::event has one.
  bool channel = false;      ///< WaitFor::channel has one.
  bool file = false;         ///< WaitFor::file is readable.
  bool interrupted = false;  ///< A signal ended the wait, as it would have ended read().
};

/// One process's view of its adapters: the control path of libibverbs, a clock and a way to wait.
///
/// Methods take libibverbs' arguments and report errors its way: null with `errno` set, or an errno
/// value. `rereg_mr` returns an ibv_rereg_mr_err_code with `errno` set. Any threads may call them
/// at once, as they may libibverbs. Objects are real verbs structs, so `ibv_post_send`,
/// `ibv_post_recv`, `ibv_post_srq_recv`, `ibv_bind_mw`, `ibv_poll_cq` and `ibv_req_notify_cq` work
/// on them, as do `ibv_wr_*` and extended polling on those that were made for it. No other
/// libibverbs function may see them.
///
/// Call it freely, but do not derive from it: releases add methods.
class Backend : public detail::LayerHooks {
 public:
  /// As `ibv_get_device_list`. The devices last as long as the backend.
  virtual std::vector<ibv_device*> devices() = 0;
  /// @{
  /// As the libibverbs function that has this name after `ibv_`.
  virtual ibv_context* open_device(ibv_device* device) = 0;
  virtual int close_device(ibv_context* context) = 0;
  virtual int query_device(ibv_context* context, ibv_device_attr* attr) = 0;
  virtual int query_device_ex(ibv_context* context, ibv_device_attr_ex* attr) = 0;
  virtual int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) = 0;
  virtual int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) = 0;
  virtual int query_rt_values(ibv_context* context, ibv_values_ex* values) = 0;

  virtual ibv_pd* alloc_pd(ibv_context* context) = 0;
  virtual ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) = 0;
  virtual int dealloc_pd(ibv_pd* pd) = 0;
  virtual ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) = 0;
  virtual int dealloc_td(ibv_td* td) = 0;
  virtual ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) = 0;
  virtual int close_xrcd(ibv_xrcd* xrcd) = 0;
  virtual ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                         unsigned access) = 0;
  virtual ibv_mr* reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length,
                                std::uint64_t iova, int fd, unsigned access) = 0;
  virtual int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
                       int access) = 0;
  virtual int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
                        std::uint32_t count) = 0;
  virtual int dereg_mr(ibv_mr* mr) = 0;

  virtual ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) = 0;
  virtual int dealloc_mw(ibv_mw* mw) = 0;
  virtual ibv_comp_channel* create_comp_channel(ibv_context* context) = 0;
  virtual int destroy_comp_channel(ibv_comp_channel* channel) = 0;
  virtual ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context,
                            ibv_comp_channel* channel, int vector) = 0;
  virtual ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) = 0;
  virtual int resize_cq(ibv_cq* cq, int entries) = 0;
  virtual int destroy_cq(ibv_cq* cq) = 0;

  virtual ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) = 0;
  virtual ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) = 0;
  virtual int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) = 0;
  virtual int query_srq(ibv_srq* srq, ibv_srq_attr* attr) = 0;
  virtual int get_srq_num(ibv_srq* srq, std::uint32_t* number) = 0;
  virtual int destroy_srq(ibv_srq* srq) = 0;

  virtual ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) = 0;
  virtual ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) = 0;
  virtual ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) = 0;
  virtual int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) = 0;
  virtual int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) = 0;
  virtual int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) = 0;
  virtual int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) = 0;
  virtual int destroy_qp(ibv_qp* qp) = 0;

  virtual ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) = 0;
  virtual int destroy_ah(ibv_ah* ah) = 0;

  virtual void ack_cq_events(ibv_cq* cq, unsigned count) = 0;
  virtual void ack_async_event(ibv_async_event* event) = 0;
  /// @}

  /// As `ibv_query_gid_ex`. It gives ENODATA for an empty entry.
  virtual int query_gid(ibv_context* context, std::uint8_t port, std::uint32_t index,
                        ibv_gid_entry* entry) = 0;
  /// As `ibv_get_cq_event`, but it never blocks: it returns EAGAIN, and `wait` does the blocking.
  virtual int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) = 0;
  /// As `ibv_get_async_event`, and it never blocks either.
  virtual int get_async_event(ibv_context* context, ibv_async_event* event) = 0;

  /// Virtual on the simulator, where it passes only inside waits and empty polls.
  virtual Duration now() = 0;
  /// May return early with nothing to show, so call it in a loop.
  virtual Readable wait(const WaitFor& what, Duration deadline) = 0;

  /// The process's limit, and what it has pinned.
  virtual Memlock memlock() = 0;
  /// The adapter's model, or null for one that has no profile.
  virtual const Profile* profile(ibv_context* context) = 0;

  /// Sleeps by `now`. Other actors run meanwhile.
  void sleep_for(Duration span) {
    const Duration deadline = detail::later_by(now(), span);
    do {
      wait({}, deadline);
    } while (now() < deadline);
  }
};

}  // namespace verbsim
