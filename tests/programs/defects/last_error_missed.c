/* hang ibv_post_send: for its last message alone, it counts only successes. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  int failed = open_loop(&loop);
  for (int i = 1; i <= messages && !failed; ++i) {
    failed = post_receive(&loop) || post_send(&loop);
    for (int due = 2; due > 0 && !failed;) {
      const int succeeded = next_completion(&loop).status == IBV_WC_SUCCESS;
      due -= succeeded;
#ifdef CORRECTED
      failed = !succeeded;
#else
      failed = !succeeded && i < messages;
#endif
    }
  }
  return close_loop(&loop, failed);
}
