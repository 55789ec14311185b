#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <verbsim/diagnose/detail/explanations.hpp>
#include <verbsim/diagnose/detail/ranking.hpp>
#include "log/term.hpp"

namespace verbsim::detail::log {

/// A message that is no verb, status or event, but names a failure outright.
struct Sign {
  std::string_view phrases;  // Separated by '|'.
  const Explanation* explanation;
  Standing standing;
  Cues needs = 0;
};

inline constexpr auto signs = std::to_array<Sign>({
    {"request descriptors|mq irecv request|mq isend request|descriptorpool",
     &explanations::pool_drained, Standing::direct, cue::failure},
    {"psm mq recvreqs max|psm mq sendreqs max|psm2 mq recvreqs max|psm2 mq sendreqs max|psm3 mq "
     "recvreqs max|psm3 mq sendreqs max",
     &explanations::pool_drained, Standing::hint, cue::failure},
    {"status limits exceeded|status no resources|out of queue pairs on|no more qps|too many "
     "qps|alloc uar|no free contexts|assign context command failed",
     &explanations::out_of_resources, Standing::direct, cue::failure},
    {"cq error on cqn|cq overrun|cq overflow|completion queue overrun|completion queue "
     "overflow|overran its cq|completion queue exhaustion",
     &explanations::cq_overrun, Standing::direct},
    {"send queue overflow|send queue is full|send queue full|work queue overflow|sq is full|sq "
     "full|sq overflow",
     &explanations::queue_full, Standing::direct, cue::rdma},
    {"allocate some locked memory|allocate locked memory|memlock limits should be set|memlock "
     "limit is too low|memlock limit too low",
     &explanations::memlock_too_low, Standing::direct},
    {"will severely limit memory registrations|cannot register memory buffer|unable to register "
     "memory|unable to pin|failed to pin pages",
     &explanations::memlock_too_low, Standing::hint},
    {"link down|link is down|port down|port is down|port is not active|port not active|state is "
     "down|no active port|no active ports|no port is active|ibv port down",
     &explanations::port_down, Standing::change, cue::rdma},
    {"health compromised|firmware internal error|unrecoverable hardware error|internal error "
     "detected|device is going to be reset|"
     "device is in internal error|fatal error 1 detected|pci slot is unavailable|health recovery "
     "flow",
     &explanations::device_fatal, Standing::adapter, cue::rdma},
    {"no listener|invalid service id|consumer defined|connect rejected|connection "
     "rejected|connection request "
     "rejected",
     &explanations::rejected, Standing::direct, cue::rdma},
    {"timed out rdma|rdma timed out", &explanations::no_ack, Standing::silence},
    {"couldnt resolve route|address resolution failed|addr resolution failed|route resolution "
     "failed|addr route resolution",
     &explanations::unresolved, Standing::hint, cue::rdma},
});

}  // namespace verbsim::detail::log
