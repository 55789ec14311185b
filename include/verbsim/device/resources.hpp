#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/completions.hpp>
#include <verbsim/device/modify_qp.hpp>
#include <verbsim/device/pinning.hpp>

namespace verbsim::detail::sim {

/// Creates and destroys an adapter's objects, with libibverbs' conventions for errors.
class Resources {
 public:
  // Hosts number their QPs differently, so that using the wrong side's number fails.
  explicit Resources(AdapterState& adapter)
      : adapter_(adapter),
        next_qp_number_(0x48 + static_cast<std::uint32_t>(adapter.host) * 0x100) {}

  ibv_pd* alloc_pd(ibv_context* context) {
    if (auto no = room_for("PDs", pds_.size(), profile().max_pd)) return refuse("ibv_alloc_pd", no);
    return &add(pds_, context);
  }

  int dealloc_pd(Pd& pd) { return remove(pds_, pd, "ibv_dealloc_pd", pd.users); }

  ibv_mr* reg_mr(Pd& pd, void* address, std::size_t length, std::uint64_t iova, unsigned access) {
    Refusal no = check_region(address, length, iova, access);
    if (!no) no = room_for("regions", adapter_.memory.region_count(), profile().max_mr);
    if (no) return refuse("ibv_reg_mr", no);
    ++pd.users;
    return &adapter_.memory.add({{pd.context, &pd, address, length, 0, 0, 0}, access, iova});
  }

  int dereg_mr(Mr& mr) {
    --as<Pd>(mr.pd).users;
    adapter_.memory.remove(mr);
    return 0;
  }

  ibv_comp_channel* create_channel(ibv_context* context, int fd) {
    Channel& channel = add(channels_, context);
    channel.fd = fd;
    return &channel;
  }

  int destroy_channel(Channel& channel) {
    return remove(channels_, channel, "ibv_destroy_comp_channel",
                  static_cast<std::size_t>(channel.refcnt));
  }

  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) {
    Refusal no = admit_cq(profile(), entries);
    if (!no && (vector < 0 || vector >= context->num_comp_vectors)) {
      no = {EINVAL, fmt::format("there is no completion vector {}", vector)};
    }
    if (!no) no = room_for("CQs", cqs_.size(), profile().max_cq);
    if (no) return refuse("ibv_create_cq", no);
    Cq& cq = add(cqs_, context);
    cq.cqe =
        static_cast<int>(lay_out_cq(profile().layout, static_cast<std::uint32_t>(entries)).entries);
    cq.cq_context = cq_context;
    cq.channel = channel;
    if (channel != nullptr) ++channel->refcnt;
    return &cq;
  }

  int destroy_cq(Cq& cq) {
    if (cq.users == 0 && cq.channel != nullptr) {
      --cq.channel->refcnt;
      retain(as<Channel>(cq.channel).fired, [&](const ibv_cq* fired) { return fired != &cq; });
    }
    return remove(cqs_, cq, "ibv_destroy_cq", cq.users);
  }

  ibv_srq* create_srq(Pd& pd, ibv_srq_init_attr& init) {
    Refusal no = admit_srq(profile(), init.attr);
    if (!no) no = room_for("SRQs", srqs_.size(), profile().max_srq);
    if (no) return refuse("ibv_create_srq", no);
    init.attr.max_wr = lay_out_srq(profile(), init.attr).entries;
    init.attr.max_sge = std::max(init.attr.max_sge, 1U);
    Srq& srq = add(srqs_, pd.context);
    srq.pd = &pd;
    srq.srq_context = init.srq_context;
    srq.attr = {init.attr.max_wr, init.attr.max_sge, 0};
    ++pd.users;
    return &srq;
  }

  int modify_srq(Srq& srq, const ibv_srq_attr& attr, int mask) const {
    if ((mask & ~IBV_SRQ_LIMIT) != 0)
      return adapter_.refuse("ibv_modify_srq", {EINVAL, "only the limit can change"});
    if (mask == 0) return 0;
    if (attr.srq_limit > srq.attr.max_wr) {
      return adapter_.refuse("ibv_modify_srq", {EINVAL, "the limit exceeds the queue's depth"});
    }
    srq.attr.srq_limit = attr.srq_limit;
    return 0;
  }

  int destroy_srq(Srq& srq) {
    if (srq.users == 0) --as<Pd>(srq.pd).users;
    return remove(srqs_, srq, "ibv_destroy_srq", srq.users);
  }

