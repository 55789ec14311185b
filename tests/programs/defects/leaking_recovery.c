/* misuse ibv_post_send: it reconnects after an error, and forgets the old queues. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_loop(&loop) || post_receive(&loop) || post_send(&loop)) return close_loop(&loop, 1);
  if (await_completions(&loop, 2) == 0) return close_loop(&loop, 0);
#ifdef CORRECTED
  close_queues(&loop);
#endif
  return close_loop(&loop, make_queues(&loop) || exchange(&loop));
}
