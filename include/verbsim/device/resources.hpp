#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>
#include <verbsim/device/efa_addresses.hpp>
#include <verbsim/device/path_checks.hpp>
#include <verbsim/device/queue_pairs.hpp>

namespace verbsim::detail::sim {

/// Creates and destroys an adapter's domains, queues and address handles.
class Resources {
 public:
  explicit Resources(AdapterState& adapter) : adapter_(adapter), qps_(adapter) {}

  QueuePairs& qps() { return qps_; }

  ibv_pd* alloc_pd(ibv_context* context) {
    if (auto no = room_for(context, "ibv_alloc_pd", "PDs", pds_.size(), profile().max_pd))
      return refuse("ibv_alloc_pd", no);
    return &pds_.add(context);
  }
  /// The adapter's queues are not in the program's memory, so its allocators are never called.
  ibv_pd* alloc_parent_domain(ibv_context* context, const ibv_parent_domain_init_attr& attr) {
    if (!profile().has_parent_domains)
      return refuse("ibv_alloc_parent_domain", lacks(profile(), "parent domains"));
    if (attr.pd == nullptr || attr.pd->context != context || as<Pd>(attr.pd).extended != nullptr)
      return refuse("ibv_alloc_parent_domain", {EINVAL, "it needs a PD of this context"});
    if (attr.td != nullptr && attr.td->context != context)
      return refuse("ibv_alloc_parent_domain", {EINVAL, "the thread domain is of another context"});
    Pd& parent = pds_.add(context);
    parent.td = static_cast<Td*>(attr.td);
    if (parent.td != nullptr) ++parent.td->users;
    parent.handle = attr.pd->handle;
    parent.extended = &as<Pd>(attr.pd);
    ++parent.extended->users;
    return &parent;
  }
  int dealloc_pd(Pd& pd) {
    if (pd.users == 0 && pd.extended != nullptr) --pd.extended->users;
    if (pd.users == 0 && pd.td != nullptr) --pd.td->users;
    return pds_.remove(adapter_, pd, "ibv_dealloc_pd", pd.users);
  }

  ibv_td* alloc_td(ibv_context* context, const ibv_td_init_attr& attr) {
    if (!profile().has_parent_domains)
      return refuse("ibv_alloc_td", lacks(profile(), "thread domains"));
    if (attr.comp_mask != 0) return refuse("ibv_alloc_td", {EINVAL, "comp_mask has unknown bits"});
    return &tds_.add(context);
  }

  int dealloc_td(Td& td) { return tds_.remove(adapter_, td, "ibv_dealloc_td", td.users); }

  /// With no file, the domain is a new one.
  ibv_xrcd* open_xrcd(ibv_context* context, std::optional<DomainId> file, int flags) {
    if (file) file->adapter = context_of(context).adapter;
    const bool exists =
        file && !xrcds_.all([&](const Xrcd& open) { return open.domain == *file; }).empty();
    if (file && !exists && (flags & O_CREAT) == 0) {
      return refuse("ibv_open_xrcd",
                    {EAGAIN, "the file has no domain within reach, and O_CREAT is not set"});
    }
    if (exists && (flags & O_EXCL) != 0)
      return refuse("ibv_open_xrcd", {EINVAL, "the file has a domain, and O_EXCL is set"});
    Xrcd& opened = xrcds_.add(context);
    opened.domain = file.value_or(DomainId{-1, 0, ++domains_made_});
    return &opened;
  }
  int close_xrcd(Xrcd& xrcd) { return xrcds_.remove(adapter_, xrcd, "ibv_close_xrcd", xrcd.users); }

