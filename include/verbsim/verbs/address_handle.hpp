#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/detail/discovery.hpp>
#include <verbsim/verbs/port.hpp>
#include <verbsim/verbs/protection_domain.hpp>

namespace verbsim {

/// Every UD receive starts with room for a global route header.
inline constexpr std::uint32_t grh_size = 40;

/// Where a datagram goes. Its address handle must live until the send completes.
struct Destination {
  ibv_ah* path;             ///< From AddressHandle::native.
  std::uint32_t qp_number;  ///< The peer's QP.
  std::uint32_t qkey;       ///< That QP's Q_Key.
};

/// The path to a port, and by default to one UD queue pair there.
class AddressHandle : public detail::Handle<ibv_ah> {
 public:
  /// `from` is the port of the QPs that will use it, if that is not the device's own. Throws Error.
  AddressHandle(const ProtectionDomain& pd, const QpAddress& peer,
                const std::optional<Port>& from = {})
      : AddressHandle(pd, peer, from, false) {}
  /// The path to every member of a group. Throws Error.
  AddressHandle(const ProtectionDomain& pd, const MulticastGroup& group)
      : AddressHandle(pd,
                      {.gid = group.gid, .lid = group.lid, .number = 0xffffff, .qkey = group.qkey},
                      std::nullopt, true) {}

  /// For SendTo. It is valid while this handle lives.
  [[nodiscard]] Destination destination() const& { return {native(), qp_number_, qkey_}; }
  void destination() const&& = delete;

 private:
  AddressHandle(const ProtectionDomain& pd, const QpAddress& peer, const std::optional<Port>& from,
                bool needs_gid)
      : Handle(pd), qp_number_(peer.number), qkey_(peer.qkey) {
    Port port = from.value_or(context().port);
    port.uses_gid |= needs_gid;
    ibv_ah_attr path = detail::path_to(port, peer);
    ibv_ah* ah = backend().create_ah(pd.native(), &path);
    if (ah == nullptr) throw context().failed("ibv_create_ah", errno).plain();
    own<&Backend::destroy_ah>(ah, share(&pd));
  }

  std::uint32_t qp_number_;
  std::uint32_t qkey_;
};

}  // namespace verbsim
