#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>
#include <verbsim/transport/detail/queues.hpp>

namespace verbsim::transport::detail {

inline void check(Posted posted, const char* call) {
  if (!posted) throw Error{{.call = call, .code = posted.error}};
}

template <class Qp>
auto& sender_in(Qp& any) {
  if constexpr (std::is_same_v<std::remove_const_t<Qp>, DriverQps>) {
    return any.sender;
  } else {
    return any;
  }
}

/// One QP to one peer, whatever its type, with a count of the requests that it still owes.
class Link {
 public:
  /// Brings the QP to INIT, and fills its receive queue from the peer's buffers.
  Link(Queues& queues, std::size_t peer, LinkQp qp, const Port& port)
      : queues_(queues), port_(port), qp_(std::move(qp)) {
    std::visit([](auto& any) { prepare(any); }, qp_);
    if (queues.srq) return;
    const std::uint64_t count = 2UL * queues.depth;
    for (std::uint64_t i = 0; i < count; ++i) post_receive(peer * count + i);
  }

  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] ibv_qp_type type() const {
    return std::visit([](const auto& any) { return type_of(any); }, qp_);
  }
  [[nodiscard]] QpAddress address() const {
    return std::visit([](const auto& any) { return any.address(); }, qp_);
  }
  /// On DC, it is not the one in `address`.
  [[nodiscard]] std::uint32_t sending_qp() const { return native()->qp_num; }

  void connect(const QpAddress& peer, std::uint32_t path_mtu, const Retries& retries) {
    if (auto* rc = std::get_if<QueuePair<Rc>>(&qp_)) {
      rc->modify(Rc::ReadyToReceive{.peer = peer, .path_mtu = path_mtu});
      rc->modify(Rc::ReadyToSend{.retries = retries});
    } else if (auto* uc = std::get_if<QueuePair<Uc>>(&qp_)) {
      uc->modify(Uc::ReadyToReceive{.peer = peer, .path_mtu = path_mtu});
      uc->modify(Uc::ReadyToSend{});
    } else {
      if (auto* own = std::get_if<DriverQps>(&qp_)) {
        own->sender.activate({.retries = retries, .path_mtu = path_mtu});
        if (own->target) own->target->activate({.path_mtu = path_mtu});
      } else {
        std::get<QueuePair<Ud>>(qp_).activate();
      }
      path_.emplace(queues_.pd, peer, port_);
    }
  }

  void send(Slice frame, RequestId id) {
    const auto post = [&](const auto& any) {
      const bool inlined = frame.size() <= std::min(queues_.qp_options.capacity.inline_bytes,
                                                    sender_in(any).capacity().inline_bytes);
      return post_send(any, {.from = inlined ? Gather{Inline{frame.bytes()}} : Gather{frame},
                             .id = id.packed()});
    };
    check(std::visit(post, qp_), "ibv_post_send");
    ++outstanding_;
  }

  void post_receive(std::uint64_t slot) {
    check(verbsim::detail::post_each(native(), queues_.receive(slot, type())), "ibv_post_recv");
    ++outstanding_;
  }

  void completed(RequestId id) {
    if (id.use != RequestId::Use::receive || !queues_.srq) --outstanding_;
  }
  void last_wqe_reached() { left_srq_ = true; }

  void shut_down() {
    std::visit([](auto& any) { sender_in(any).modify(ToError{}); }, qp_);
  }

  /// Destroying the QP any sooner could discard completions, and with them messages and buffers.
  [[nodiscard]] bool drained() const { return outstanding_ == 0 && (!queues_.srq || left_srq_); }

 private:
  [[nodiscard]] ibv_qp* native() const {
    return std::visit([](const auto& any) { return sender_in(any).native(); }, qp_);
  }

  template <class T>
  static void prepare(QueuePair<T>& qp) {
    qp.modify(typename T::Init{});
  }
  static void prepare(DriverQps& own) { own.sender.prepare(); }

  template <class T>
  static ibv_qp_type type_of(const QueuePair<T>& /*qp*/) {
    return T::type;
  }
  static ibv_qp_type type_of(const DriverQps& own) { return own.target ? qp_type_dc : qp_type_srd; }

  template <class T>
  Posted post_send(const QueuePair<T>& qp, const Send& send) const {
    return qp.post(send);
  }
  Posted post_send(const QueuePair<Ud>& qp, const Send& send) const {
    return qp.post(SendTo{.to = path_.value().destination(), .from = send.from, .id = send.id});
  }
  Posted post_send(const DriverQps& own, const Send& send) const {
    const Destination to = path_.value().destination();
    return own.sender.post_to(
        {.ah = to.path, .key = own.target ? DriverQps::access_key : to.qkey, .qp = to.qp_number},
        nullptr, send);
  }

  Queues& queues_;
  Port port_;
  std::optional<AddressHandle> path_;
  LinkQp qp_;
  std::uint64_t outstanding_ = 0;
  bool left_srq_ = false;
};

}  // namespace verbsim::transport::detail