  ibv_comp_channel* create_channel(ibv_context* context, const ReadySignal& signal) {
    Channel& channel = channels_.add(context);
    channel.fd = signal.fd();
    channel.signal = signal;
    return &channel;
  }
  int destroy_channel(Channel& channel) {
    return channels_.remove(adapter_, channel, "ibv_destroy_comp_channel",
                            static_cast<std::size_t>(channel.refcnt));
  }
  [[nodiscard]] std::vector<Channel*> channels(const ibv_context* context) const {
    return channels_.of(context);
  }

  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) {
    const model::Charge charge = model::cq_charge(profile(), context, entries);
    if (!may_pin(context, "ibv_create_cq", charge)) return nullptr;
    Refusal no = admit_cq(profile(), entries);
    if (!no && (vector < 0 || vector >= context->num_comp_vectors))
      no = {EINVAL, fmt::format("there is no completion vector {}", vector)};
    if (channel != nullptr && channel->context != context)
      no = {EBADF, "the channel is of another context"};
    if (!no) no = room_for(context, "ibv_create_cq", "CQs", cqs_.size(), profile().max_cq);
    if (no) return refuse("ibv_create_cq", no);
    Cq& cq = cqs_.add(context);
    cq.pin = pinned_by(context).pin(charge);
    cq.cqe = granted_entries(entries);
    cq.cq_context = cq_context;
    cq.channel = channel;
    if (channel != nullptr) ++channel->refcnt;
    return &cq;
  }
  int resize_cq(Cq& cq, int entries) const {
    const model::Charge charge = model::cq_charge(profile(), cq.context, entries);
    // It keeps its doorbell record.
    if (!may_pin(cq.context, "ibv_create_cq", {charge.bytes})) return errno;
    Refusal no = profile().has_cq_resize ? admit_cq(profile(), entries)
                                         : lacks(profile(), "way to resize a CQ");
    if (!no && static_cast<std::size_t>(entries) < cq.entries.size())
      no = {EINVAL, fmt::format("the CQ holds {} completions", cq.entries.size())};
    if (no) return adapter_.refuse("ibv_resize_cq", no);
    cq.cqe = granted_entries(entries);
    cq.pin = pinned_by(cq.context).pin(charge);
    return 0;
  }
  int destroy_cq(Cq& cq) {
    if (cq.users == 0 && cq.channel != nullptr) {
      --cq.channel->refcnt;
      retain(as<Channel>(cq.channel).fired, [&](const ibv_cq* fired) { return fired != &cq; });
    }
    return cqs_.remove(adapter_, cq, "ibv_destroy_cq", cq.users);
  }

  ibv_srq* create_srq(Pd& pd, void* srq_context, ibv_srq_attr& attr) {
    const model::Charge charge = model::srq_charge(profile(), pd.context, attr);
    if (!may_pin(pd.context, "ibv_create_srq", charge)) return nullptr;
    Refusal no = admit_srq(profile(), attr);
    if (!no) no = room_for(pd.context, "ibv_create_srq", "SRQs", srqs_.size(), profile().max_srq);
    if (no) return refuse("ibv_create_srq", no);
    attr.max_sge = granted_srq_sges(profile().layout, attr.max_sge);
    Srq& srq = srqs_.add(pd.context);
    srq.pin = pinned_by(pd.context).pin(charge);
    srq.pd = &pd;
    srq.srq_context = srq_context;
    srq.attr = {lay_out_srq(profile(), attr).entries, attr.max_sge,
                profile().arms_srq_at_creation ? attr.srq_limit : 0};
    if (profile().reports_granted_depth) attr.max_wr = srq.attr.max_wr;
    ++pd.users;
    return &srq;
  }
  ibv_srq* create_srq(ibv_srq_init_attr_ex& init) {
    const auto has = [&](unsigned field) { return (init.comp_mask & field) != 0; };
    const ibv_srq_type type = has(IBV_SRQ_INIT_ATTR_TYPE) ? init.srq_type : IBV_SRQT_BASIC;
    if (type > IBV_SRQT_XRC)
      return refuse("ibv_create_srq_ex", {EOPNOTSUPP, "tag matching is not simulated"});
    if (!has(IBV_SRQ_INIT_ATTR_PD) ||
        (type == IBV_SRQT_XRC && (!has(IBV_SRQ_INIT_ATTR_XRCD) || !has(IBV_SRQ_INIT_ATTR_CQ)))) {
      return refuse("ibv_create_srq_ex",
                    {EINVAL, "an SRQ needs a PD, and for XRC a domain and a CQ"});
    }
    const auto of_one_context = [&](const auto* object) {
      return object != nullptr && object->context == init.pd->context;
    };
    if (init.pd == nullptr ||
        (type == IBV_SRQT_XRC && (!of_one_context(init.xrcd) || !of_one_context(init.cq)))) {
      return refuse("ibv_create_srq_ex",
                    {EINVAL, "its PD, domain and CQ are not all of one context"});
    }
    ibv_srq* made = create_srq(as<Pd>(init.pd), init.srq_context, init.attr);
    if (made == nullptr || type != IBV_SRQT_XRC) return made;
    Srq& srq = as<Srq>(made);
    srq.xrcd = &as<Xrcd>(init.xrcd);
    srq.cq = init.cq;
    srq.number = qps_.free_number();
    ++srq.xrcd->users;
    ++as<Cq>(srq.cq).users;
    return adapter_.xrc_srqs[srq.number] = &srq;
  }
  int modify_srq(Srq& srq, const ibv_srq_attr& attr, int mask) const {
    Refusal no = (mask & IBV_SRQ_MAX_WR) != 0 ? check_resize(srq, attr.max_wr) : Refusal{};
    if (!no && (mask & IBV_SRQ_LIMIT) != 0 && attr.srq_limit > srq.attr.max_wr)
      no = {EINVAL, "the limit exceeds the queue's depth"};
    if (no) return adapter_.refuse("ibv_modify_srq", no);
    if ((mask & IBV_SRQ_MAX_WR) != 0)
      srq.attr.max_wr = lay_out_srq(profile(), {attr.max_wr, srq.attr.max_sge, 0}).entries;
    if ((mask & IBV_SRQ_LIMIT) != 0) srq.attr.srq_limit = attr.srq_limit;
    return 0;
  }
  int destroy_srq(Srq& srq) {
    if (srq.users == 0) --as<Pd>(srq.pd).users;
    if (srq.xrcd != nullptr) leave_domain(srq);
    return srqs_.remove(adapter_, srq, "ibv_destroy_srq", srq.users);
  }

