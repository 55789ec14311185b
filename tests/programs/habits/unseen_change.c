/* Unmaps a region's pages where no library can see it. Traffic must still succeed, and the
 * program's own faults must still reach its handler. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "endpoint.h"

enum { size = 64 << 10 };

static void unmap_by_instruction(void* pages) {
#ifdef __x86_64__
  long result = SYS_munmap;
  __asm__ volatile("syscall" : "+a"(result) : "D"(pages), "S"((long)size) : "rcx", "r11", "memory");
#else
  register long result __asm__("x0") = (long)pages;
  register long length __asm__("x1") = size;
  register long number __asm__("x8") = SYS_munmap;
  __asm__ volatile("svc 0" : "+r"(result) : "r"(length), "r"(number) : "memory");
#endif
  REQUIRE(result == 0);
}

static volatile sig_atomic_t status_on_fault = 1;
static void on_fault(int number) { _exit(number == SIGSEGV ? status_on_fault : 1); }

int main(void) {
  static char peer[size];
  const struct endpoint self = open_endpoint(queue_depth);
  REQUIRE(signal(SIGSEGV, on_fault) != SIG_ERR);
  struct ibv_qp* qp = create_qp(&self);
  connect_qp(&self, qp, qp->qp_num);
  char* pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const struct ibv_mr* region = register_memory(&self, pages, size);
  const struct ibv_mr* peers = register_memory(&self, peer, size);
  unmap_by_instruction(pages);
  transfer(qp, IBV_WR_RDMA_WRITE, peers, target_of(region));
  transfer(qp, IBV_WR_RDMA_READ, peers, target_of(region));
  status_on_fault = 42;
  return *(volatile char*)pages;
}
