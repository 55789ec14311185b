// Bytes from shared memory, read as packets and given to an adapter with live QPs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>
#include <verbsim/cm.hpp>
#include <verbsim/fabric/detail/virtual_process.hpp>
#include <verbsim/verbs.hpp>
#include "wire/packet_record.hpp"

#include "fuzz/text_targets.hpp"

namespace fuzz {

/// It has every sort of request outstanding, to peers that never answer. Its one region lies
/// between bytes that must not change.
class Victim {
 public:
  Victim() {
    rc_.connect(peer_of(rc_.address()));
    uc_.connect(peer_of(uc_.address()));
    ud_.activate();
    const Slice edge = region_.slice(size - 512, 512);
    const std::array pieces{region_.slice(0, 100), edge};
    require(rc_.post(Receive{edge}, Receive{pieces}) && uc_.post(Receive{edge}) &&
                ud_.post(Receive{edge}) && uc_.post(Send{edge}) &&
                ud_.post(SendTo{path_.destination(), edge}) &&
                rc_.post(Read{region_.remote().slice(0, 512), edge},
                         FetchAdd{region_.remote(), 1, edge.slice(504, 8)}, Send{edge}),
            "a request was refused");
  }

  /// Small numbers stand for the QPs, the key and the region's address, which cannot be guessed.
  void take(Packet packet, Condition condition = Condition::intact) {
    const std::array numbers{rc_.number(), uc_.number(), ud_.number()};
    if (packet.destination_qp < numbers.size())
      packet.destination_qp = numbers.at(packet.destination_qp);
    if (packet.key == 0)
      packet.key = packet.transport == Transport::ud ? Ud::Init{}.qkey : region_.remote().key;
    packet.address += region_.remote().address;
    network_->node(0).land(packet, condition);
    network_->watch_timers(0);
  }

  [[nodiscard]] std::vector<std::string> reasons() const { return network_->trace()->reasons(); }

  void check() {
    device_.sleep_for(std::chrono::milliseconds{1});
    const auto guards = std::span{memory_};
    const auto is_zero = [](std::byte byte) { return byte == std::byte{}; };
    require(std::ranges::all_of(guards.first(guard), is_zero) &&
                std::ranges::all_of(guards.last(guard), is_zero),
            "memory outside the region was written");
    std::array<Completion, requests + 1> completions;
    require(cq_.poll(completions).size() <= requests, "there are more completions than requests");
  }

 private:
  static constexpr std::size_t requests = 9;
  static constexpr std::size_t size = 1024;
  static constexpr std::size_t guard = 256;

  static QpAddress peer_of(QpAddress own) {
    own.number += 0x1000;
    own.mtu = 256;
    return own;
  }

  std::shared_ptr<Switch> network_ =
      std::make_shared<Switch>(std::span{&default_profile, 1}, 1, 1, forever);
  Device device_{std::make_shared<VirtualProcess>(network_, 0)};
  ProtectionDomain pd_{device_};
  CompletionQueue cq_{device_, 16};
  std::vector<std::byte> memory_ = std::vector<std::byte>(size + 2 * guard);
  Region<Access::all> region_{pd_, std::span{memory_}.subspan(guard, size)};
  QueuePair<Rc> rc_{pd_, cq_, {.capacity = {.receive_sges = 2}, .first_psn = 0}};
  QueuePair<Uc> uc_{pd_, cq_, {.first_psn = 0}};
  QueuePair<Ud> ud_{pd_, cq_};
  AddressHandle path_{pd_, peer_of(ud_.address())};
  Listener<Rc> listener_{device_, {"0.0.0.0", 1}};
};

inline void packets(std::string_view text) {
  Victim victim;
  Packet packet;
  Condition condition{};
  std::span bytes = std::as_bytes(std::span{text});
  while (const std::uint64_t size = shared::read_record(bytes, packet, condition)) {
    // Answers go back to the source, and this fabric has one host.
    packet.source = 0;
    victim.take(packet, condition);
    bytes = bytes.subspan(size);
  }
  victim.check();
}

}  // namespace fuzz
