/* crash ibv_create_cq: it cleans up what it has not yet made. */
#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_domain(&loop) || make_region(&loop)) return close_loop(&loop, 1);
  if (make_cq(&loop)) {
#ifndef CORRECTED
    ibv_destroy_qp(loop.qp);
#endif
    return close_loop(&loop, 1);
  }
  return close_loop(&loop, make_qp(&loop) || connect_to(&loop, loop.qp->qp_num) || exchange(&loop));
}
