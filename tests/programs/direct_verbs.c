// What a program that uses libmlx5 or GPU memory finds. The argument names the case.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <verbsim/ctl.h>

#define REQUIRE(holds) \
  ((holds) ? (void)0 : (printf("line %d: not %s\n", __LINE__, #holds), fflush(stdout), _exit(1)))

struct Rings {
  struct ibv_comp_channel* channel;
  struct ibv_qp* qp;
  struct mlx5dv_qp sends;
  struct mlx5dv_cq completions;
};

// Of a QP in the error state, where each WQE flushes at once.
static struct Rings make_rings(struct ibv_pd* pd) {
  struct Rings made = {.channel = ibv_create_comp_channel(pd->context)};
  struct ibv_cq* cq = ibv_create_cq(pd->context, 16, NULL, made.channel, 0);
  struct ibv_qp_init_attr init = {
      .send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_UD};
  made.qp = ibv_create_qp(pd, &init);
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  REQUIRE(ibv_modify_qp(made.qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) == 0);
  attr.qp_state = IBV_QPS_ERR;
  REQUIRE(ibv_modify_qp(made.qp, &attr, IBV_QP_STATE) == 0);
  struct mlx5dv_obj objects = {.qp = {made.qp, &made.sends}, .cq = {cq, &made.completions}};
  REQUIRE(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ) == 0);
  return made;
}

// It arms the CQ through its UAR, rings, and then makes no call until the event.
static void sleeps_until_an_event(struct ibv_pd* pd) {
  const struct Rings rings = make_rings(pd);
  *(volatile __be64*)((char*)rings.completions.cq_uar + MLX5_CQ_DOORBELL) =
      htobe64((uint64_t)MLX5_CQ_DB_REQ_NOT << 32 | rings.completions.cqn);
  struct pollfd event = {rings.channel->fd, POLLIN, 0};
  REQUIRE(poll(&event, 1, 200) == 0);
  mlx5dv_set_ctrl_seg(rings.sends.sq.buf, 0, MLX5_OPCODE_NOP, 0, rings.qp->qp_num,
                      MLX5_WQE_CTRL_CQ_UPDATE, 1, 0, 0);
  __atomic_store_n(&rings.sends.dbrec[MLX5_SND_DBR], htobe32(1), __ATOMIC_RELEASE);
  *(volatile uint64_t*)rings.sends.bf.reg = *(uint64_t*)rings.sends.sq.buf;
  REQUIRE(poll(&event, 1, 30000) == 1);
  REQUIRE(((struct mlx5_err_cqe*)rings.completions.buf)->syndrome ==
          MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
}

// Prints the share of a core, in percent.
static void idle(struct ibv_pd* pd) {
  for (int i = 0; i < 16; ++i) make_rings(pd);
  poll(NULL, 0, 1000);
  const clock_t before = clock();
  poll(NULL, 0, 3000);
  printf("%f\n", 100.0 * (double)(clock() - before) / CLOCKS_PER_SEC / 3);
}

static void refusals(struct ibv_pd* pd) {
  struct mlx5dv_context_attr devx = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
  REQUIRE(mlx5dv_open_device(pd->context->device, &devx) == NULL && errno == EOPNOTSUPP);
  char command[64] = {0};
  REQUIRE(mlx5dv_devx_general_cmd(pd->context, command, 16, command, 64) == EOPNOTSUPP);
  struct mlx5dv_mkey_init_attr key = {pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, 1};
  REQUIRE(mlx5dv_create_mkey(&key) == NULL && errno == EOPNOTSUPP);
  REQUIRE(mlx5dv_dr_domain_create(pd->context, MLX5DV_DR_DOMAIN_TYPE_NIC_RX) == NULL);
  REQUIRE(mlx5dv_modify_qp_lag_port(make_rings(pd).qp, 1) == EOPNOTSUPP);
}

static void gpu_memory(struct ibv_pd* pd) {
  static char memory[4096];
  const int fd = memfd_create("gpu", 0);
  REQUIRE(ftruncate(fd, 4096) == 0 && verbsim_ctl_mark_gpu_memory(memory, sizeof memory) == 0);
  printf("module %s, ",
         access("/sys/module/nvidia_peermem/version", F_OK) == 0 ? "there" : "absent");
  printf("ibv_reg_mr %s, ", ibv_reg_mr(pd, memory, 64, 0) ? "works" : strerrorname_np(errno));
  printf("dma-buf %s\n",
         ibv_reg_dmabuf_mr(pd, 0, 4096, 0, fd, 0) ? "works" : strerrorname_np(errno));
  REQUIRE(verbsim_ctl_unmark_gpu_memory(memory) == 0 && ibv_reg_mr(pd, memory, 64, 0) != NULL);
}

int main(int count, char** words) {
  REQUIRE(count == 2);
  struct ibv_device* device = ibv_get_device_list(NULL)[0];
  struct ibv_pd* pd = ibv_alloc_pd(ibv_open_device(device));
  if (strcmp(words[1], "offer") == 0) puts((int)mlx5dv_is_supported(device) ? "offered" : "hidden");
  if (strcmp(words[1], "event") == 0) sleeps_until_an_event(pd);
  if (strcmp(words[1], "idle") == 0) idle(pd);
  if (strcmp(words[1], "refusals") == 0) refusals(pd);
  if (strcmp(words[1], "gpu") == 0) gpu_memory(pd);
  return 0;
}
