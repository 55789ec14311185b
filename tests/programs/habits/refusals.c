/* Prints which of each process's requests ibv_post_send refused. The processes open the device in
 * the order that FIRST_TO_OPEN gives. */
#include "ranks.h"

static void body(struct rank* self) {
  const char* first = getenv("FIRST_TO_OPEN");
  REQUIRE(first != NULL);
  const int opens_first = first[0] - '0' == self->number;
  if (!opens_first) meet(self);
  make_objects(self);
  if (opens_first) meet(self);
  connect_all(self);
  struct ibv_mr start = *self->region;
  start.length = 64;
  for (int i = 0; i < 48; ++i) {
    const int peer = 1 - self->number;
    if (post(self->qps[peer], IBV_WR_RDMA_WRITE, &start, self->job->buffers[peer]) == 0) {
      await_success(self->endpoint.cq);
    } else {
      self->job->results[self->number] |= 1L << i;
    }
  }
  destroy_objects(self);
}

int main(void) {
  const struct job* job = run_job(2, body);
  printf("%lx %lx\n", job->results[0], job->results[1]);
  return 0;
}
