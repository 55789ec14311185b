/* Prints whether a child has a registered page: forked [safe] */
#include <sys/mman.h>

#include "endpoint.h"

static const char* child_has(char* page) {
  unsigned char resident = 0;
  if (fork() == 0) _exit(mincore(page, 1, &resident) != 0);
  return children_succeed() ? "has" : "lacks";
}

int main(int argc, char** argv) {
  REQUIRE(argc == 1 || (strcmp(argv[1], "safe") == 0 && ibv_fork_init() == 0));
  const struct endpoint self = open_endpoint(1);
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct ibv_mr* region = register_memory(&self, page, 4096);
  const char* meanwhile = child_has(page);
  REQUIRE(ibv_dereg_mr(region) == 0);
  printf("a child %s it, and later %s it; ibv_fork_init gives %d; %s\n", meanwhile, child_has(page),
         ibv_fork_init(), ibv_is_fork_initialized() == IBV_FORK_UNNEEDED ? "unneeded" : "needed");
  close_endpoint(&self);
  return 0;
}
