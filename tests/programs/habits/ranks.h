/* Forked processes that each have one buffer, and a QP to every other. */
#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include "endpoint.h"

enum { most_ranks = 64, buffer_size = 1 << 20 };

/* In shared memory. */
struct job {
  pthread_barrier_t barrier;
  int ranks;
  uint32_t qps[most_ranks][most_ranks];
  struct target buffers[most_ranks];
  long results[most_ranks];
};

struct rank {
  struct job* job;
  int number;
  struct endpoint endpoint;
  char* buffer;
  struct ibv_mr* region;
  struct ibv_qp* qps[most_ranks];
};

static inline void meet(const struct rank* self) { pthread_barrier_wait(&self->job->barrier); }

/* The buffer is left as malloc gives it. */
static inline void make_objects(struct rank* self) {
  self->endpoint = open_endpoint(2 * queue_depth * self->job->ranks);
  self->buffer = malloc(buffer_size);
  self->region = register_memory(&self->endpoint, self->buffer, buffer_size);
  self->job->buffers[self->number] = target_of(self->region);
  for (int peer = 0; peer < self->job->ranks; ++peer) {
    self->qps[peer] = create_qp(&self->endpoint);
    self->job->qps[self->number][peer] = self->qps[peer]->qp_num;
  }
}

static inline void connect_all(const struct rank* self) {
  meet(self);
  for (int peer = 0; peer < self->job->ranks; ++peer)
    connect_qp(&self->endpoint, self->qps[peer], self->job->qps[peer][self->number]);
  meet(self);
}

static inline void write_to(const struct rank* self, int peer) {
  transfer(self->qps[peer], IBV_WR_RDMA_WRITE, self->region, self->job->buffers[peer]);
}

/* Of two ranks, each in turn writes to the other, which checks what it got. */
static inline void exchange(const struct rank* self) {
  for (int writer = 0; writer < 2; ++writer) {
    const char mark = (char)('a' + writer);
    if (self->number == writer) {
      memset(self->buffer, mark, buffer_size);
      write_to(self, 1 - writer);
    }
    meet(self);
    REQUIRE(is_all(self->buffer, buffer_size, mark));
    meet(self);
  }
}

static inline void destroy_objects(const struct rank* self) {
  meet(self);
  for (int peer = 0; peer < self->job->ranks; ++peer) REQUIRE(ibv_destroy_qp(self->qps[peer]) == 0);
  REQUIRE(ibv_dereg_mr(self->region) == 0);
  free(self->buffer);
  close_endpoint(&self->endpoint);
}

/* Returns once all have succeeded. */
static inline const struct job* run_job(int ranks, void (*body)(struct rank*)) {
  struct job* job =
      mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_barrierattr_t shared;
  REQUIRE(job != MAP_FAILED && ranks <= most_ranks && pthread_barrierattr_init(&shared) == 0);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  REQUIRE(pthread_barrier_init(&job->barrier, &shared, (unsigned)ranks) == 0);
  job->ranks = ranks;
  for (int number = 0; number < ranks; ++number) {
    if (fork() != 0) continue;
    alarm(30 + (unsigned)ranks); /* The others would wait for ever for one that has failed. */
    body(&(struct rank){.job = job, .number = number});
    exit(0);
  }
  REQUIRE(children_succeed());
  return job;
}
