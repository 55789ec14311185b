#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <span>
#include <verbsim/core/detail/driver_qp.hpp>
#include <verbsim/verbs/detail/addressed_posting.hpp>
#include <verbsim/verbs/detail/driver_transitions.hpp>
#include <verbsim/verbs/queue_pair.hpp>

namespace verbsim::detail {

/// What a DC or SRD QP is made from. It asks for every operation that its transport has.
inline ibv_qp_init_attr_ex driver_init_attr(Transport transport, ibv_pd* pd,
                                            const ibv_qp_init_attr& plain) {
  const TransportTraits& traits = traits_of(transport);
  ibv_qp_init_attr_ex attr{};
  attr.send_cq = plain.send_cq;
  attr.recv_cq = plain.recv_cq;
  attr.srq = plain.srq;
  attr.cap = plain.cap;
  attr.sq_sig_all = plain.sq_sig_all;
  if (!traits.responds) attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
  attr.qp_type = IBV_QPT_DRIVER;
  attr.comp_mask = IBV_QP_INIT_ATTR_PD;
  attr.pd = pd;
  if (!traits.requests) return attr;
  attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
                        IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                        IBV_QP_EX_WITH_RDMA_READ;
  if (traits.atomics)
    attr.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  return attr;
}

/// A DC or SRD QP. Without a vendor's library in `driver`, only the simulator can make it.
class DriverQueuePair : public Handle<ibv_qp> {
 public:
  DriverQueuePair(const ProtectionDomain& pd, const CompletionQueue& cq, const QpOptions& options,
                  const DriverQp& driver)
      : Handle(pd), transport_(driver.transport), port_(options.port.value_or(context().port)) {
    const CompletionQueue& receive_cq = options.receive_cq != nullptr ? *options.receive_cq : cq;
    const ibv_qp_init_attr request =
        init_attr_of(type_of(transport_), cq, receive_cq, options.srq, options.capacity);
    ibv_qp_init_attr_ex granted = driver_init_attr(transport_, pd.native(), request);
    ibv_qp* qp = backend().create_driver_qp(pd.native()->context, &granted, driver);
    if (qp == nullptr) throw context().failed("ibv_create_qp", errno).qp(request);
    own<&Backend::destroy_qp>(qp, share(&pd), share(&cq), share(&receive_cq), share(options.srq));
    capacity_ = capacity_of(granted.cap);
  }

  /// A DCT has none until it is active.
  [[nodiscard]] std::uint32_t number() const { return native()->qp_num; }
  [[nodiscard]] const Port& port() const { return port_; }
  /// What the adapter granted.
  [[nodiscard]] const QpCapacity& capacity() const { return capacity_; }
  [[nodiscard]] QpAddress address() const {
    return {port_.gid, port_.lid, static_cast<std::uint16_t>(port_.mtu), number(), 0, qkey_};
  }
  /// Asks the adapter, since errors change the state without the program's doing.
  [[nodiscard]] ibv_qp_state state() const { return query_state(context(), native()); }

  /// To INIT, where it takes receives.
  void prepare(const DriverAttributes& wanted = {}) {
    apply(driver_transition(transport_, IBV_QPS_INIT, port_, wanted));
    qkey_ = wanted.qkey;
  }
  void activate(const DriverAttributes& wanted = {}) {
    if (native()->state == IBV_QPS_RESET) prepare(wanted);
    activate_driver_qp(transport_, IBV_QPS_INIT, port_, wanted,
                       [this](const Modification& change) { apply(change); });
  }
  void modify(ToError /*step*/) { apply(Modification{IBV_QPS_ERR}); }
  void modify(ToReset /*step*/) { apply(Modification{IBV_QPS_RESET}); }

  template <class... Requests>
  Posted post_to(const SendExtension& to, SetAddress set_address,
                 const Requests&... requests) const {
    std::array chain{encode(requests)...};
    return post_addressed(native(), chain, to, set_address);
  }

 private:
  void apply(const Modification& change) {
    apply_modification(context(), native(), traits_of(transport_).name, change);
  }

  Transport transport_;
  Port port_;
  QpCapacity capacity_;
  std::uint32_t qkey_ = 0;
};

}  // namespace verbsim::detail
