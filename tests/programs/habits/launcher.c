/* Starts ibv_devices with no environment at all: launcher CALL */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>

#include "endpoint.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const char* call = argv[1];
  char path[] = "/usr/bin/ibv_devices";
  char* const words[] = {path, NULL};
  char* const nothing[] = {NULL};
  pid_t child = 0;
  clearenv();
  if (strcmp(call, "execve") == 0) execve(path, words, nothing);
  if (strcmp(call, "execv") == 0) execv(path, words);
  if (strcmp(call, "execle") == 0) execle(path, path, NULL, nothing);
  if (strcmp(call, "execlp") == 0) execlp(path, path, NULL);
  if (strcmp(call, "fexecve") == 0) fexecve(open(path, O_RDONLY), words, nothing);
  if (strcmp(call, "posix_spawn") == 0) posix_spawn(&child, path, NULL, NULL, words, nothing);
  if (strcmp(call, "vfork") == 0 && vfork() == 0) _exit(execve(path, words, nothing));
  if (strcmp(call, "system") == 0) REQUIRE(system(path) == 0);
  if (strcmp(call, "popen") == 0) REQUIRE(pclose(popen(path, "w")) == 0);
  return !children_succeed();
}