  ibv_qp* create_qp(Pd& pd, ibv_qp_init_attr& init) {
    Refusal no = admit_qp(profile(), init);
    if (!no) no = check_queues(pd, init);
    if (!no) no = room_for("QPs", adapter_.qps.size(), profile().max_qp);
    const std::uint32_t number = no ? 0 : free_qp_number();
    if (!no && number == 0) no = {ENOMEM, "the fabric has no QP numbers left"};
    if (no) return refuse("ibv_create_qp", no);
    init.cap = lay_out_qp(profile().layout, init.qp_type, requested_capacity(init)).granted;

    Qp& qp = *adapter_.qps.emplace(number, std::make_unique<Qp>()).first->second;
    qp.context = pd.context;
    qp.qp_context = init.qp_context;
    qp.pd = &pd;
    qp.send_cq = init.send_cq;
    qp.recv_cq = init.recv_cq;
    qp.srq = init.srq;
    qp.qp_num = qp.handle = number;
    qp.qp_type = init.qp_type;
    qp.attr.cap = init.cap;
    qp.signals_all = init.sq_sig_all != 0;
    each_use_count(qp, [](std::size_t& users) { ++users; });
    return &qp;
  }

  int destroy_qp(Qp& qp) {
    disown_completions(adapter_, qp);
    withdraw_events(qp.context, &qp);
    each_use_count(qp, [](std::size_t& users) { --users; });
    adapter_.qps.erase(std::uint32_t{qp.qp_num});
    return 0;
  }

  ibv_ah* create_ah(Pd& pd, const ibv_ah_attr& path) {
    Refusal no = check_path(adapter_, path);
    if (!no) no = room_for("address handles", ahs_.size(), profile().max_ah);
    if (no) return refuse("ibv_create_ah", no);
    Ah& ah = add(ahs_, pd.context);
    ah.pd = &pd;
    ah.route = resolve(profile(), adapter_.wire->host_count(), path);
    ++pd.users;
    return &ah;
  }

  int destroy_ah(Ah& ah) {
    --as<Pd>(ah.pd).users;
    return remove(ahs_, ah, "ibv_destroy_ah", 0);
  }

  [[nodiscard]] std::vector<int> channel_fds(const ibv_context* context) const {
    std::vector<int> fds;
    for (const auto& [key, channel] : channels_) {
      if (channel->context == context) fds.push_back(channel->fd);
    }
    return fds;
  }

  /// As the kernel does when a context closes or its process dies.
  void release_all(const ibv_context* context) {
    const auto release = [context](auto&... tables) {
      (std::erase_if(tables,
                     [context](const auto& entry) { return entry.second->context == context; }),
       ...);
    };
    adapter_.memory.remove_all(context);
    release(adapter_.qps, ahs_, srqs_, cqs_, channels_, pds_);
  }

 private:
  template <class Object>
  using Table = std::unordered_map<const Object*, std::unique_ptr<Object>>;

  [[nodiscard]] const Profile& profile() const { return adapter_.profile; }

  [[nodiscard]] std::nullptr_t refuse(std::string_view call, const Refusal& refusal) const {
    errno = adapter_.refuse(call, refusal);
    return nullptr;
  }

  static Refusal room_for(std::string_view what, std::size_t count, std::uint32_t limit) {
    return count < limit ? Refusal{}
                         : Refusal{ENOMEM, fmt::format("all {} {} are in use", limit, what)};
  }

  template <class Object>
  static Object& add(Table<Object>& table, ibv_context* context) {
    auto object = std::make_unique<Object>();
    object->context = context;
    const Object* key = object.get();
    return *table.emplace(key, std::move(object)).first->second;
  }

  template <class Object>
  int remove(Table<Object>& table, Object& object, std::string_view call, std::size_t users) {
    if (users != 0) return adapter_.refuse(call, {EBUSY, "other objects still use it"});
    withdraw_events(object.context, &object);
    table.erase(&object);
    return 0;
  }

  /// Events that nobody has read yet go with their object.
  static void withdraw_events(ibv_context* context, const void* object) {
    retain(context_of(context).events, [object](const ibv_async_event& event) {
      return static_cast<const void*>(event.element.qp) != object;
    });
  }

  template <class Change>
  static void each_use_count(Qp& qp, Change change) {
    change(as<Pd>(qp.pd).users);
    change(as<Cq>(qp.send_cq).users);
    change(as<Cq>(qp.recv_cq).users);
    if (qp.srq != nullptr) change(as<Srq>(qp.srq).users);
  }

  static Refusal check_queues(const Pd& pd, const ibv_qp_init_attr& init) {
    if (init.send_cq == nullptr || init.recv_cq == nullptr) return {EINVAL, "a QP needs both CQs"};
    if (init.send_cq->context != pd.context || init.recv_cq->context != pd.context ||
        (init.srq != nullptr && init.srq->context != pd.context)) {
      return {EINVAL, "its PD, CQs and SRQ are not all of one context"};
    }
    return {};
  }

  std::uint32_t free_qp_number() {
    do {
      next_qp_number_ = adapter_.wire->qp_number_after(next_qp_number_, adapter_.qps.size());
    } while (adapter_.qps.contains(next_qp_number_));
    return next_qp_number_;
  }

  AdapterState& adapter_;
  std::uint32_t next_qp_number_;
  Table<Pd> pds_;
  Table<Channel> channels_;
  Table<Cq> cqs_;
  Table<Srq> srqs_;
  Table<Ah> ahs_;
};

}  // namespace verbsim::detail::sim
