/* Two processes exchange data after one of them has done what daemons do: daemons HABIT */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "ranks.h"

enum { file_count = 48 };

static const char* habit;

static int is(const char* name) { return strcmp(habit, name) == 0; }

static void close_everything(void) {
  if (is("closefrom")) closefrom(3);
  if (is("close_range")) REQUIRE(close_range(3, ~0U, 0) == 0);
  for (int fd = 3; is("close") && fd < 4096; ++fd) close(fd);
  for (int fd = 3; is("syscall") && fd < 4096; ++fd) syscall(SYS_close, fd);
}

/* Its files take the lowest numbers, or with dup2 whatever is there. */
static void reuse_descriptors(struct rank* self) {
  REQUIRE(ibv_close_device(open_device()) == 0);
  close_everything();
  int files[file_count];
  for (int i = 0; i < file_count; ++i) {
    files[i] = memfd_create("log", 0);
    if (is("dup2")) files[i] = dup2(files[i], 3 + i);
    REQUIRE(files[i] >= 0);
  }
  make_objects(self);
  connect_all(self);
  exchange(self);
  destroy_objects(self);
  for (int i = 0; i < file_count; ++i) {
    struct stat status;
    REQUIRE(fstat(files[i], &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0);
  }
}

static void body(struct rank* self) {
  if (self->number == 1 && !is("chroot") && !is("stdin")) {
    reuse_descriptors(self);
    return;
  }
  make_objects(self);
  if (is("chroot")) REQUIRE(chroot(".") == 0 && chdir("/") == 0);
  if (is("stdin")) REQUIRE(close(STDIN_FILENO) == 0);
  connect_all(self);
  exchange(self);
  destroy_objects(self);
  if (is("stdin")) REQUIRE(open("/dev/null", O_RDONLY) == STDIN_FILENO);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  habit = argv[1];
  run_job(2, body);
  puts("both have the data");
  return 0;
}
