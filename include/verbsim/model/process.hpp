#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/model/cluster.hpp>
#include <verbsim/model/pinned_memory.hpp>

namespace verbsim::detail::model {

/// One open context of an adapter. What happened before it was opened shows only in the state.
class Context final : private Adapter::Observer {
 public:
  struct Handlers {
    std::function<void(const AdapterEvent&)> raise;
    /// Is called after each change, since the adapter's `next_change` may have moved.
    std::function<void()> reschedule;
    std::function<void()> end_process{};
  };

  Context(Adapter& opened, std::uint8_t index, Duration now, Handlers handlers)
      : adapter(opened), adapter_index(index), opened_at(now), handlers_(std::move(handlers)) {
    adapter.advance(now);
    dead_ = adapter.has_failed();
    adapter.add(*this);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { adapter.remove(*this); }

  /// A context does not recover with its adapter. The program must open another.
  [[nodiscard]] bool dead() const { return dead_; }

  /// Its QPs fail, and so stop answering.
  void die_with_its_process() {
    if (!std::exchange(dead_, true))
      handlers_.raise({IBV_EVENT_DEVICE_FATAL, 0, AdapterEvent::Reason::killed});
  }

  Adapter& adapter;
  std::uint8_t adapter_index;
  Duration opened_at;

 private:
  void follow(const std::vector<AdapterEvent>& events) override {
    for (const AdapterEvent& event : events) {
      if (event.ends_process()) handlers_.end_process();
      if (dead_) continue;
      dead_ = event.type == IBV_EVENT_DEVICE_FATAL;
      handlers_.raise(event);
    }
    handlers_.reschedule();
  }

  Handlers handlers_;
  bool dead_ = false;
};

/// One process on a host.
struct Process {
  Process(Cluster& whole, Host own) : cluster(whole), host(own), id(whole.new_process_id()) {}

  Context& open(const ibv_context* context, std::uint8_t adapter, Duration now,
                Context::Handlers handlers) {
    handlers.end_process = [this] { end(); };
    Context& opened =
        contexts
            .try_emplace(context, cluster.adapter(host, adapter), adapter, now, std::move(handlers))
            .first->second;
    if (ended || opened.adapter.has_failed_by(AdapterEvent::Reason::power_loss)) end();
    return opened;
  }

  /// It is killed, or its host has lost power.
  void end() {
    if (!std::exchange(ended, true) && on_end) on_end();
    for (auto& [native, context] : contexts) context.die_with_its_process();
  }

  Cluster& cluster;
  Host host;
  int id;
  /// Stops the code that runs as this process. It must not throw.
  std::function<void()> on_end;
  bool ended = false;
  PinnedMemory pinned;
  std::unordered_map<const ibv_context*, Context> contexts;
};

/// A view of the device's own record of a QP. It is valid until the next call to the device.
struct QpView {
  int process = 0;
  ibv_qp* native = nullptr;
  /// A real device fills in only the port, the address vector and `rnr_retry`.
  ibv_qp_attr* attr = nullptr;
  /// The GID that it was connected by is gone. Only a reset mends that.
  bool lost_gid = false;

  [[nodiscard]] std::uint8_t port() const { return attr->port_num != 0 ? attr->port_num : 1; }
  [[nodiscard]] std::optional<std::uint8_t> gid_index() const {
    if (attr->ah_attr.is_global == 0) return std::nullopt;
    return attr->ah_attr.grh.sgid_index;
  }
  /// rnr_retry 7 means retry forever, not seven times.
  [[nodiscard]] bool retries_rnr_forever() const { return attr->rnr_retry == 7; }

  [[nodiscard]] bool loses_gid_by(const AdapterEvent& event) const {
    return event.lost_gid && event.lost_gid->index == gid_index() && event.port == port();
  }
};

/// Only a successful completion says which queue it is from.
constexpr bool is_good_receive(const ibv_wc& wc) {
  return wc.status == IBV_WC_SUCCESS && (wc.opcode & IBV_WC_RECV) != 0;
}

/// The verbs of one process that obey the model: the simulated adapter's, or an emulation's.
class Device {
 public:
  virtual Process& process() = 0;
  [[nodiscard]] virtual bool is_emulation() const = 0;
  virtual std::optional<QpView> find_qp(std::uint32_t number) = 0;
  /// The CQ acts as if it had had no room for this completion, which was just polled from it.
  /// Returns whether the CQ goes on working.
  virtual bool overrun(ibv_cq* cq, const ibv_wc& lost) = 0;

 protected:
  Device() = default;
  ~Device() = default;
};

}  // namespace verbsim::detail::model
