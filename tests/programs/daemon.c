// Does what daemons do: closes every descriptor, and leaves its work to another thread.
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void* work(void* device) {
  usleep(100000);
  puts(ibv_open_device(device) != NULL ? "opened" : "failed");
  return NULL;
}

int main(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  closefrom(3);
  pthread_t worker = 0;
  pthread_create(&worker, NULL, work, devices[0]);
  pthread_exit(NULL);
}
