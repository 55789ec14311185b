#include "greeting.h"

#include <errno.h>
#include <rdma/rdma_verbs.h>
#include <string.h>
#include <unistd.h>

static struct rdma_cm_id* endpoint(const char* node, const char* port, int flags) {
  struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* found = NULL;
  if (rdma_getaddrinfo(node, port, &hints, &found) != 0) return NULL;
  struct ibv_qp_init_attr shape = {.cap = {1, 1, 1, 1, 0}, .sq_sig_all = 1};
  struct rdma_cm_id* id = NULL;
  if (rdma_create_ep(&id, found, NULL, &shape) != 0) id = NULL;
  rdma_freeaddrinfo(found);
  return id;
}

static int finish(struct rdma_cm_id* id, struct ibv_mr* region, int result) {
  if (region != NULL) rdma_dereg_mr(region);
  rdma_destroy_ep(id);
  return result;
}

static int receive_on(struct rdma_cm_id* id, char* text, size_t room) {
  struct ibv_wc done;
  struct ibv_mr* region = rdma_reg_msgs(id, text, room);
  if (region == NULL || rdma_post_recv(id, NULL, text, room, region) != 0 ||
      rdma_accept(id, NULL) != 0 || rdma_get_recv_comp(id, &done) != 1) {
    return finish(id, region, -errno);
  }
  return finish(id, region, (int)done.status);
}

int receive_greeting(const char* port, char* text, size_t room) {
  struct rdma_cm_id* listener = endpoint(NULL, port, RAI_PASSIVE);
  if (listener == NULL) return -errno;
  struct rdma_cm_id* id = NULL;
  const int asked = rdma_listen(listener, 1) == 0 && rdma_get_request(listener, &id) == 0;
  const int result = asked ? receive_on(id, text, room) : -errno;
  rdma_destroy_ep(listener);
  return result;
}

static int send_once(const char* server, const char* port, const char* text) {
  struct rdma_cm_id* id = endpoint(server, port, 0);
  if (id == NULL) return -errno;
  struct ibv_wc done;
  const size_t size = strlen(text) + 1;
  struct ibv_mr* region = ibv_reg_mr(id->pd, (void*)text, size, 0);
  if (region == NULL || rdma_connect(id, NULL) != 0 ||
      rdma_post_send(id, NULL, (void*)text, size, region, 0) != 0 ||
      rdma_get_send_comp(id, &done) != 1) {
    return finish(id, region, -errno);
  }
  return finish(id, region, (int)done.status);
}

int send_greeting(const char* server, const char* port, const char* text) {
  int result = send_once(server, port, text);
  for (int tries = 1; result == -ECONNREFUSED && tries < 60; ++tries) {
    usleep(500000);
    result = send_once(server, port, text);
  }
  return result;
}
