/* What the programs here share: an RC queue pair that is connected to itself, handled correctly.
 * Each program has one defect on an error path, and is its own corrected twin with -DCORRECTED.
 * Its first line gives the verdict that the defect must draw, and the call to be named for it. */
#pragma once

#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

enum { depth = 16, message_size = 64, messages = 9 };

struct loop {
  struct ibv_context* context;
  struct ibv_pd* pd;
  struct ibv_comp_channel* channel;
  struct ibv_cq* cq;
  struct ibv_qp* qp;
  struct ibv_mr* region;
  uint16_t lid;
  char bytes[2 * message_size];
};

/* Those that return an int return 0 if they succeed. */

static inline int open_domain(struct loop* loop) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (devices == NULL) return 1;
  loop->context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  struct ibv_port_attr port;
  if (loop->context == NULL || ibv_query_port(loop->context, 1, &port) != 0) return 1;
  loop->lid = port.lid;
  loop->pd = ibv_alloc_pd(loop->context);
  return loop->pd == NULL;
}

static inline int make_region(struct loop* loop) {
  loop->region = ibv_reg_mr(loop->pd, loop->bytes, sizeof loop->bytes, IBV_ACCESS_LOCAL_WRITE);
  return loop->region == NULL;
}

static inline int make_cq(struct loop* loop) {
  loop->cq = ibv_create_cq(loop->context, 4 * depth, NULL, loop->channel, 0);
  return loop->cq == NULL;
}

static inline int make_qp(struct loop* loop) {
  struct ibv_qp_init_attr wanted = {.send_cq = loop->cq,
                                    .recv_cq = loop->cq,
                                    .cap = {depth, depth, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC,
                                    .sq_sig_all = 1};
  loop->qp = ibv_create_qp(loop->pd, &wanted);
  return loop->qp == NULL;
}

static inline int connect_to(struct loop* loop, uint32_t peer) {
  struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR,
                                  .path_mtu = IBV_MTU_1024,
                                  .dest_qp_num = peer,
                                  .ah_attr = {.dlid = loop->lid, .port_num = 1},
                                  .min_rnr_timer = 12};
  struct ibv_qp_attr sending = {
      .qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7};
  return ibv_modify_qp(loop->qp, &init,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ||
         ibv_modify_qp(loop->qp, &receiving,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) ||
         ibv_modify_qp(loop->qp, &sending,
                       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

static inline int make_queues(struct loop* loop) {
  return make_cq(loop) || make_qp(loop) || connect_to(loop, loop->qp->qp_num);
}

static inline int open_loop(struct loop* loop) {
  return open_domain(loop) || make_region(loop) || make_queues(loop);
}

static inline int post_receive(struct loop* loop) {
  struct ibv_sge buffer = {(uintptr_t)loop->bytes + message_size, message_size, loop->region->lkey};
  struct ibv_recv_wr request = {.wr_id = 1, .sg_list = &buffer, .num_sge = 1};
  struct ibv_recv_wr* refused = NULL;
  return ibv_post_recv(loop->qp, &request, &refused);
}

static inline int post_send(struct loop* loop) {
  struct ibv_sge buffer = {(uintptr_t)loop->bytes, message_size, loop->region->lkey};
  struct ibv_send_wr request = {.sg_list = &buffer, .num_sge = 1, .opcode = IBV_WR_SEND};
  struct ibv_send_wr* refused = NULL;
  return ibv_post_send(loop->qp, &request, &refused);
}

static inline struct ibv_wc next_completion(struct loop* loop) {
  struct ibv_wc done = {.status = IBV_WC_GENERAL_ERR};
  while (ibv_poll_cq(loop->cq, 1, &done) == 0) {
  }
  return done;
}

static inline int await_completions(struct loop* loop, int count) {
  while (count > 0 && next_completion(loop).status == IBV_WC_SUCCESS) --count;
  return count;
}

static inline int exchange(struct loop* loop) {
  return post_receive(loop) || post_send(loop) || await_completions(loop, 2);
}

static inline void close_queues(struct loop* loop) {
  if (loop->qp != NULL) ibv_destroy_qp(loop->qp);
  if (loop->cq != NULL) ibv_destroy_cq(loop->cq);
  loop->qp = NULL;
  loop->cq = NULL;
}

/* Returns the program's exit status. */
static inline int close_loop(struct loop* loop, int failed) {
  close_queues(loop);
  if (loop->channel != NULL) ibv_destroy_comp_channel(loop->channel);
  if (loop->region != NULL) ibv_dereg_mr(loop->region);
  if (loop->pd != NULL) ibv_dealloc_pd(loop->pd);
  if (loop->context != NULL) ibv_close_device(loop->context);
  return failed != 0;
}
