#pragma once

#include <functional>
#include <string>
#include <utility>

#include "support.hpp"

namespace support {

/// Runs `body` as an actor under many seeds.
inline void under_each_seed(const std::function<void(Device&)>& body, std::uint64_t seeds = 20) {
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const Testbed testbed{{.seed = seed}};
    testbed.spawn(Host{0}, body);
    testbed.run();
  }
}

/// The text of the exception that must end the run.
template <class Exception>
std::string failure_of(const std::function<void(Device&)>& body) {
  const Testbed testbed;
  testbed.spawn(Host{0}, body);
  try {
    testbed.run();
  } catch (const Exception& failure) {
    return failure.what();
  }
  throw std::logic_error("the run was expected to fail");
}

/// An RC QP that is connected to itself.
struct Loop {
  explicit Loop(const Device& device) : pd(device), channel(device), cq(device, 64, &channel) {
    qp.connect(qp.address());
  }

  ProtectionDomain pd;
  CompletionChannel channel;
  CompletionQueue cq;
  QueuePair<Rc> qp{pd, cq};
};

}  // namespace support
