/* A program for valgrind and ThreadSanitizer: watched [BUG]. With no argument it is correct. */
#include "ranks.h"

static const char* bug = "";
static int counter;

static int has(const char* name) { return strcmp(bug, name) == 0; }

/* Verbs calls on separate queues order nothing, so they must not hide a race. */
static void* work_alone(void* argument) {
  const struct rank* self = argument;
  struct endpoint own = self->endpoint;
  own.cq = ibv_create_cq(own.context, 2 * queue_depth, NULL, NULL, 0);
  struct ibv_qp* qp = create_qp(&own);
  connect_qp(&own, qp, qp->qp_num);
  char bytes[64] = {0};
  struct ibv_mr* region = register_memory(&own, bytes, sizeof bytes);
  for (int i = 0; i < 20; ++i) {
    transfer(qp, IBV_WR_RDMA_WRITE, region, target_of(region));
    if (has("race") && i == 10) ++counter;
  }
  REQUIRE(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(own.cq) == 0 && ibv_dereg_mr(region) == 0);
  return NULL;
}

static void commit_memory_bugs(void) {
  char* volatile block = malloc(16);
  if (has("uninitialised") && block[3] == 'x') puts("x");
  if (has("overflow")) block[16] = 0;
  if (!has("leak")) free(block);
  block = NULL;
}

static void body(struct rank* self) {
  make_objects(self);
  /* To valgrind, what an adapter has written is as undefined as before. */
  memset(self->buffer, 0, buffer_size / 2);
  connect_all(self);
  if (self->number == 0) write_to(self, 1);
  meet(self);
  memset(self->buffer, 0, buffer_size);
  meet(self);
  exchange(self);
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) REQUIRE(pthread_create(&threads[i], NULL, work_alone, self) == 0);
  for (int i = 0; i < 2; ++i) REQUIRE(pthread_join(threads[i], NULL) == 0);
  commit_memory_bugs();
  destroy_objects(self);
}

int main(int argc, char** argv) {
  if (argc > 1) bug = argv[1];
  run_job(2, body);
  puts("both have the data");
  return 0;
}
