/* hang ibv_alloc_pd: it waits for memory that may never come back. */
#include <unistd.h>

#include "loop.h"

int main(void) {
  struct loop loop = {0};
  if (open_domain(&loop)) return close_loop(&loop, 1);
  struct ibv_pd* second = NULL;
  for (int tries = 0; (second = ibv_alloc_pd(loop.context)) == NULL; ++tries) {
#ifdef CORRECTED
    if (tries == 5) return close_loop(&loop, 1);
#endif
    usleep(1000);
  }
  ibv_dealloc_pd(second);
  return close_loop(&loop, 0);
}