  ibv_ah* create_ah(Pd& pd, const ibv_ah_attr& path) {
    const int index = context_of(pd.context).adapter;
    Refusal no = check_path(adapter_, index, path);
    if (!no)
      no = room_for(pd.context, "ibv_create_ah", "address handles", ahs_.size(), profile().max_ah);
    if (no) return refuse("ibv_create_ah", no);
    Ah& ah = ahs_.add(pd.context);
    ah.pd = &pd;
    ah.path = path;
    ah.route = adapter_.route_for(index, path);
    learn_port(adapter_, ah);
    ++pd.users;
    return &ah;
  }
  int destroy_ah(Ah& ah) {
    --as<Pd>(ah.pd).users;
    forget_port(adapter_, ah);
    return ahs_.remove(adapter_, ah, "ibv_destroy_ah", 0);
  }

  /// As the kernel does when a context closes or its process dies.
  void release_all(const ibv_context* context) {
    for (Srq* srq : srqs_.of(context)) {
      if (srq->xrcd != nullptr) leave_domain(*srq);
    }
    for (const Ah* ah : ahs_.of(context)) forget_port(adapter_, *ah);
    adapter_.windows.remove_all(context);
    adapter_.memory.remove_all(context);
    const auto release = [context](auto&... tables) { (tables.remove_all(context), ...); };
    release(qps_, ahs_, srqs_, xrcds_, cqs_, channels_, pds_, tds_);
  }

 private:
  [[nodiscard]] const Profile& profile() const { return adapter_.profile; }

  [[nodiscard]] std::nullptr_t refuse(std::string_view call, const Refusal& refusal) const {
    return refuse_object(adapter_, call, refusal);
  }

  [[nodiscard]] int granted_entries(int asked) const {
    return static_cast<int>(
        lay_out_cq(profile().layout, static_cast<std::uint32_t>(asked)).entries);
  }

  [[nodiscard]] Refusal check_resize(const Srq& srq, std::uint32_t depth) const {
    if (!has_capability(profile(), IBV_DEVICE_SRQ_RESIZE))
      return {EINVAL, "only the limit can change"};
    const ibv_srq_attr wanted{depth, srq.attr.max_sge, 0};
    if (auto no = admit_srq(profile(), wanted)) return no;
    if (depth < srq.attr.srq_limit || lay_out_srq(profile(), wanted).entries < srq.receives.size())
      return {EINVAL, "the depth is below the limit, or the receives that are posted"};
    return {};
  }

  void leave_domain(Srq& srq) {
    --srq.xrcd->users;
    --as<Cq>(srq.cq).users;
    adapter_.xrc_srqs.erase(srq.number);
    for (const auto& [number, qp] : adapter_.qps) {
      if (qp->srq != &srq) continue;
      qp->responder.holds_receive = false;
      qp->pd = nullptr;
      qp->srq = nullptr;
      qp->recv_cq = nullptr;
    }
  }

  AdapterState& adapter_;
  QueuePairs qps_;
  std::uint32_t domains_made_ = 0;
  ObjectTable<Pd> pds_;
  ObjectTable<Td> tds_;
  ObjectTable<Xrcd> xrcds_;
  ObjectTable<Channel> channels_;
  ObjectTable<Cq> cqs_;
  ObjectTable<Srq> srqs_;
  ObjectTable<Ah> ahs_;
};

}  // namespace verbsim::detail::sim
