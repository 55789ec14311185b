/* Connects a QP to itself, with more reads going out than may come in. */
#include "endpoint.h"

int main(void) {
  const struct endpoint self = open_endpoint(2 * queue_depth);
  struct ibv_qp* qp = create_qp(&self);
  connect_qp_with_depth(&self, qp, qp->qp_num, 2);
  REQUIRE(ibv_destroy_qp(qp) == 0);
  close_endpoint(&self);
  return 0;
}
