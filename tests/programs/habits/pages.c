/* Changes the memory under a region, and checks that the adapter keeps the pages that it pinned.
 *   pages         lists the cases, each with the call that takes the pages away, if any does
 *   pages CASE    runs one */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "endpoint.h"

enum { size = 96 << 10, writable = PROT_READ | PROT_WRITE };

/* Where the program can look afterwards. Either may be null. */
struct views {
  char* same_pages;
  char* other_pages;
};

static int file = -1;
static int segment = -1;

static char* map(void* place, size_t length, int flags, int fd) {
  char* pages = mmap(place, length, writable, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
  REQUIRE(pages != MAP_FAILED);
  return pages;
}
static struct views mapped_again(char* old) {
  return (struct views){.other_pages = map(old, size, MAP_PRIVATE | MAP_FIXED_NOREPLACE, -1)};
}

static char* private_pages(void) { return map(NULL, size, MAP_PRIVATE, -1); }
static char* file_pages(void) {
  file = memfd_create("region", 0);
  REQUIRE(ftruncate(file, size) == 0);
  return map(NULL, size, MAP_SHARED, file);
}
static char* segment_pages(void) {
  segment = shmget(IPC_PRIVATE, size, 0600);
  char* pages = shmat(segment, NULL, 0);
  REQUIRE(shmctl(segment, IPC_RMID, NULL) == 0);
  return pages;
}
static char* large_block(void) {
  mallopt(M_MMAP_THRESHOLD, size / 2);
  return (char*)malloc(64 << 20);
}
/* It is the last part of a block that ends the heap, so that trimming releases all of it. */
enum { heap_lead = 8 << 20 };
static char* heap_block(void) {
  mallopt(M_MMAP_THRESHOLD, 4 * heap_lead);
  /* Freed small blocks, for whatever registration allocates. */
  free(malloc(1 << 20));
  void* room = malloc(1 << 20);
  void* volatile fence = malloc(1 << 20);
  char* block = malloc(heap_lead + size);
  REQUIRE(fence != NULL);
  free(room);
  return block + heap_lead;
}
static char* break_pages(void) {
  free(malloc(100 << 10));
  sbrk((intptr_t)(-(uintptr_t)sbrk(0) % 4096));
  return sbrk(size);
}

static struct views unmap(char* pages) {
  REQUIRE(munmap(pages, size) == 0);
  return (struct views){0};
}
static struct views unmap_and_map(char* pages) { return unmap(pages), mapped_again(pages); }
static struct views unmap_by_number(char* pages) {
  REQUIRE(syscall(SYS_munmap, pages, size) == 0);
  return mapped_again(pages);
}
static struct views unmap_one_of_two(char* pages) {
  char* second = map(NULL, size, MAP_SHARED, file);
  return (struct views){second, unmap_and_map(pages).other_pages};
}
static struct views unmap_in_halves(char* pages) {
  REQUIRE(munmap(pages, size / 2) == 0 && munmap(pages + size / 2, size / 2) == 0);
  return mapped_again(pages);
}
static struct views map_over(char* pages) {
  return (struct views){.other_pages = map(pages, size, MAP_PRIVATE | MAP_FIXED, -1)};
}
static struct views fail_to_map_over(char* pages) {
  REQUIRE(mmap(pages, size, writable, MAP_PRIVATE | MAP_FIXED, 999, 0) == MAP_FAILED);
  return (struct views){.same_pages = pages};
}
static char* moved(char* from, char* to) {
  REQUIRE(mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
  return to;
}
static struct views move(char* pages) {
  char* now = moved(pages, private_pages());
  return (struct views){now, mapped_again(pages).other_pages};
}
static struct views move_and_unmap(char* pages) {
  return unmap_and_map(moved(pages, private_pages()));
}
static struct views move_onto(char* pages) {
  return (struct views){.other_pages = moved(private_pages(), pages)};
}
static struct views shrink(char* pages) {
  REQUIRE(mremap(pages, size, 4096, 0) == pages);
  return (struct views){0};
}
static struct views make_read_only(char* pages) {
  REQUIRE(mprotect(pages, size, PROT_READ) == 0);
  return (struct views){.same_pages = pages};
}
static struct views make_inaccessible(char* pages) {
  REQUIRE(mprotect(pages, size, PROT_NONE) == 0);
  return (struct views){0};
}
static struct views discard(char* pages) {
  REQUIRE(madvise(pages, size, MADV_DONTNEED) == 0);
  return file >= 0 ? (struct views){.same_pages = pages} : (struct views){.other_pages = pages};
}
static struct views detach(char* pages) {
  REQUIRE(shmdt(pages) == 0);
  return mapped_again(pages);
}
static struct views detach_one_of_two(char* pages) {
  char* second = shmat(segment, NULL, 0);
  return (struct views){second, detach(pages).other_pages};
}
static struct views truncate_file(char* pages) {
  REQUIRE(ftruncate(file, 0) == 0 && ftruncate(file, size) == 0);
  return (struct views){.other_pages = pages};
}
static struct views punch_hole(char* pages) {
  REQUIRE(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, size) == 0);
  return (struct views){.other_pages = pages};
}
static struct views unmap_and_truncate(char* pages) {
  REQUIRE(munmap(pages, size) == 0 && ftruncate(file, 0) == 0);
  return (struct views){0};
}
static struct views open_and_truncate(char* pages) {
  char path[32];
  REQUIRE(snprintf(path, sizeof path, "/proc/self/fd/%d", file) > 0);
  REQUIRE(ftruncate(open(path, O_RDWR | O_TRUNC), size) == 0);
  return (struct views){.other_pages = pages};
}
static struct views free_lazily(char* pages) {
  REQUIRE(madvise(pages, size, MADV_FREE) == 0 && madvise(pages, size, MADV_PAGEOUT) == 0);
  return (struct views){.same_pages = pages};
}
static struct views free_and_allocate(char* block) {
  free(block);
  return (struct views){.other_pages = large_block()};
}
static struct views reallocate(char* block) {
  char* now = realloc(block, 512 << 20);
  return (struct views){now, large_block()};
}
static struct views allocated_again(void) {
  char* block = malloc(heap_lead + size);
  return (struct views){.other_pages = block + heap_lead};
}
static struct views trim_by_free(char* pages) {
  free(pages - heap_lead);
  return allocated_again();
}
static struct views trim_on_request(char* pages) {
  mallopt(M_TRIM_THRESHOLD, 16 * heap_lead);
  free(pages - heap_lead);
  malloc_trim(0);
  return allocated_again();
}
static struct views lower_break(char* pages) {
  REQUIRE(brk(pages) == 0);
  return (struct views){0};
}
static struct views fork_child(char* pages) {
  if (fork() == 0) {
    memset(pages, 'c', size);
    _exit(munmap(pages, size));
  }
  REQUIRE(children_succeed());
  return (struct views){.same_pages = pages};
}

static const struct change {
  const char* name;
  const char* blamed_call;
  char* (*acquire)(void);
  struct views (*make)(char*);
} changes[] = {
    {"unmap", "munmap", private_pages, unmap},
    {"unmap-and-map", "munmap", private_pages, unmap_and_map},
    {"unmap-by-syscall", "munmap", private_pages, unmap_by_number},
    {"unmap-one-of-two", "munmap", file_pages, unmap_one_of_two},
    {"unmap-in-halves", "munmap", private_pages, unmap_in_halves},
    {"map-over", "mmap", private_pages, map_over},
    {"fail-to-map-over", "", private_pages, fail_to_map_over},
    {"move", "mremap", private_pages, move},
    {"move-and-unmap", "mremap", private_pages, move_and_unmap},
    {"move-onto", "mremap", private_pages, move_onto},
    {"shrink", "mremap", private_pages, shrink},
    {"read-only", "", private_pages, make_read_only},
    {"read-only-shared", "", file_pages, make_read_only},
    {"inaccessible", "", private_pages, make_inaccessible},
    {"discard", "madvise", private_pages, discard},
    {"discard-shared", "", file_pages, discard},
    {"detach", "shmdt", segment_pages, detach},
    {"detach-one-of-two", "shmdt", segment_pages, detach_one_of_two},
    {"truncate", "ftruncate", file_pages, truncate_file},
    {"punch-hole", "fallocate", file_pages, punch_hole},
    {"unmap-and-truncate", "munmap", file_pages, unmap_and_truncate},
    {"open-and-truncate", "open with O_TRUNC", file_pages, open_and_truncate},
    {"free-lazily", "", private_pages, free_lazily},
    {"free", "free", large_block, free_and_allocate},
    {"realloc", "realloc", large_block, reallocate},
    {"trim-by-free", "free", heap_block, trim_by_free},
    {"trim-on-request", "malloc_trim", heap_block, trim_on_request},
    {"lower-break", "brk", break_pages, lower_break},
    {"fork", "", private_pages, fork_child},
};

static void try_change(const struct change* change) {
  const struct endpoint self = open_endpoint(2 * queue_depth);
  struct ibv_qp* qp = create_qp(&self);
  connect_qp(&self, qp, qp->qp_num);
  char* peer = private_pages();
  struct ibv_mr* peers = register_memory(&self, peer, size);
  struct ibv_mr* region = register_memory(&self, memset(change->acquire(), 'o', size), size);

  const struct views views = change->make(region->addr);
  if (views.other_pages != NULL) memset(views.other_pages, 'n', size);
  transfer(qp, IBV_WR_RDMA_READ, peers, target_of(region));
  REQUIRE(is_all(peer, size, 'o'));

  memset(peer, 'w', size);
  transfer(qp, IBV_WR_RDMA_WRITE, peers, target_of(region));
  REQUIRE(views.same_pages == NULL || is_all(views.same_pages, size, 'w'));
  REQUIRE(views.other_pages == NULL || is_all(views.other_pages, size, 'n'));

  /* A stale registration cache sends the old pages. */
  memset(peer, 0, size);
  transfer(qp, IBV_WR_RDMA_WRITE, region, target_of(peers));
  REQUIRE(is_all(peer, size, 'w'));

  REQUIRE(ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(region) == 0 && ibv_dereg_mr(peers) == 0);
  close_endpoint(&self);
  puts("the pages stayed pinned");
}

int main(int argc, char** argv) {
  for (size_t i = 0; i < sizeof changes / sizeof *changes; ++i) {
    if (argc == 1) printf("%s %s\n", changes[i].name, changes[i].blamed_call);
    if (argc > 1 && strcmp(argv[1], changes[i].name) == 0) try_change(&changes[i]);
  }
  return 0;
}
