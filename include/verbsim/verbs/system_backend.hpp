#pragma once

#include <infiniband/verbs.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/below_seam.hpp>
#include <verbsim/profile/built_in.hpp>
#include <verbsim/verbs/detail/process_memlock.hpp>

namespace verbsim {
namespace detail {

class SystemBackend : public Backend {
 public:
  std::vector<ibv_device*> devices() override {
    // An adapter that has been reset comes back as another device.
    const std::scoped_lock lock{lists_mutex_};
    List list{call_library(ibv_get_device_list, nullptr),
              [](ibv_device** old) { call_library(ibv_free_device_list, old); }};
    std::vector<ibv_device*> found;
    for (ibv_device** entry = list.get(); entry != nullptr && *entry != nullptr; ++entry) {
      found.push_back(*entry);
    }
    if (found != latest_) lists_.push_back(std::move(list));
    return latest_ = found;
  }
  ibv_context* open_device(ibv_device* device) override {
    return call_library(ibv_open_device, device);
  }
  int close_device(ibv_context* context) override {
    return call_library(ibv_close_device, context) == 0 ? 0 : errno;
  }
  int query_device(ibv_context* context, ibv_device_attr* attr) override {
    return call_library(ibv_query_device, context, attr);
  }
  int query_device_ex(ibv_context* context, ibv_device_attr_ex* attr) override {
    return call_library(ibv_query_device_ex, context, nullptr, attr);
  }
  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    const BelowSeam below;
    return ibv_query_port(context, port, attr);
  }
  int query_gid(ibv_context* context, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    return call_library(ibv_query_gid_ex, context, port, index, entry, 0U);
  }

