// Programs such as perftest look only at the count, which libibverbs clears even when it fails.
#include <infiniband/verbs.h>

int main(void) {
  int count = 1;
  return ibv_get_device_list(&count) != NULL || count != 0;
}
