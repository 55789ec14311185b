/* What the programs here share: an RC queue pair for any device, real or simulated. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

_Noreturn static inline void fail(const char* condition, int line) {
  fprintf(stderr, "line %d: %s is false (errno %d)\n", line, condition, errno);
  _exit(1);
}

enum {
  full_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
  queue_depth = 64,
};

struct endpoint {
  struct ibv_context* context;
  struct ibv_pd* pd;
  struct ibv_cq* cq;
  struct ibv_ah_attr path; /* To this port. */
};

static inline struct ibv_context* open_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  REQUIRE(context != NULL);
  return context;
}

static inline struct endpoint open_endpoint(int completions) {
  struct endpoint self = {.context = open_device(), .path.port_num = 1};
  struct ibv_port_attr port;
  REQUIRE(ibv_query_port(self.context, 1, &port) == 0);
  self.path.dlid = port.lid;
  if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    self.path.is_global = self.path.grh.sgid_index = self.path.grh.hop_limit = 1;
    REQUIRE(ibv_query_gid(self.context, 1, 1, &self.path.grh.dgid) == 0);
  }
  self.pd = ibv_alloc_pd(self.context);
  self.cq = ibv_create_cq(self.context, completions, NULL, NULL, 0);
  REQUIRE(self.pd != NULL && self.cq != NULL);
  return self;
}

static inline void close_endpoint(const struct endpoint* self) {
  REQUIRE(ibv_destroy_cq(self->cq) == 0 && ibv_dealloc_pd(self->pd) == 0);
  REQUIRE(ibv_close_device(self->context) == 0);
}

static inline struct ibv_mr* register_memory(const struct endpoint* self, void* bytes,
                                             size_t size) {
  struct ibv_mr* region = ibv_reg_mr(self->pd, bytes, size, full_access);
  REQUIRE(region != NULL);
  return region;
}

static inline struct ibv_qp* create_qp(const struct endpoint* self) {
  struct ibv_qp_init_attr wanted = {.send_cq = self->cq,
                                    .recv_cq = self->cq,
                                    .cap = {queue_depth, queue_depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC,
                                    .sq_sig_all = 1};
  struct ibv_qp* qp = ibv_create_qp(self->pd, &wanted);
  REQUIRE(qp != NULL);
  return qp;
}

/* To a QP on the same port. */
static inline void connect_qp_with_depth(const struct endpoint* self, struct ibv_qp* qp,
                                         uint32_t peer, uint8_t outbound_reads) {
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                             .port_num = 1,
                             .qp_access_flags = full_access,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = peer,
                             .ah_attr = self->path,
                             .max_rd_atomic = outbound_reads,
                             .max_dest_rd_atomic = 1,
                             .min_rnr_timer = 12,
                             .timeout = 18,
                             .retry_cnt = 7,
                             .rnr_retry = 7};
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  attr.qp_state = IBV_QPS_RTR;
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  attr.qp_state = IBV_QPS_RTS;
  REQUIRE(!ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static inline void connect_qp(const struct endpoint* self, struct ibv_qp* qp, uint32_t peer) {
  connect_qp_with_depth(self, qp, peer, 1);
}

/* What a peer needs in order to read or write a region. */
struct target {
  uint64_t address;
  uint32_t key;
};

static inline struct target target_of(const struct ibv_mr* region) {
  return (struct target){(uintptr_t)region->addr, region->rkey};
}

/* Reads into, or writes from, all of `local`. Returns ibv_post_send's result. */
static inline int post(struct ibv_qp* qp, enum ibv_wr_opcode opcode, const struct ibv_mr* local,
                       struct target remote) {
  struct ibv_sge buffer = {(uintptr_t)local->addr, (uint32_t)local->length, local->lkey};
  struct ibv_send_wr request = {
      .sg_list = &buffer, .num_sge = 1, .opcode = opcode, .wr.rdma = {remote.address, remote.key}};
  struct ibv_send_wr* refused = NULL;
  return ibv_post_send(qp, &request, &refused);
}

static inline void await_success(struct ibv_cq* cq) {
  struct ibv_wc done;
  while (ibv_poll_cq(cq, 1, &done) == 0) sched_yield();
  REQUIRE(done.status == IBV_WC_SUCCESS);
}

static inline void transfer(struct ibv_qp* qp, enum ibv_wr_opcode opcode,
                            const struct ibv_mr* local, struct target remote) {
  REQUIRE(post(qp, opcode, local, remote) == 0);
  await_success(qp->send_cq);
}

static inline int is_all(const char* bytes, size_t size, char value) {
  return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Waits for all of them. */
static inline int children_succeed(void) {
  int all = 0;
  for (int status = 0; wait(&status) > 0;) all |= status;
  return all == 0;
}
