#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/check/detail/checking_backend.hpp>
#include <verbsim/fabric/fabric.hpp>
#include <verbsim/inject/injector.hpp>
#include <verbsim/testbed/detail/c_routing.hpp>
#include <verbsim/testbed/detail/device_address.hpp>
#include <verbsim/testbed/detail/taking_turns.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim {
namespace detail {
class ObservedTestbed;
}
namespace testing {
class Fixture;
}

struct TestbedOptions {
  /// "sim", or the name of a real device, on which all hosts then talk over its loopback.
  std::string device = "sim";
  int hosts = 2;
  /// The model to simulate, or for a real device to pass for. Empty leaves a real device as it is.
  std::optional<Profile> profile = detail::default_profile;
  /// For hosts that differ from the rest.
  std::map<Host, Profile> host_profiles{};
  std::uint64_t seed = 1;
  /// By default an hour of virtual time, or five minutes on a real device.
  std::optional<Duration> time_limit{};
  std::optional<std::uint8_t> port{};
  std::optional<std::uint8_t> gid_index{};
  int adapters = 1;   ///< On each simulated host.
  bool check = true;  ///< Whether to look for misuse.
};

/// Hosts, actors and an injector, on the simulator or a real device. It needs no test framework.
/// Everything runs on the calling thread, and actors take turns inside waits and empty polls.
class Testbed {
 public:
  /// Throws Error if the device is not there.
  explicit Testbed(TestbedOptions options = {})
      : options_(std::move(options)), injector_(options_.seed) {
    using namespace std::chrono_literals;
    detail::check_host_count(options_.hosts);
    for (const auto& [odd_one, profile] : options_.host_profiles)
      detail::check_host(odd_one, options_.hosts);
    if (!simulated()) {
      scheduler_ = std::make_shared<detail::Scheduler>(nullptr, options_.seed,
                                                       options_.time_limit.value_or(5min));
      static_cast<void>(open(Host{}));
      route_c_calls();
      return;
    }
    FabricOptions fabric{{}, options_.seed, options_.time_limit.value_or(1h), options_.adapters};
    for (int i = 0; i < options_.hosts; ++i)
      fabric.hosts.push_back(profile_of(Host{i}).value_or(detail::default_profile));
    const auto& network = fabric_.emplace(fabric).network_;
    scheduler_ = {network, &network->scheduler()};
    injector_.book_->owns_wire = true;
    injector_.book_->mutex.has_threads = false;
    injector_.book_->trace = &network->trace();
    network->set_filter(std::make_shared<detail::WireFaults>(injector_.book_));
    route_c_calls();
  }
  Testbed(const Testbed&) = delete;
  Testbed& operator=(const Testbed&) = delete;
  ~Testbed() { scheduler_->cancel_all(); }

  [[nodiscard]] bool simulated() const { return options_.device == "sim"; }
  [[nodiscard]] const TestbedOptions& options() const { return options_; }

  /// Throws std::out_of_range.
  [[nodiscard]] Host host(int index) const {
    detail::check_host(Host{index}, options_.hosts);
    return Host{index};
  }

  /// The adapter of `host`, opened by a new process with a memlock ledger of its own.
  [[nodiscard]] Device open(Host host) const {
    detail::check_host(host, options_.hosts);
    return open(process(host));
  }

  /// The same, for a chosen adapter, port or GID.
  [[nodiscard]] Device open(Host host, const DeviceOptions& options) const {
    detail::check_host(host, options_.hosts);
    return Device{process(host), options};
  }

  /// Runs ordinary blocking code as an actor, in a new process on `host`.
  void spawn(Host host, std::function<void(Device&)> body) const {
    detail::check_host(host, options_.hosts);
    scheduler_->spawn(fmt::format("an actor on host {}", detail::index_of(host)),
                      [this, host, body = std::move(body)] {
                        const std::shared_ptr<Backend> backend = process(host);
                        prepares_an_actor_ = true;
                        Device device = open(backend);
                        prepares_an_actor_ = false;
                        std::optional<detail::CRouting::Scope> scope;
                        if (routing_) scope.emplace(*routing_, c_process(backend, host));
                        body(device);
                      });
  }

  /// For code that opens the device itself, as C code does through verbsim::c_verbs.
  void spawn(Host host, std::function<void()> body) const {
    spawn(host, [body = std::move(body)](Device&) { body(); });
  }

