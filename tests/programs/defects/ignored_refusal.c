/* hang ibv_post_send: it waits for a send that was never posted. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_loop(&loop) || post_receive(&loop)) return close_loop(&loop, 1);
#ifdef CORRECTED
  if (post_send(&loop)) return close_loop(&loop, 1);
#else
  post_send(&loop);
#endif
  return close_loop(&loop, await_completions(&loop, 2));
}