  int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) override {
    return call_library(ibv_query_pkey, context, port, index, pkey) == 0 ? 0 : errno;
  }
  int query_rt_values(ibv_context* context, ibv_values_ex* values) override {
    return call_library(ibv_query_rt_values_ex, context, values);
  }
  ibv_pd* alloc_pd(ibv_context* context) override { return call_library(ibv_alloc_pd, context); }
  ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) override {
    return call_library(ibv_alloc_parent_domain, context, attr);
  }
  int dealloc_pd(ibv_pd* pd) override { return call_library(ibv_dealloc_pd, pd); }
  ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) override {
    return call_library(ibv_alloc_td, context, attr);
  }
  int dealloc_td(ibv_td* td) override { return call_library(ibv_dealloc_td, td); }
  ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) override {
    return call_library(ibv_open_xrcd, context, attr);
  }
  int close_xrcd(ibv_xrcd* xrcd) override { return call_library(ibv_close_xrcd, xrcd); }
  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    return call_library(ibv_reg_mr_iova2, pd, address, length, iova, access);
  }
  ibv_mr* reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                        int fd, unsigned access) override {
    return call_library(ibv_reg_dmabuf_mr, pd, offset, length, iova, fd, static_cast<int>(access));
  }
  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    return call_library(ibv_rereg_mr, mr, flags, pd, address, length, access);
  }
  int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
                std::uint32_t count) override {
    return call_library(ibv_advise_mr, pd, advice, flags, list, count);
  }
  int dereg_mr(ibv_mr* mr) override { return call_library(ibv_dereg_mr, mr); }
  ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) override {
    return call_library(ibv_alloc_mw, pd, type);
  }
  int dealloc_mw(ibv_mw* mw) override { return call_library(ibv_dealloc_mw, mw); }
  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    return call_library(ibv_create_comp_channel, context);
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    return call_library(ibv_destroy_comp_channel, channel);
  }
  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return call_library(ibv_create_cq, context, entries, cq_context, channel, vector);
  }
  ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) override {
    return call_library(ibv_create_cq_ex, context, attr);
  }
  int resize_cq(ibv_cq* cq, int entries) override {
    return call_library(ibv_resize_cq, cq, entries);
  }
  int destroy_cq(ibv_cq* cq) override { return call_library(ibv_destroy_cq, cq); }
  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return call_library(ibv_create_srq, pd, attr);
  }
  ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) override {
    return call_library(ibv_create_srq_ex, context, attr);
  }
  int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) override {
    return call_library(ibv_modify_srq, srq, attr, mask);
  }
  int query_srq(ibv_srq* srq, ibv_srq_attr* attr) override {
    return call_library(ibv_query_srq, srq, attr);
  }
  int get_srq_num(ibv_srq* srq, std::uint32_t* number) override {
    return call_library(ibv_get_srq_num, srq, number);
  }
  int destroy_srq(ibv_srq* srq) override { return call_library(ibv_destroy_srq, srq); }
  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return call_library(ibv_create_qp, pd, attr);
  }
  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    return call_library(ibv_create_qp_ex, context, attr);
  }
  ibv_qp* create_driver_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                           const DriverQp& driver) override {
    if (driver.create_on_real_device != nullptr)
      return call_library(driver.create_on_real_device, context, attr, driver);
    errno = EOPNOTSUPP;
    return nullptr;
  }
  ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) override {
    return call_library(ibv_open_qp, context, attr);
  }
  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    return call_library(ibv_modify_qp, qp, attr, mask);
  }
  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) override {
    return call_library(ibv_query_qp, qp, attr, mask, init);
  }
  ibv_qp_state state_of(ibv_qp* qp) override {
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    const ibv_qp_state asked = qp->state;
    const int code = query_qp(qp, &attr, IBV_QP_STATE, &init);
    qp->state = asked;
    return code == 0 ? attr.qp_state : IBV_QPS_ERR;
  }
  int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return call_library(ibv_attach_mcast, qp, gid, lid);
  }
  int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return call_library(ibv_detach_mcast, qp, gid, lid);
  }
  int destroy_qp(ibv_qp* qp) override { return call_library(ibv_destroy_qp, qp); }
  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    return call_library(ibv_create_ah, pd, attr);
  }
  int destroy_ah(ibv_ah* ah) override { return call_library(ibv_destroy_ah, ah); }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    if (!readable({.channel = channel}, {}).channel) return EAGAIN;
    return call_library(ibv_get_cq_event, channel, cq, cq_context) == 0 ? 0 : errno;
  }
  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    if (!readable({.event = context}, {}).event) return EAGAIN;
    return call_library(ibv_get_async_event, context, event) == 0 ? 0 : errno;
  }
  void ack_cq_events(ibv_cq* cq, unsigned count) override {
    call_library(ibv_ack_cq_events, cq, count);
  }
  void ack_async_event(ibv_async_event* event) override {
    call_library(ibv_ack_async_event, event);
  }

  Duration now() override { return std::chrono::steady_clock::now() - start_; }

  Readable wait(const WaitFor& what, Duration deadline) override {
    if (what.completion == nullptr) return readable(what, std::max(deadline - now(), Duration{}));
    // Nothing signals a bare CQ, so the caller spins.
    sched_yield();
    return readable(what, {});
  }

  void wait_for_any(std::span<Watched> sources, Duration deadline) override {
    poll_sources(sources, deadline - now());
  }

  Memlock memlock() override { return process_memlock(); }

  const Profile* profile(ibv_context* context) override {
    ibv_device_attr attr{};
    return call_library(ibv_query_device, context, &attr) == 0 ? identify(attr) : nullptr;
  }

 protected:
  static Readable readable(const WaitFor& what, Duration timeout) {
    std::array<pollfd, 3> files{{{what.event != nullptr ? what.event->async_fd : -1, POLLIN, 0},
                                 {what.channel != nullptr ? what.channel->fd : -1, POLLIN, 0},
                                 {what.file, POLLIN, 0}}};
    const timespec limit = to_timespec(timeout);
    call_library(ppoll, files.data(), files.size(), &limit, nullptr);
    return {.event = files[0].revents != 0,
            .channel = files[1].revents != 0,
            .file = files[2].revents != 0};
  }

 private:
  using List = std::unique_ptr<ibv_device*, void (*)(ibv_device**)>;

  std::mutex lists_mutex_;
  std::vector<List> lists_;  // They keep every device alive that a caller has been given.
  std::vector<ibv_device*> latest_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace detail

/// This machine's own adapters, through libibverbs: HCAs and Soft-RoCE.
inline std::shared_ptr<Backend> system_backend() {
  return std::make_shared<detail::SystemBackend>();
}

}  // namespace verbsim
