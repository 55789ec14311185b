#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <verbsim/verbs/completion_queue.hpp>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/detail/modification.hpp>
#include <verbsim/verbs/detail/posting.hpp>
#include <verbsim/verbs/protection_domain.hpp>
#include <verbsim/verbs/requests.hpp>
#include <verbsim/verbs/shared_receive_queue.hpp>
#include <verbsim/verbs/transitions.hpp>

namespace verbsim {

/// The sizes of a QP's queues. The adapter may round them up.
struct QpCapacity {
  std::uint32_t sends = 16;        ///< Requests that may be outstanding in the send queue.
  std::uint32_t receives = 16;     ///< The same for the receive queue. An SRQ replaces it.
  std::uint32_t send_sges = 1;     ///< The most slices in one send request.
  std::uint32_t receive_sges = 1;  ///< The most slices in one receive.
  std::uint32_t inline_bytes = 0;  ///< The longest Inline data.

  /// Compares every field.
  bool operator==(const QpCapacity&) const = default;
};

/// What may be chosen as a QP is made. The QP keeps the CQ and the SRQ alive.
struct QpOptions {
  QpCapacity capacity{};  ///< What to ask the adapter for.
  /// Where receives complete, if not with the sends.
  const CompletionQueue* receive_cq = nullptr;
  /// Receives then come from here, and are posted here.
  const SharedReceiveQueue* srq = nullptr;
  /// By default it is derived from the QP number.
  std::optional<std::uint32_t> first_psn{};
  /// From Device::find_port, if it is not to use the device's own.
  std::optional<Port> port{};
};

namespace detail {

template <class Request, class... Allowed>
concept OneOf = (std::same_as<Request, Allowed> || ...);

template <class Request>
concept Reliable = OneOf<Request, Send, Write, Read, FetchAdd, CompareSwap, SendInvalidate>;

template <class Request, class Transport>
concept CarriedBy =
    (std::same_as<Transport, Rc> && (Reliable<Request> || OneOf<Request, Invalidate>)) ||
    (std::same_as<Transport, Uc> && OneOf<Request, Send, Write, Invalidate, SendInvalidate>) ||
    (std::same_as<Transport, Ud> && OneOf<Request, SendTo>) ||
    (std::same_as<Transport, XrcSend> && Reliable<decltype(Request::request)>);

template <class Request, class Transport>
concept ReceivedBy = std::same_as<Request, Receive> && OneOf<Transport, Rc, Uc, Ud>;

inline ibv_qp_init_attr init_attr_of(ibv_qp_type type, const CompletionQueue& send_cq,
                                     const CompletionQueue& receive_cq,
                                     const SharedReceiveQueue* srq, const QpCapacity& wanted) {
  return {.qp_context = nullptr,
          .send_cq = send_cq.native(),
          .recv_cq = receive_cq.native(),
          .srq = srq != nullptr ? srq->native() : nullptr,
          .cap = {wanted.sends, wanted.receives, wanted.send_sges, wanted.receive_sges,
                  wanted.inline_bytes},
          .qp_type = type,
          .sq_sig_all = 0};
}

constexpr QpCapacity capacity_of(const ibv_qp_cap& cap) {
  return {cap.max_send_wr, cap.max_recv_wr, cap.max_send_sge, cap.max_recv_sge,
          cap.max_inline_data};
}

inline ibv_qp_state query_state(const Context& context, ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  if (const int code = context.backend->query_qp(qp, &attr, IBV_QP_STATE, &init))
    throw context.failed("ibv_query_qp", code).plain();
  return attr.qp_state;
}

inline void apply_modification(const Context& context, ibv_qp* qp, std::string_view type,
                               Modification change) {
  if (const int code = context.backend->modify_qp(qp, &change.attr, change.mask)) {
    throw context.failed("ibv_modify_qp", code)
        .plain(fmt::format("{} QP {:#x} from {} to {}", type, qp->qp_num,
                           name(query_state(context, qp)), name(change.attr.qp_state)));
  }
}

}  // namespace detail

/// A queue pair, which starts in RESET. Any threads may call its const methods at once, `post`
/// among them. `modify`, `connect` and `activate` may run beside `post`, but not beside each other
/// or `address`. They throw Error.
template <detail::OneOf<Rc, Uc, Ud, XrcSend, XrcReceive> Transport>
class QueuePair : public detail::Handle<ibv_qp> {
 public:
  /// The attributes of the step from RESET to INIT.
  using Init = Transport::Init;
  /// Those of the step from INIT to RTR.
  using ReadyToReceive = Transport::ReadyToReceive;
  /// Those of the step from RTR to RTS.
  using ReadyToSend = Transport::ReadyToSend;

  /// Its requests complete on `cq`. It keeps `pd` and `cq` alive. Throws Error.
  QueuePair(const ProtectionDomain& pd, const CompletionQueue& cq, const QpOptions& options = {})
    requires(!std::same_as<Transport, XrcReceive>)
      : Handle(pd), port_(options.port.value_or(context().port)) {
    const CompletionQueue& receive_cq = options.receive_cq != nullptr ? *options.receive_cq : cq;
    const ibv_qp_init_attr request =
        detail::init_attr_of(Transport::type, cq, receive_cq, options.srq, options.capacity);
    // Providers overwrite the request, some of them even as they refuse it.
    ibv_qp_init_attr granted = request;
    ibv_qp* qp = backend().create_qp(pd.native(), &granted);
    if (qp == nullptr) throw context().failed("ibv_create_qp", errno).qp(request);
    own<&Backend::destroy_qp>(qp, share(&pd), share(&cq), share(&receive_cq), share(options.srq));
    capacity_ = detail::capacity_of(granted.cap);
    choose_psn(options.first_psn);
  }