  /// The IP address at which rdma_cm reaches `host`.
  [[nodiscard]] std::string address(Host host) const {
    detail::check_host(host, options_.hosts);
    if (simulated()) return detail::sim::address_of(detail::index_of(host)).text();
    return detail::ip_address_of(open(host));
  }

  /// Until every actor has returned. Throws Stalled, or the first exception from an actor; the
  /// others are then unwound by an exception that only `catch (...)` sees, and must rethrow.
  void run() const { scheduler_->run(); }

  /// For one actor to wait for what another puts in a shared variable.
  void wait_until(const std::function<bool()>& condition) const {
    for (const Duration start = now(); !condition();)
      scheduler_->spin(now() - start, "a condition");
  }

  Fault inject(const Rule& rule) const {
    if (rule.spec_.host) detail::check_host(*rule.spec_.host, options_.hosts);
    return injector_.inject(rule);
  }

  [[nodiscard]] std::vector<std::string> unfired() const { return injector_.unfired(); }
  [[nodiscard]] Duration now() const { return scheduler_->now(); }
  /// On a real device it holds only what the injector did.
  [[nodiscard]] const Trace& trace() const { return *injector_.book_->trace; }

  /// What the checker has found so far.
  [[nodiscard]] const std::vector<MisuseReport>& misuse() const { return *misuse_; }

 private:
  friend class detail::ObservedTestbed;
  friend class testing::Fixture;

  /// Ends the process of C code that is not an actor, so that its leaks show.
  void end_own_process() { routing_.reset(); }

  [[nodiscard]] detail::RuleBook& book() const { return *injector_.book_; }

  [[nodiscard]] std::shared_ptr<Backend> process(Host host) const {
    if (!fabric_) {
      return injector_.wrap(checked(std::make_shared<detail::TakingTurns>(scheduler_), host), host,
                            profile_of(host));
    }
    // C code polls descriptors, and the wrapper has no use for them.
    auto simulated = std::make_shared<detail::VirtualProcess>(
        fabric_->network_, detail::index_of(host), detail::CRouting::linked);
    return injector_.wrap(checked(std::move(simulated), host), host);
  }

  [[nodiscard]] std::shared_ptr<Backend> checked(std::shared_ptr<Backend> backend,
                                                 Host host) const {
    if (!options_.check) return backend;
    const std::shared_ptr<detail::ThreadGuard> mutex{injector_.book_, &injector_.book_->mutex};
    return std::make_shared<detail::CheckingBackend>(
        std::move(backend), mutex, [found = misuse_, host](MisuseReport report) {
          found->push_back(
              {report.kind, fmt::format("on host {}, {}", detail::index_of(host), report.text)});
        });
  }

  [[nodiscard]] Device open(const std::shared_ptr<Backend>& backend) const {
    return Device{backend, {fabric_ ? "" : options_.device, options_.port, options_.gid_index}};
  }

  [[nodiscard]] detail::CProcess c_process(std::shared_ptr<Backend> backend, Host host) const {
    return {
        .backend = std::move(backend),
        .device = fabric_ ? "" : options_.device,
        .note_refusal = [this, host](std::string_view call, std::string reason) {
          injector_.book_->trace->record({now(), detail::index_of(host), 0, detail::Traced::refusal,
                                          call, 0, 0, std::move(reason)});
        }};
  }

  void route_c_calls() {
    if (!detail::CRouting::linked) return;
    routing_ = std::make_unique<detail::CRouting>(
        scheduler_, simulated(), [this] { return c_process(process(Host{}), Host{}); });
  }

  [[nodiscard]] std::optional<Profile> profile_of(Host host) const {
    const auto own = options_.host_profiles.find(host);
    return own != options_.host_profiles.end() ? own->second : options_.profile;
  }

  TestbedOptions options_;
  Injector injector_;
  std::shared_ptr<std::vector<MisuseReport>> misuse_ =
      std::make_shared<std::vector<MisuseReport>>();
  std::optional<Fabric> fabric_;
  std::shared_ptr<detail::Scheduler> scheduler_;
  std::unique_ptr<detail::CRouting> routing_;
  mutable bool prepares_an_actor_ = false;
};

}  // namespace verbsim
