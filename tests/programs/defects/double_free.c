/* crash ibv_create_qp: both the error path and the common ending free a table. */
#include "loop.h"

static char* volatile table;

int main(void) {
  struct loop loop = {0};
  table = malloc(100);
  int failed = open_domain(&loop) || make_region(&loop) || make_cq(&loop);
  if (!failed && make_qp(&loop)) {
    failed = 1;
#ifndef CORRECTED
    free(table);
#endif
  }
  failed = failed || connect_to(&loop, loop.qp->qp_num) || exchange(&loop);
  free(table);
  return close_loop(&loop, failed);
}
