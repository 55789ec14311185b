/* hang ibv_post_recv: an early return keeps a lock that closing needs. */
#include <pthread.h>

#include "loop.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int refill(struct loop* loop) {
  pthread_mutex_lock(&lock);
  const int failed = post_receive(loop);
#ifndef CORRECTED
  if (failed) return failed;
#endif
  pthread_mutex_unlock(&lock);
  return failed;
}

int main(void) {
  struct loop loop = {0};
  const int failed =
      open_loop(&loop) || refill(&loop) || post_send(&loop) || await_completions(&loop, 2);
  pthread_mutex_lock(&lock);
  return close_loop(&loop, failed);
}
