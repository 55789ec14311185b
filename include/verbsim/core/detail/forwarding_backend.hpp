#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/backend.hpp>

namespace verbsim::detail {

/// The base of backends that change a few of another's methods.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(std::shared_ptr<Backend> inner) : inner_(std::move(inner)) {}

  std::vector<ibv_device*> devices() override { return inner_->devices(); }
  ibv_context* open_device(ibv_device* device) override { return inner_->open_device(device); }
  int close_device(ibv_context* context) override { return inner_->close_device(context); }
  int query_device(ibv_context* context, ibv_device_attr* attr) override {
    return inner_->query_device(context, attr);
  }
  int query_device_ex(ibv_context* context, ibv_device_attr_ex* attr) override {
    return inner_->query_device_ex(context, attr);
  }
  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    return inner_->query_port(context, port, attr);
  }
  int query_gid(ibv_context* context, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    return inner_->query_gid(context, port, index, entry);
  }

  int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) override {
    return inner_->query_pkey(context, port, index, pkey);
  }
  int query_rt_values(ibv_context* context, ibv_values_ex* values) override {
    return inner_->query_rt_values(context, values);
  }
  ibv_pd* alloc_pd(ibv_context* context) override { return inner_->alloc_pd(context); }
  ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) override {
    return inner_->alloc_parent_domain(context, attr);
  }
  int dealloc_pd(ibv_pd* pd) override { return inner_->dealloc_pd(pd); }
  ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) override {
    return inner_->alloc_td(context, attr);
  }
  int dealloc_td(ibv_td* td) override { return inner_->dealloc_td(td); }
  ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) override {
    return inner_->open_xrcd(context, attr);
  }
  int close_xrcd(ibv_xrcd* xrcd) override { return inner_->close_xrcd(xrcd); }
  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    return inner_->reg_mr(pd, address, length, iova, access);
  }
  ibv_mr* reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                        int fd, unsigned access) override {
    return inner_->reg_dmabuf_mr(pd, offset, length, iova, fd, access);
  }
  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    return inner_->rereg_mr(mr, flags, pd, address, length, access);
  }
  int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
                std::uint32_t count) override {
    return inner_->advise_mr(pd, advice, flags, list, count);
  }
  int dereg_mr(ibv_mr* mr) override { return inner_->dereg_mr(mr); }

  ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) override { return inner_->alloc_mw(pd, type); }
  int dealloc_mw(ibv_mw* mw) override { return inner_->dealloc_mw(mw); }
  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    return inner_->create_comp_channel(context);
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    return inner_->destroy_comp_channel(channel);
  }
  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return inner_->create_cq(context, entries, cq_context, channel, vector);
  }
  ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) override {
    return inner_->create_cq_ex(context, attr);
  }
  int resize_cq(ibv_cq* cq, int entries) override { return inner_->resize_cq(cq, entries); }
  int destroy_cq(ibv_cq* cq) override { return inner_->destroy_cq(cq); }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return inner_->create_srq(pd, attr);
  }
  ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) override {
    return inner_->create_srq_ex(context, attr);
  }
  int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) override {
    return inner_->modify_srq(srq, attr, mask);
  }
  int query_srq(ibv_srq* srq, ibv_srq_attr* attr) override { return inner_->query_srq(srq, attr); }
  int get_srq_num(ibv_srq* srq, std::uint32_t* number) override {
    return inner_->get_srq_num(srq, number);
  }
  int destroy_srq(ibv_srq* srq) override { return inner_->destroy_srq(srq); }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return inner_->create_qp(pd, attr);
  }
  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    return inner_->create_qp_ex(context, attr);
  }
  ibv_qp* create_driver_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                           const DriverQp& driver) override {
    return inner_->create_driver_qp(context, attr, driver);
  }
  ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) override {
    return inner_->open_qp(context, attr);
  }
  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    return inner_->modify_qp(qp, attr, mask);
  }
  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) override {
    return inner_->query_qp(qp, attr, mask, init);
  }
  ibv_qp_state state_of(ibv_qp* qp) override { return inner_->state_of(qp); }
  int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return inner_->attach_mcast(qp, gid, lid);
  }
  int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return inner_->detach_mcast(qp, gid, lid);
  }
  int destroy_qp(ibv_qp* qp) override { return inner_->destroy_qp(qp); }

  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override { return inner_->create_ah(pd, attr); }
  int destroy_ah(ibv_ah* ah) override { return inner_->destroy_ah(ah); }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    return inner_->get_cq_event(channel, cq, cq_context);
  }
  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    return inner_->get_async_event(context, event);
  }
  void ack_cq_events(ibv_cq* cq, unsigned count) override { inner_->ack_cq_events(cq, count); }
  void ack_async_event(ibv_async_event* event) override { inner_->ack_async_event(event); }

  Duration now() override { return inner_->now(); }
  Readable wait(const WaitFor& what, Duration deadline) override {
    return inner_->wait(what, deadline);
  }
  void wait_for_any(std::span<Watched> sources, Duration deadline) override {
    inner_->wait_for_any(sources, deadline);
  }
  void wake() override { inner_->wake(); }
  void yield() override { inner_->yield(); }
  Memlock memlock() override { return inner_->memlock(); }
  const Profile* profile(ibv_context* context) override { return inner_->profile(context); }
  ConnectionManager* connection_manager() override { return inner_->connection_manager(); }
  std::uint64_t pool_capacity(std::string_view pool, std::uint64_t configured) override {
    return inner_->pool_capacity(pool, configured);
  }
  std::uint64_t pool_acquiring(std::string_view pool, std::uint64_t configured,
                               std::uint64_t in_use) override {
    return inner_->pool_acquiring(pool, configured, in_use);
  }
  void pool_held_back(std::string_view pool) override { inner_->pool_held_back(pool); }
  CallHooks* call_hooks() override { return inner_->call_hooks(); }
  EventSink* event_sink() override { return inner_->event_sink(); }

 protected:
  Backend& inner() { return *inner_; }

 private:
  std::shared_ptr<Backend> inner_;
};

}  // namespace verbsim::detail
