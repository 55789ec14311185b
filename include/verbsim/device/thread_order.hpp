// What ThreadSanitizer is told of posts and polls. On a real device, a provider's lock orders the
// threads that share a queue, and a completion follows its request.
#pragma once

#include <infiniband/verbs.h>

#include <verbsim/core/detail/debugging_tools.hpp>

namespace verbsim::detail::sim {

[[gnu::noinline]] inline void pass_through_queue(const void* queue, const void* completes_in) {
  DebuggingTools::active->acquire(queue);
  DebuggingTools::active->release(queue);
  if (completes_in != nullptr) DebuggingTools::active->release(completes_in);
}

inline void note_post(ibv_qp& qp, ibv_send_wr* /*list*/) { pass_through_queue(&qp, qp.send_cq); }
inline void note_post(ibv_qp& qp, ibv_recv_wr* /*list*/) { pass_through_queue(&qp, qp.recv_cq); }
/// An SRQ's receives may complete in any CQ of its context.
inline void note_post(ibv_srq& srq, ibv_recv_wr* /*list*/) {
  pass_through_queue(&srq, srq.context);
}

[[gnu::noinline]] inline void note_poll(const ibv_cq& cq) {
  DebuggingTools::active->acquire(cq.context);
  pass_through_queue(&cq, nullptr);
}

}  // namespace verbsim::detail::sim
