// UCX replaces sbrk with code that sets the break even for a growth of 0. Called outside the
// allocator's lock, that undoes another thread's growth of the heap. So free() must never call it.
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int calls;

// glibc's allocator does not come here.
void* sbrk(intptr_t growth) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  ++calls;
  return growth == 0 ? &calls : NULL;
}

int main(void) {
  static char memory[4096];
  struct ibv_pd* pd = ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(NULL)));
  if (ibv_reg_mr(pd, memory, sizeof memory, 0) == NULL) return 1;
  for (size_t size = 16; size < 100000; size *= 2) {
    void* volatile block = malloc(size);
    free(block);
  }
  printf("sbrk was called %d times\n", calls);
  return 0;
}
