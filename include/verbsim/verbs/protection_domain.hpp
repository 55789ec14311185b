#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim {

/// The domain within which QPs may use regions. Any threads may make objects in it at once.
class ProtectionDomain : public detail::Handle<ibv_pd> {
 public:
  /// Throws Error.
  explicit ProtectionDomain(const Device& device) : Handle(device.context_) {
    ibv_pd* pd = backend().alloc_pd(device.native());
    if (pd == nullptr) throw context().failed("ibv_alloc_pd", errno).plain();
    own<&Backend::dealloc_pd>(pd);
  }
};

}  // namespace verbsim
