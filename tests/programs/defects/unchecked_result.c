/* crash ibv_reg_mr: it uses a region without looking whether it got one. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_domain(&loop) || make_queues(&loop)) return close_loop(&loop, 1);
  loop.region = ibv_reg_mr(loop.pd, loop.bytes, sizeof loop.bytes, IBV_ACCESS_LOCAL_WRITE);
#ifdef CORRECTED
  if (loop.region == NULL) return close_loop(&loop, 1);
#endif
  return close_loop(&loop, exchange(&loop));
}
