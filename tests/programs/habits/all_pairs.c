/* Each of N processes writes its buffer to every other. Prints the shared memory that stays in use,
 * in KiB a process: all_pairs N */
#include "ranks.h"

static long own_share_of_shared_memory(void) {
  static const char label[] = "Pss_Shmem:";
  FILE* file = fopen("/proc/self/smaps_rollup", "r");
  REQUIRE(file != NULL);
  long kib = -1;
  for (char line[128]; fgets(line, sizeof line, file) != NULL;) {
    if (strncmp(line, label, strlen(label)) == 0) kib = strtol(line + strlen(label), NULL, 10);
  }
  REQUIRE(fclose(file) == 0 && kib >= 0);
  return kib;
}

static void body(struct rank* self) {
  const int ranks = self->job->ranks;
  make_objects(self);
  memset(self->buffer, self->number, buffer_size);
  connect_all(self);
  for (int step = 1; step < ranks; ++step) write_to(self, (self->number + step) % ranks);
  meet(self);
  sleep(1);
  self->job->results[self->number] = own_share_of_shared_memory();
  meet(self);
  /* Links that have given their memory back must work again. */
  write_to(self, (self->number + 1) % ranks);
  destroy_objects(self);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const struct job* job = run_job((int)strtol(argv[1], NULL, 10), body);
  long total = 0;
  for (int rank = 0; rank < job->ranks; ++rank) total += job->results[rank];
  printf("%ld\n", total / job->ranks);
  return 0;
}
