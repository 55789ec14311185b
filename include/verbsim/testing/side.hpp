#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <verbsim/testbed/testbed.hpp>
#include <verbsim/verbs.hpp>

namespace verbsim::testing {

/// The sizes of a Side's objects.
struct SideOptions {
  QpCapacity capacity{};                     ///< The QP's.
  int cq_entries = 256;                      ///< The CQ's size.
  std::size_t memory = 64 * KiB;             ///< The region's size, in bytes.
  bool shared_receive_queue = false;         ///< Whether the QP takes its receives from an SRQ.
  std::optional<std::uint32_t> first_psn{};  ///< As in QpOptions.
};

/// One end of a test's connection: a QP and all that it needs, in a process of its own.
template <class Transport>
struct Side {
  /// The QP is in RESET. Throws Error.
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

  Device device;                          ///< Opened by a process of its own.
  ProtectionDomain pd;                    ///< That of all the others.
  CompletionQueue cq;                     ///< For both sends and receives.
  Region<Access::all> memory;             ///< Zeroed at first.
  std::optional<SharedReceiveQueue> srq;  ///< Only with SideOptions::shared_receive_queue.
  QueuePair<Transport> qp;                ///< The end of the connection.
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
