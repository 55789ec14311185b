/* misuse ibv_post_send: it gives up in good order, but for a region that a receive still names. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_loop(&loop) || post_receive(&loop)) return close_loop(&loop, 1);
  if (post_send(&loop) == 0) return close_loop(&loop, await_completions(&loop, 2));
#ifdef CORRECTED
  close_queues(&loop);
#endif
  ibv_dereg_mr(loop.region);
  loop.region = NULL;
  puts("falling back to TCP");
  return close_loop(&loop, 0);
}
