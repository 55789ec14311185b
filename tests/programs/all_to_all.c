// Every rank sends to every rank, at sizes on both sides of the rendezvous threshold.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int word(int from, int to, int index) { return from * 1000003 + to * 10007 + index; }

static long exchange(int rank, int ranks, int words) {
  int* sent = calloc((size_t)ranks * (size_t)words, sizeof *sent);
  int* received = calloc((size_t)ranks * (size_t)words, sizeof *received);
  if (sent == NULL || received == NULL) abort();
  for (int i = 0; i < ranks * words; ++i) sent[i] = word(rank, i / words, i % words);
  MPI_Alltoall(sent, words, MPI_INT, received, words, MPI_INT, MPI_COMM_WORLD);
  long wrong = 0;
  for (int i = 0; i < ranks * words; ++i) wrong += received[i] != word(i / words, rank, i % words);
  free(sent);
  free(received);
  return wrong;
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  long wrong = 0;
  for (int words = 1; words <= 1 << 18; words *= 8) wrong += exchange(rank, ranks, words);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks, %ld wrong\n", ranks, wrong);
  MPI_Finalize();
  return wrong != 0;
}