  /// With a `number`, it opens that QP of the domain, which lives until all who hold it let go.
  explicit QueuePair(const XrcDomain& domain, std::optional<std::uint32_t> number = {})
    requires std::same_as<Transport, XrcReceive>
      : Handle(domain), port_(context().port), capacity_{0, 0, 0, 0, 0} {
    ibv_qp_init_attr_ex init{};
    init.qp_type = Transport::type;
    init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    init.xrcd = domain.native();
    ibv_qp_open_attr existing{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
                              number.value_or(0), domain.native(), nullptr, Transport::type};
    ibv_context* device = domain.native()->context;
    ibv_qp* qp =
        number ? backend().open_qp(device, &existing) : backend().create_qp_ex(device, &init);
    if (qp == nullptr)
      throw context().failed(number ? "ibv_open_qp" : "ibv_create_qp_ex", errno).plain();
    own<&Backend::destroy_qp>(qp, share(&domain));
    choose_psn({});
  }

  /// As completions and events name it.
  [[nodiscard]] std::uint32_t number() const { return native()->qp_num; }
  /// The port and GID that it uses.
  [[nodiscard]] const Port& port() const { return port_; }
  /// What the adapter granted.
  [[nodiscard]] const QpCapacity& capacity() const { return capacity_; }

  /// What the peer needs for its `connect` or AddressHandle.
  [[nodiscard]] QpAddress address() const {
    return {port_.gid, port_.lid,  static_cast<std::uint16_t>(port_.mtu),
            number(),  first_psn_, qkey_};
  }

  /// Asks the adapter, since errors change the state without the program's doing.
  [[nodiscard]] ibv_qp_state state() const { return detail::query_state(context(), native()); }

  /// From RESET to INIT, after which receives may be posted.
  void modify(const Init& step) {
    apply(detail::encode(step, port_));
    if constexpr (std::same_as<Transport, Ud>) qkey_ = step.qkey;
  }
  /// From INIT to RTR.
  void modify(const ReadyToReceive& step) { apply(detail::encode(step, port_)); }
  /// From RTR to RTS, after which sends may be posted.
  void modify(const ReadyToSend& step) { apply(detail::encode(step, port_)); }
  /// From RTS to SQD.
  void modify(Drain step) {
    detail::Modification change{IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY};
    change.attr.en_sqd_async_notify = step.notify ? 1 : 0;
    apply(change);
  }
  /// From SQD or SQE to RTS.
  void modify(Resume /*step*/) { apply(detail::Modification{IBV_QPS_RTS}); }
  /// To ERR, which flushes its requests.
  void modify(ToError /*step*/) { apply(detail::Modification{IBV_QPS_ERR}); }
  /// To RESET, after which it can be connected again.
  void modify(ToReset /*step*/) { apply(detail::Modification{IBV_QPS_RESET}); }

  /// From RESET or INIT to RTS, with the default of every attribute not given.
  void connect(const QpAddress& peer, const ReadyToSend& sending = {})
    requires(!std::same_as<Transport, Ud>)
  {
    reach_rts(ReadyToReceive{.peer = peer}, sending);
  }
  /// Takes a UD QP from RESET or INIT to RTS.
  void activate()
    requires std::same_as<Transport, Ud>
  {
    reach_rts(ReadyToReceive{}, ReadyToSend{});
  }

  /// Posts requests to the send queue, as one batch with one doorbell. It neither throws nor
  /// allocates.
  template <detail::CarriedBy<Transport> First, detail::CarriedBy<Transport>... More>
  [[gnu::always_inline]] Posted post(const First& first, const More&... more) const {
    return detail::post_each(native(), first, more...);
  }

  /// Posts receives in the same way.
  template <std::same_as<Receive>... More>
    requires detail::ReceivedBy<Receive, Transport>
  [[gnu::always_inline]] Posted post(const Receive& first, const More&... more) const {
    return detail::post_each(native(), first, more...);
  }

  /// A batch whose size is known only at run time: an array, vector or span of one request type.
  template <class Batch, class Request = Batch::value_type>
    requires detail::CarriedBy<Request, Transport> || detail::ReceivedBy<Request, Transport>
  Posted post(const Batch& batch) const {
    return detail::post_all(native(), std::span<const Request>{batch});
  }

 private:
  void choose_psn(std::optional<std::uint32_t> wanted) {
    first_psn_ = wanted.value_or(number() * 0x9e3779U) & 0xffffffU;
  }

  void reach_rts(const ReadyToReceive& receiving, const ReadyToSend& sending) {
    if (native()->state == IBV_QPS_RESET) modify(Init{});
    modify(receiving);
    modify(sending);
  }

  void apply(detail::Modification change) {
    change.attr.sq_psn = first_psn_;
    detail::apply_modification(context(), native(), name(Transport::type), change);
  }

  Port port_;
  QpCapacity capacity_;
  std::uint32_t first_psn_ = 0;
  std::uint32_t qkey_ = std::same_as<Transport, Ud> ? Ud::Init{}.qkey : 0;
};

}  // namespace verbsim
