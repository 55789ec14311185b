/* Looks for optional features as libraries do, and then writes once. With an argument, it also
 * finds two of the adapter's limits by exceeding them. */
#include "endpoint.h"

int main(int argc, char** argv) {
  static char bytes[64];
  const struct endpoint self = open_endpoint(2 * queue_depth);
  struct ibv_qp* qp = create_qp(&self);
  REQUIRE(ibv_query_ece(qp, &(struct ibv_ece){0}) != 0);
  REQUIRE(ibv_reg_dmabuf_mr(self.pd, 0, 4096, 0, -1, 0) == NULL);
  if (argc > 1 && argv[1] != NULL) {
    struct ibv_qp_init_attr wide = {
        .send_cq = self.cq, .recv_cq = self.cq, .cap = {1, 1, 1, 1, 4096}, .qp_type = IBV_QPT_RC};
    REQUIRE(ibv_create_qp(self.pd, &wide) == NULL);
    REQUIRE(ibv_create_cq(self.context, 1 << 30, NULL, NULL, 0) == NULL);
  }
  connect_qp(&self, qp, qp->qp_num);
  const struct ibv_mr* region = register_memory(&self, bytes, sizeof bytes);
  transfer(qp, IBV_WR_RDMA_WRITE, region, target_of(region));
  return 0;
}
