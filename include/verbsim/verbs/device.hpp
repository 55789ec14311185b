#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <endian.h>
#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/error.hpp>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/detail/discovery.hpp>
#include <verbsim/verbs/port.hpp>
#include <verbsim/verbs/system_backend.hpp>

namespace verbsim {

namespace detail {

class Identifier;

inline std::vector<std::string> device_names(Backend& backend) {
  std::vector<std::string> names;
  for (const ibv_device* device : backend.devices()) names.emplace_back(std::data(device->name));
  return names;
}

}  // namespace detail

/// An asynchronous event, already acknowledged.
struct AsyncEvent {
  ibv_event_type type{};         ///< `name(type)` gives it as text.
  std::uint32_t qp_number = 0;   ///< 0 unless the event concerns a queue pair.
  std::uint8_t port = 0;         ///< 0 unless it concerns a port.
  const void* object = nullptr;  ///< The `native()` of its QP, CQ or SRQ; only for comparing.
};

/// An open adapter and one of its ports. Any threads may use it at once. It is move-only, and the
/// context stays open until all objects that were made from it are gone too.
class Device {
 public:
  /// One of this machine's own adapters. Throws Error if none fits `options`.
  explicit Device(const DeviceOptions& options = {}) : Device(system_backend(), options) {}

  /// One of `backend`'s adapters, such as a simulated one. Throws Error if none fits `options`.
  explicit Device(const std::shared_ptr<Backend>& backend, const DeviceOptions& options = {}) {
    std::optional<Error> first_failure;
    for (ibv_device* device : backend->devices()) {
      if (!options.name.empty() && options.name != std::data(device->name)) continue;
      try {
        context_ = open(backend, device, options);
        return;
      } catch (const Error& failure) {
        if (!first_failure) first_failure = failure;
      }
    }
    if (first_failure) throw Error{*first_failure};
    // Not fmt::join, which is slow to compile.
    std::string present;
    for (const std::string& one : detail::device_names(*backend))
      present += (present.empty() ? "" : ", ") + one;
    throw Error{{.call = "ibv_get_device_list",
                 .code = ENODEV,
                 .request = options.name.empty() ? "any device" : "device " + options.name,
                 .limit = present.empty() ? "this machine has no RDMA device"
                                          : "there is only " + present}};
  }

  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  Device(Device&&) noexcept = default;
  Device& operator=(Device&&) noexcept = default;
  ~Device() = default;

  /// Such as "mlx5_0".
  [[nodiscard]] std::string_view name() const { return std::data(native()->device->name); }
  /// What `ibv_query_device` said when the device was opened.
  [[nodiscard]] const ibv_device_attr& limits() const { return context_->limits; }
  /// The port and GID that were chosen at opening. QPs use them unless told otherwise.
  [[nodiscard]] const Port& port() const { return context_->port; }
  /// The process that opened it, for the calls that the wrapper lacks.
  [[nodiscard]] Backend& backend() const { return *context_->backend; }
  /// For the methods of `backend()`.
  [[nodiscard]] ibv_context* native() const noexcept { return context_->native.get(); }

  /// The same adapter in a new context, with the port and GID chosen again as they were at first.
  /// After `DEVICE_FATAL` only that works, and this throws Error until the adapter is back. Objects
  /// of the old context stay with it, so make them anew.
  [[nodiscard]] Device reopen() const { return open_another(context_->options); }

  /// Another adapter or port, in the same process. Throws Error.
  [[nodiscard]] Device open_another(const DeviceOptions& options) const {
    return Device{context_->backend, options};
  }

  /// A CQ's `vector` must be below this.
  [[nodiscard]] int completion_vectors() const { return native()->num_comp_vectors; }

  /// Readable while `next_event` has an event, for the caller's own epoll loop. Do not read or
  /// close it. On a simulated Testbed it throws std::logic_error, unless the program links
  /// verbsim::threads or verbsim::c_verbs. On a Testbed's real device, inject faults before you
  /// ask for it, or it will not show their events.
  [[nodiscard]] int event_fd() const { return detail::descriptor(native()->async_fd); }

  /// With on-demand paging and timestamps, among others.
  [[nodiscard]] ibv_device_attr_ex extended_limits() const {
    ibv_device_attr_ex attr{};
    if (const int code = backend().query_device_ex(native(), &attr))
      throw context_->failed("ibv_query_device_ex", code).plain();
    return attr;
  }

