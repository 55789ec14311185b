#pragma once

#include <fcntl.h>
#include <cerrno>
#include <verbsim/verbs/device.hpp>

namespace verbsim {

/// What lets an XrcReceive QP deliver to the SRQs of several processes.
class XrcDomain : public detail::Handle<ibv_xrcd> {
 public:
  /// Processes that give descriptors of one file share a domain. With none, it is this one's alone.
  explicit XrcDomain(const Device& device, int file = -1) : Handle(device.context_) {
    ibv_xrcd_init_attr init{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, file, O_CREAT};
    ibv_xrcd* xrcd = backend().open_xrcd(device.native(), &init);
    if (xrcd == nullptr) throw context().failed("ibv_open_xrcd", errno).plain();
    own<&Backend::close_xrcd>(xrcd);
  }
};

}  // namespace verbsim
