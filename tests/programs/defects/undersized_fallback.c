/* misuse ibv_create_cq: it settles for a CQ that its queues can overrun. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_domain(&loop) || make_region(&loop)) return close_loop(&loop, 1);
#ifdef CORRECTED
  const int fewer = 2 * depth;
#else
  const int fewer = 4;
#endif
  if (make_cq(&loop)) loop.cq = ibv_create_cq(loop.context, fewer, NULL, NULL, 0);
  return close_loop(&loop, loop.cq == NULL || make_qp(&loop) ||
                               connect_to(&loop, loop.qp->qp_num) || exchange(&loop));
}
