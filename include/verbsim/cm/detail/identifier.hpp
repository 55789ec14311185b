#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/system_manager.hpp>
#include <verbsim/cm/detail/transitions.hpp>
#include <verbsim/cm/options.hpp>
#include <verbsim/core/detail/ip_address.hpp>
#include <verbsim/verbs/device.hpp>
#include <verbsim/verbs/transitions.hpp>

namespace verbsim::detail {

template <class Transport>
concept Connectable = std::same_as<Transport, Rc> || std::same_as<Transport, Ud>;

template <Connectable Transport>
inline constexpr rdma_port_space port_space =
    std::same_as<Transport, Rc> ? RDMA_PS_TCP : RDMA_PS_UDP;

/// An rdma_cm id with a channel of its own, so that waiting on it sees no other id's events.
class Identifier {
 public:
  Identifier(const Device& device, rdma_port_space space) : Identifier(device.context_) {
    open_channel();
    check_rules("rdma_create_id");
    check("rdma_create_id", manager_->create_id(channel_, &id_, nullptr, space));
  }

  /// Takes over the id of a request that came to `listener`.
  Identifier(const Identifier& listener, rdma_cm_id* request) : Identifier(listener.context_) {
    // First, so that a failure destroys the request, and its peer is rejected.
    id_ = request;
    open_channel();
    check("rdma_migrate_id", manager_->migrate(id_, channel_));
  }

  Identifier(const Identifier&) = delete;
  Identifier& operator=(const Identifier&) = delete;
  ~Identifier() {
    if (id_ != nullptr) manager_->destroy_id(id_);
    if (channel_ != nullptr) manager_->destroy_channel(channel_);
  }

  [[nodiscard]] rdma_cm_id* id() const { return id_; }
  [[nodiscard]] ConnectionManager& manager() const { return *manager_; }
  [[nodiscard]] ManagedQp with(ibv_qp* qp) const {
    return {*context_->backend, *manager_, id_, qp};
  }

  [[nodiscard]] Duration now() const { return context_->backend->now(); }

  static WaitSource wait_source(const std::shared_ptr<Identifier>& own) {
    return {own,
            own->context_->backend.get(),
            {.fd = own->channel_->fd, .cm = own->channel_},
            &own->deadline};
  }

  /// When the step that is under way times out.
  Duration deadline = forever;
  /// Whether its calls may sleep through the delay of an injected failure.
  bool blocks = true;

  static sockaddr_storage native(const SocketAddress& address) {
    const IpAddress parsed = IpAddress::parse(address.ip, address.port);
    if (parsed.family == AF_UNSPEC) {
      throw std::invalid_argument(
          fmt::format("'{}' is not a numeric IPv4 or IPv6 address", address.ip));
    }
    return parsed.native();
  }

  static SocketAddress shown(const sockaddr& native) {
    const IpAddress address = IpAddress::of(&native);
    return {address.text(), address.port};
  }

  void concerns(const SocketAddress& address) {
    subject_ = fmt::format("{} port {}", address.ip, address.port);
  }

  void check(const char* call, int code) const {
    if (code != 0) throw Error{failure(call, code, {})};
  }

  /// Calls one of the manager's methods on this id, unless a rule answers for it.
  template <class Method, class... Arguments>
  void ask(const char* call, Method method, Arguments... arguments) const {
    if (!check_rules(call)) check(call, (manager_.get()->*method)(id_, arguments...));
  }

  /// rdma_cm chooses the device by the address, and it must be the one that the QP is on.
  void check_device(const char* call) const {
    const ibv_device* chosen = manager_->device_of(id_);
    if (chosen == nullptr ||
        std::string_view{std::data(chosen->name)} == std::data(context_->native->device->name))
      return;
    throw Error{failure(call, ENODEV,
                        fmt::format("that address leads through {}", std::data(chosen->name)))};
  }

  /// The same goes for the port, or rdma_cm would move the QP to its own.
  void check_port(const char* call, const Port& port) const {
    check_device(call);
    if (id_->port_num == 0 || id_->port_num == port.number) return;
    throw Error{failure(call, ENODEV,
                        fmt::format("that address leads through port {}, and the QP is on port {}",
                                    id_->port_num, port.number))};
  }

  [[nodiscard]] std::optional<CmEvent> next_event(Duration timeout) const {
    Backend& backend = *context_->backend;
    const Duration until = later_by(backend.now(), timeout);
    CmEvent event;
    int code = take_event(event);
    for (bool waited = false; code == EAGAIN && (!waited || backend.now() < until); waited = true) {
      manager_->wait(channel_, until);
      code = take_event(event);
    }
    if (code == EAGAIN) return std::nullopt;
    check("rdma_get_cm_event", code);
    return event;
  }

  /// Any other event, or none for `timeout`, is `call`'s failure.
  CmEvent expected(const char* call, rdma_cm_event_type wanted, const std::optional<CmEvent>& event,
                   Duration timeout) const {
    if (!event)
      throw Error{failure(call, ETIMEDOUT, "nothing came of it for " + duration_text(timeout))};
    if (event->native.event != wanted) throw unwanted(call, *event);
    return *event;
  }

  CmEvent expect(const char* call, rdma_cm_event_type wanted, Duration timeout) const {
    return expected(call, wanted, next_event(timeout), timeout);
  }

  void drop_events() const {
    for (CmEvent event; take_event(event) == 0;) {
    }
  }

