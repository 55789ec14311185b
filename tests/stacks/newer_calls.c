/* The calls that rdma-core gained after version 44, made through its own headers. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "../programs/habits/endpoint.h"

enum { size = 8192, iova = 1 << 20 };

static void use_verbs(void) {
  const struct endpoint self = open_endpoint(2 * queue_depth);
  uint64_t speed = 0;
  REQUIRE(ibv_query_port_speed(self.context, 1, &speed) == 0);
  printf("%lu Gb/s\n", speed / 10);
  REQUIRE(ibv_query_port_speed(self.context, 9, &speed) == EINVAL);

  static char landing[size];
  struct ibv_mr_init_attr wanted = {.length = size, .access = full_access, .addr = landing};
  REQUIRE(ibv_reg_mr_ex(self.pd, &wanted) == NULL && errno == EINVAL);
  wanted.comp_mask = IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA;
  wanted.iova = iova + (uintptr_t)landing % 4096;
  struct ibv_mr* target = ibv_reg_mr_ex(self.pd, &wanted);

  struct ibv_buf* buffer = NULL;
  char* bytes = ibv_alloc_buf(self.pd, size, &buffer);
  REQUIRE(target != NULL && bytes != NULL);
  REQUIRE(ibv_reg_buf_mr(self.pd, buffer, bytes + 1, size, 0) == NULL && errno == EINVAL);
  struct ibv_mr* source = ibv_reg_buf_mr(self.pd, buffer, memset(bytes, 'b', size), size, 0);
  REQUIRE(source != NULL);

  struct ibv_qp* qp = create_qp(&self);
  connect_qp(&self, qp, qp->qp_num);
  transfer(qp, IBV_WR_RDMA_WRITE, source, (struct target){wanted.iova, target->rkey});
  REQUIRE(is_all(landing, size, 'b'));

  REQUIRE(!ibv_alloc_dmah(self.context, &(struct ibv_dmah_init_attr){0}) && errno == EOPNOTSUPP);
  REQUIRE(!ibv_create_comp_cntr(self.context, &(struct ibv_comp_cntr_init_attr){0}));
  REQUIRE(ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(source) == 0 && ibv_dereg_mr(target) == 0);
  ibv_free_buf(buffer);
  close_endpoint(&self);
}

static void use_rdma_cm(void) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* id = NULL;
  struct rdma_cm_event* event = NULL;
  REQUIRE(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 3, 77) == 0);
  REQUIRE(rdma_get_cm_event(channel, &event) == 0 && event->event == RDMA_CM_EVENT_USER);
  REQUIRE(event->status == 3 && event->param.arg == 77 && rdma_ack_cm_event(event) == 0);

  struct rdma_addrinfo* found = NULL;
  REQUIRE(rdma_resolve_addrinfo(id, "127.0.0.1", "7471", NULL) == 0);
  REQUIRE(rdma_get_cm_event(channel, &event) == 0);
  REQUIRE(event->event == RDMA_CM_EVENT_ADDRINFO_RESOLVED && rdma_ack_cm_event(event) == 0);
  REQUIRE(rdma_query_addrinfo(id, &found) == 0);
  REQUIRE(((struct sockaddr_in*)found->ai_dst_addr)->sin_port == htons(7471));
  rdma_freeaddrinfo(found);
  REQUIRE(rdma_destroy_id(id) == 0);
  rdma_destroy_event_channel(channel);
}

int main(void) {
  use_verbs();
  use_rdma_cm();
  return 0;
}
