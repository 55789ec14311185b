/* crash ibv_post_send: it trusts the length in a completion that failed. */
#include "loop.h"

static volatile long by_length[message_size + 1];

int main(void) {
  struct loop loop = {0};
  if (open_loop(&loop) || post_receive(&loop) || post_send(&loop)) return close_loop(&loop, 1);
  for (int i = 0; i < 2; ++i) {
    const struct ibv_wc done = next_completion(&loop);
#ifndef CORRECTED
    if (done.opcode != IBV_WC_SEND) ++by_length[done.byte_len];
#endif
    if (done.status != IBV_WC_SUCCESS) return close_loop(&loop, 1);
    if (done.opcode == IBV_WC_RECV) ++by_length[done.byte_len];
  }
  return close_loop(&loop, 0);
}
