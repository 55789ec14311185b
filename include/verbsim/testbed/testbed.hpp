#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <verbsim/check/misuse.hpp>
#include <verbsim/core/detail/compilation.hpp>
#include <verbsim/fabric/fabric.hpp>
#include <verbsim/inject/injector.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim {
namespace detail {
struct CProcess;
class CRouting;
class ObservedTestbed;
class Scheduler;
}  // namespace detail
namespace testing {
class Fixture;
}

struct TestbedOptions {
  /// "sim", or the name of a real device, on which all hosts then talk over its loopback.
  std::string device = "sim";
  int hosts = 2;
  /// The model to simulate, or for a real device to emulate. Empty leaves a real device as it is.
  std::optional<Profile> profile = detail::default_profile;
  /// For hosts that differ from the rest.
  std::map<Host, Profile> host_profiles{};
  std::uint64_t seed = 1;
  /// By default an hour of virtual time, or five minutes on a real device.
  std::optional<Duration> time_limit{};
  std::optional<std::uint8_t> port{};
  std::optional<std::uint8_t> gid_index{};
  int adapters = 1;     ///< On each simulated host. It may be 0.
  bool check = true;    ///< Whether to look for misuse.
  bool strict = false;  ///< Whether the checker's warnings count as misuse.
};

/// Hosts, actors and an injector, on the simulator or a real device. It needs no test framework.
/// Everything runs on the calling thread, and actors take turns inside waits and empty polls.
class Testbed {
 public:
  /// Throws Error if the device is not there.
  VERBSIM_DECL explicit Testbed(TestbedOptions options = {});
  Testbed(const Testbed&) = delete;
  Testbed& operator=(const Testbed&) = delete;
  VERBSIM_DECL ~Testbed();

  [[nodiscard]] bool simulated() const { return options_.device == "sim"; }
  [[nodiscard]] const TestbedOptions& options() const { return options_; }

  /// Throws std::out_of_range.
  [[nodiscard]] VERBSIM_DECL Host host(int index) const;

  /// The adapter of `host`, opened by a new process with its own count of pinned memory.
  [[nodiscard]] VERBSIM_DECL Device open(Host host) const;

  /// The same, for a chosen adapter, port or GID.
  [[nodiscard]] VERBSIM_DECL Device open(Host host, const DeviceOptions& options) const;

  /// Runs ordinary blocking code as an actor, in a new process on `host`.
  VERBSIM_DECL void spawn(Host host, std::function<void(Device&)> body) const;

  /// For code that opens the device itself, as C code does through verbsim::c_verbs.
  VERBSIM_DECL void spawn(Host host, std::function<void()> body) const;

  /// The IP address at which rdma_cm reaches `host`.
  [[nodiscard]] VERBSIM_DECL std::string address(Host host) const;
  /// The same for one port, which may be on any adapter.
  [[nodiscard]] VERBSIM_DECL std::string address(const Device& device) const;

  /// Until every actor has returned. Throws Stalled, or the first exception from an actor; the
  /// others are then unwound by an exception that only `catch (...)` sees, and must rethrow.
  VERBSIM_DECL void run() const;

  /// For one actor to wait for what another puts in a shared variable.
  VERBSIM_DECL void wait_until(const std::function<bool()>& condition) const;

  VERBSIM_DECL Fault inject(const Rule& rule) const;

  [[nodiscard]] std::vector<std::string> unfired() const { return injector_.unfired(); }
  [[nodiscard]] VERBSIM_DECL Duration now() const;
  /// On a real device it holds only what the injector did.
  [[nodiscard]] VERBSIM_DECL const Trace& trace() const;

  /// What the checker has found so far.
  [[nodiscard]] const std::vector<MisuseReport>& misuse() const { return *misuse_; }
  /// The same for the kinds that fail nothing. With `strict` they are in `misuse()` instead.
  [[nodiscard]] const std::vector<MisuseReport>& warnings() const { return *warnings_; }

 private:
  friend class detail::ObservedTestbed;
  friend class testing::Fixture;

  /// Ends the process of C code that is not an actor, so that its leaks show.
  VERBSIM_DECL void end_own_process();

  [[nodiscard]] detail::Injection& injection() const { return *injector_.injection_; }

  VERBSIM_DECL void start_fabric();
  VERBSIM_DECL void start_actor(Host host, bool opens, std::function<void(Device*)> body) const;
  /// `on_end` stops the process's code, for `kill` and `host-down`.
  [[nodiscard]] VERBSIM_DECL std::shared_ptr<Backend> process(
      Host host, std::function<void()> on_end = {}) const;
  [[nodiscard]] VERBSIM_DECL std::optional<Device> open_unseen(
      const std::shared_ptr<Backend>& backend) const;
  [[nodiscard]] VERBSIM_DECL Device open(const std::shared_ptr<Backend>& backend) const;
  [[nodiscard]] VERBSIM_DECL detail::CProcess c_process(std::shared_ptr<Backend> backend,
                                                        Host host) const;
  [[nodiscard]] VERBSIM_DECL std::optional<Profile> profile_of(Host host) const;

  TestbedOptions options_;
  Injector injector_;
  std::shared_ptr<std::vector<MisuseReport>> misuse_;
  std::shared_ptr<std::vector<MisuseReport>> warnings_;
  std::optional<Fabric> fabric_;
  std::shared_ptr<detail::Scheduler> scheduler_;
  std::unique_ptr<detail::CRouting> routing_;
};

}  // namespace verbsim

#ifndef VERBSIM_SEPARATE_COMPILATION
#include <verbsim/testbed/detail/testbed_impl.hpp>
#endif
