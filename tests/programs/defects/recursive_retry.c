/* crash ibv_reg_mr: it tries again by calling itself, without end. */
#include "loop.h"

static int register_again(struct loop* loop, int tries) {  // NOLINT(misc-no-recursion)
  volatile char message[4096] = {0};
#ifdef CORRECTED
  if (tries == 3) return 1;
#endif
  return make_region(loop) ? register_again(loop, tries + 1) + message[0] : 0;
}

int main(void) {
  struct loop loop = {0};
  return close_loop(&loop, open_domain(&loop) || register_again(&loop, 0) || make_queues(&loop) ||
                               exchange(&loop));
}
