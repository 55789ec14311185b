/* Cancels threads that wait for events, and goes on using the device. */
#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "endpoint.h"

static void* await_completion(void* channel) {
  ibv_get_cq_event(channel, &(struct ibv_cq*){NULL}, &(void*){NULL});
  return NULL;
}
static void* await_async_event(void* context) {
  ibv_get_async_event(context, &(struct ibv_async_event){0});
  return NULL;
}
static void* await_cm_event(void* channel) {
  rdma_get_cm_event(channel, &(struct rdma_cm_event*){NULL});
  return NULL;
}

static void cancel(void* (*wait_for_ever)(void*), void* source) {
  pthread_t thread = 0;
  void* result = NULL;
  REQUIRE(source != NULL && pthread_create(&thread, NULL, wait_for_ever, source) == 0);
  usleep(50000);
  REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
  REQUIRE(result == PTHREAD_CANCELED); /* NOLINT(performance-no-int-to-ptr) */
}

int main(void) {
  const struct endpoint self = open_endpoint(queue_depth);
  cancel(await_completion, ibv_create_comp_channel(self.context));
  cancel(await_async_event, self.context);
  cancel(await_cm_event, rdma_create_event_channel());
  REQUIRE(ibv_destroy_qp(create_qp(&self)) == 0);
  puts("all were cancelled");
  return 0;
}
