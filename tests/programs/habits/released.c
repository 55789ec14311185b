/* The C library releases a region's pages by itself: released stack|heaps|library
 * Compiled with -DPLUGIN, this is the library, ./plugin.so. */
enum { size = 64 << 10 };

#ifdef PLUGIN
char plugin_data[size];
#else
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>

#include "endpoint.h"

static struct endpoint self;
static struct ibv_mr* region;

static void register_old_data(char* bytes) {
  region = register_memory(&self, memset(bytes, 'o', size), size);
}

static void* use_stack(void* result) {
  char bytes[size];
  register_old_data(bytes);
  return result;
}

/* These take two heaps of the thread's arena. The thread must not end, or the next one to call
 * malloc would take over its arena, and allocate above them. */
static char* blocks[40];
static pthread_barrier_t filled;
static void* fill_heaps(void* result) {
  for (int i = 0; i < 40; ++i) blocks[i] = malloc(3 << 20);
  pthread_barrier_wait(&filled);
  pause();
  return result;
}

static void in_a_thread(void* (*work)(void*)) {
  pthread_t thread = 0;
  pthread_attr_t attributes;
  /* Too large for the C library to keep for the next thread. */
  REQUIRE(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 64 << 20));
  REQUIRE(!pthread_create(&thread, &attributes, work, NULL) && !pthread_join(thread, NULL));
}

/* Freeing the last block unmaps the second heap, and trims the first. */
static void use_heaps(void) {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  pthread_t thread = 0;
  REQUIRE(!pthread_barrier_init(&filled, NULL, 2));
  REQUIRE(!pthread_create(&thread, NULL, fill_heaps, NULL));
  pthread_barrier_wait(&filled);
  register_old_data(blocks[10] + 4096);
  for (int i = 0; i < 40; ++i) free(blocks[i]);
}

static void use_library(void) {
  void* plugin = dlopen("./plugin.so", RTLD_NOW);
  REQUIRE(plugin != NULL);
  register_old_data(dlsym(plugin, "plugin_data"));
  REQUIRE(dlclose(plugin) == 0);
}

int main(int argc, char** argv) {
  static char peer[size];
  sigset_t all;
  REQUIRE(argc == 2 && sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  self = open_endpoint(2 * queue_depth);
  struct ibv_qp* qp = create_qp(&self);
  connect_qp(&self, qp, qp->qp_num);
  const struct ibv_mr* peers = register_memory(&self, peer, size);
  if (strcmp(argv[1], "stack") == 0) in_a_thread(use_stack);
  if (strcmp(argv[1], "heaps") == 0) use_heaps();
  if (strcmp(argv[1], "library") == 0) use_library();
  REQUIRE(region != NULL);
  transfer(qp, IBV_WR_RDMA_READ, peers, target_of(region));
  /* The thread's last calls have used the top of its stack again. */
  REQUIRE(is_all(peer, size / 2, 'o'));
  puts("the pages stayed pinned");
  return 0;
}
#endif
