#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <verbsim/testbed/testbed.hpp>
#include <verbsim/verbs.hpp>

namespace verbsim::testing {

struct SideOptions {
  QpCapacity capacity{};
  int cq_entries = 256;
  std::size_t memory = 64 * KiB;
  bool shared_receive_queue = false;
  std::optional<std::uint32_t> first_psn{};
};

/// One end of a test's connection: a QP and all that it needs, in a process of its own.
template <class Transport>
struct Side {
  Side(const Testbed& testbed, Host host, const SideOptions& options = {})
      : device(testbed.open(host)),
        pd(device),
        cq(device, options.cq_entries),
        memory(pd, options.memory),
        srq(options.shared_receive_queue
                ? std::optional<SharedReceiveQueue>{std::in_place, pd, options.capacity.receives}
                : std::nullopt),
        qp(pd, cq,
           {.capacity = options.capacity,
            .srq = srq ? &*srq : nullptr,
            .first_psn = options.first_psn}) {}

  Device device;
  ProtectionDomain pd;
  CompletionQueue cq;
  Region<Access::all> memory;
  std::optional<SharedReceiveQueue> srq;
  QueuePair<Transport> qp;
};

/// Hosts 0 and 1, with both QPs in RTS.
template <class Transport>
std::pair<Side<Transport>, Side<Transport>> connected_pair(
    const Testbed& testbed, const SideOptions& options = {},
    const typename Transport::ReadyToSend& sending = {}) {
  Side<Transport> first{testbed, Host{0}, options};
  Side<Transport> second{testbed, Host{1}, options};
  if constexpr (std::same_as<Transport, Ud>) {
    first.qp.activate();
    second.qp.activate();
  } else {
    first.qp.connect(second.qp.address(), sending);
    second.qp.connect(first.qp.address(), sending);
  }
  return {std::move(first), std::move(second)};
}

}  // namespace verbsim::testing