  /// The port's entries that are in use.
  [[nodiscard]] std::vector<ibv_gid_entry> gids() const {
    std::vector<ibv_gid_entry> found;
    ibv_gid_entry entry{};
    for (std::uint32_t index = 0;; ++index) {
      const int code = backend().query_gid(native(), port().number, index, &entry);
      if (code == 0) found.push_back(entry);
      if (code != 0 && code != ENODATA) return found;
    }
  }

  /// A port as it is now, chosen as the constructor would. `port()` stays as it was at opening.
  [[nodiscard]] Port find_port(std::optional<std::uint8_t> number = {},
                               std::optional<std::uint8_t> gid_index = {}) const {
    return detail::discover_port(backend(), native(), limits().phys_port_cnt,
                                 {{}, number, gid_index});
  }

  /// The port's whole P_Key table, in host byte order. Unused entries are 0.
  [[nodiscard]] std::vector<std::uint16_t> partition_keys() const {
    std::vector<std::uint16_t> keys;
    for (__be16 key = 0;
         backend().query_pkey(native(), port().number, static_cast<int>(keys.size()), &key) == 0;)
      keys.push_back(be16toh(key));
    return keys;
  }

  /// Use these instead of the system's clock, and waits cost nothing on the simulator.
  [[nodiscard]] Duration now() const { return backend().now(); }
  /// Sleeps by that clock. Other actors run meanwhile.
  void sleep_for(Duration span) const { backend().sleep_for(span); }

  /// The next event, if one comes within `timeout`.
  std::optional<AsyncEvent> next_event(Duration timeout = {}) const {
    // Another thread may destroy this object meanwhile, and the checker is to report that.
    Backend& process = backend();
    ibv_context* context = native();
    const Duration deadline = detail::later_by(process.now(), timeout);
    do {
      if (!process.wait({.event = context}, deadline).event) continue;
      ibv_async_event event{};
      const int code = process.get_async_event(context, &event);
      if (code == EAGAIN) continue;
      if (code != 0) throw context_->failed("ibv_get_async_event", code).plain();
      // Read it first: once it is acknowledged, another thread may destroy the object.
      const AsyncEvent result = unpack(event);
      process.ack_async_event(&event);
      return result;
    } while (process.now() < deadline);
    return std::nullopt;
  }

 private:
  friend class detail::Identifier;
  friend class ProtectionDomain;
  friend class CompletionChannel;
  friend class CompletionQueue;
  friend class WaitSet;
  friend class XrcDomain;

  [[nodiscard]] detail::WaitSource wait_source() const {
    return {context_, &backend(), {.event = native()}};
  }

  static std::shared_ptr<const detail::Context> open(const std::shared_ptr<Backend>& backend,
                                                     ibv_device* device,
                                                     const DeviceOptions& options) {
    ibv_context* native = backend->open_device(device);
    if (native == nullptr) {
      const int code = errno;
      throw Error{{.call = "ibv_open_device", .code = code, .device = std::data(device->name)}};
    }
    auto context = std::make_shared<detail::Context>();
    context->backend = backend;
    context->options = {std::data(device->name), options.port, options.gid_index};
    context->native.reset(native, [backend](ibv_context* old) { backend->close_device(old); });
    if (const int code = backend->query_device(native, &context->limits)) {
      throw context->failed("ibv_query_device", code).plain();
    }
    context->port = detail::discover_port(*backend, native, context->limits.phys_port_cnt, options);
    return context;
  }

  static AsyncEvent unpack(const ibv_async_event& event) {
    const ibv_event_type type = event.event_type;
    if (detail::concerns_a_qp(type)) {
      return {.type = type, .qp_number = event.element.qp->qp_num, .object = event.element.qp};
    }
    switch (type) {
      case IBV_EVENT_CQ_ERR: return {.type = type, .object = event.element.cq};
      case IBV_EVENT_SRQ_ERR:
      case IBV_EVENT_SRQ_LIMIT_REACHED: return {.type = type, .object = event.element.srq};
      case IBV_EVENT_DEVICE_FATAL:
      case IBV_EVENT_WQ_FATAL: return {.type = type};
      default: return {.type = type, .port = static_cast<std::uint8_t>(event.element.port_num)};
    }
  }

  std::shared_ptr<const detail::Context> context_;
};

}  // namespace verbsim