  /// From that port. An event follows.
  void resolve_address(const SocketAddress& peer, const Port& port) {
    concerns(peer);
    sockaddr_storage destination = native(peer);
    const IpAddress own = source_for(port, IpAddress::parse(peer.ip, peer.port));
    sockaddr_storage source = own.native();
    if (check_rules("rdma_resolve_addr")) return;
    const int code = manager_->resolve_address(
        id_, own.family != AF_UNSPEC ? reinterpret_cast<sockaddr*>(&source) : nullptr,
        reinterpret_cast<sockaddr*>(&destination), resolving_ms);
    // The kernel gives no event for this, but to a caller it is one more address that fails.
    if (code == ENETUNREACH) {
      throw ConnectionError{failure("rdma_resolve_addr", code, "there is no route to it"),
                            RDMA_CM_EVENT_ADDR_ERROR,
                            -code,
                            {}};
    }
    check("rdma_resolve_addr", code);
  }

  void resolve_route(const Port& port) const {
    check_port("rdma_resolve_addr", port);
    ask("rdma_resolve_route", &ConnectionManager::resolve_route, resolving_ms);
  }

  /// Both of those, with their events.
  void reach(const SocketAddress& peer, const Port& port, const ConnectOptions& options) {
    resolve_address(peer, port);
    expect("rdma_resolve_addr", RDMA_CM_EVENT_ADDR_RESOLVED, options.timeout);
    resolve_route(port);
    expect("rdma_resolve_route", RDMA_CM_EVENT_ROUTE_RESOLVED, options.timeout);
  }

  [[nodiscard]] rdma_conn_param offer(const char* call, const ibv_qp* qp,
                                      const ConnectOptions& options) const {
    if (qp->qp_type == IBV_QPT_RC) {
      std::uint8_t timeout = options.retries.timeout;
      ask("rdma_set_option", &ConnectionManager::set_option, RDMA_OPTION_ID,
          RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
    }
    return {options.private_data.data(),
            length_of(call, options.private_data),
            options.inbound_reads,
            options.outbound_reads,
            0,
            options.retries.count,
            options.retries.rnr_count,
            static_cast<std::uint8_t>(qp->srq != nullptr),
            qp->qp_num};
  }

  [[nodiscard]] std::uint8_t length_of(const char* call, std::span<const std::byte> data) const {
    if (data.size() > 255) {
      throw Error{
          failure(call, EINVAL, fmt::format("{} bytes of private data are too many", data.size()))};
    }
    return static_cast<std::uint8_t>(data.size());
  }

  static std::vector<std::byte> private_data(const CmEvent& event) {
    const auto bytes = std::as_bytes(event.private_data());
    return {bytes.begin(), bytes.end()};
  }

 private:
  static constexpr int resolving_ms = 5000;

  /// Of no family, to leave the choice to routing.
  [[nodiscard]] IpAddress source_for(const Port& port, const IpAddress& peer) const {
    if (peer.family != AF_INET || (port.number == 1 && (peer.is_loopback() || peer.is_any())))
      return {};
    const IpAddress known = manager_->address_of(context_->native->device, port.number);
    const Gid& gid = port.gid;
    const bool has_ipv4_gid = gid[0] == 0 && gid[10] == 0xff && gid[11] == 0xff;
    if (known.family != AF_UNSPEC || port.number == 1 || !has_ipv4_gid) return known;
    return {AF_INET, 0, {gid[12], gid[13], gid[14], gid[15]}};
  }

  /// ADDR_CHANGE is only advice, and the wrapper's connections have no use for it.
  int take_event(CmEvent& event) const {
    int code = manager_->take_event(channel_, event);
    while (code == 0 && event.native.event == RDMA_CM_EVENT_ADDR_CHANGE)
      code = manager_->take_event(channel_, event);
    return code;
  }

  [[nodiscard]] ConnectionError unwanted(const char* call, const CmEvent& event) const {
    const rdma_cm_event& got = event.native;
    const bool refused = got.status > 0 || got.event == RDMA_CM_EVENT_REJECTED;
    const int unexplained = got.event == RDMA_CM_EVENT_DEVICE_REMOVAL ? ENODEV : ECONNRESET;
    const int code = got.status != 0 ? errno_of(got) : unexplained;
    return {failure(call, refused ? ECONNREFUSED : code,
                    fmt::format("the event was {} with status {}", cm_event_name(got.event),
                                got.status)),
            got.event, got.status, private_data(event)};
  }

  /// True if an injected event will come in place of the call's own.
  bool check_rules(const char* call) const {
    CallHooks* points = context_->backend->call_hooks();
    if (points == nullptr) return false;
    check(call, points->refusal(call));
    const auto injected_failure = points->cm_failure(call, std::chrono::milliseconds{resolving_ms});
    if (!injected_failure) return false;
    if (!blocks && context_->backend->connection_manager() != nullptr) {
      manager_->fail(id_, *injected_failure);
      return true;
    }
    context_->backend->sleep_for(injected_failure->delay);
    throw unwanted(call, {{id_,
                           nullptr,
                           static_cast<rdma_cm_event_type>(injected_failure->event),
                           injected_failure->status,
                           {}}});
  }

  explicit Identifier(std::shared_ptr<const Context> context)
      : context_(std::move(context)), manager_(manager_of(*context_->backend)) {}

  void open_channel() {
    check_rules("rdma_create_event_channel");
    check("rdma_create_event_channel", manager_->create_channel(&channel_));
  }

  [[nodiscard]] FailedCall failure(const char* call, int code, std::string why) const {
    return {call, code, std::data(context_->native->device->name), subject_, std::move(why)};
  }

  std::shared_ptr<const Context> context_;
  std::shared_ptr<ConnectionManager> manager_;
  rdma_event_channel* channel_ = nullptr;
  rdma_cm_id* id_ = nullptr;
  std::string subject_;
};

}  // namespace verbsim::detail
