/* hang ibv_post_send: a receiver has no way to notice that its sender is gone. */
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

static int meet(struct loop* loop, int line) {
  uint32_t peer = 0;
  return open_domain(loop) || make_region(loop) || make_cq(loop) || make_qp(loop) ||
         send(line, &loop->qp->qp_num, sizeof peer, MSG_NOSIGNAL) < 0 ||
         read(line, &peer, sizeof peer) != sizeof peer || connect_to(loop, peer);
}

static int receive_one(struct loop* loop, int line) {
  struct ibv_wc done = {.status = IBV_WC_GENERAL_ERR};
  int gone = 0;
  while (ibv_poll_cq(loop->cq, 1, &done) == 0 && !gone) {
#ifdef CORRECTED
    char nothing = 0;
    gone = recv(line, &nothing, 1, MSG_DONTWAIT) == 0;
#endif
  }
  return line < 0 || done.status != IBV_WC_SUCCESS;
}

int main(void) {
  struct loop loop = {0};
  int lines[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, lines) != 0) return 1;
  const int sends = fork() == 0;
  close(lines[!sends]);
  int failed = meet(&loop, lines[sends]);
  for (int i = 0; i < messages && !failed; ++i) {
    failed = sends ? post_send(&loop) || await_completions(&loop, 1)
                   : post_receive(&loop) || receive_one(&loop, lines[sends]);
  }
  close_loop(&loop, failed);
  close(lines[sends]);
  if (!sends) wait(NULL);
  return failed;
}
