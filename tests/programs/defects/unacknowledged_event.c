/* hang ibv_post_send: after an error it destroys a CQ whose event it has not acknowledged. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  struct ibv_cq* fired = NULL;
  void* cq_context = NULL;
  if (open_domain(&loop)) return close_loop(&loop, 1);
  loop.channel = ibv_create_comp_channel(loop.context);
  if (loop.channel == NULL || make_region(&loop) || make_queues(&loop) ||
      ibv_req_notify_cq(loop.cq, 0) || post_receive(&loop) || post_send(&loop) ||
      ibv_get_cq_event(loop.channel, &fired, &cq_context))
    return close_loop(&loop, 1);
  const int failed = await_completions(&loop, 2);
#ifndef CORRECTED
  if (failed) return close_loop(&loop, 1);
#endif
  ibv_ack_cq_events(fired, 1);
  return close_loop(&loop, failed);
}
