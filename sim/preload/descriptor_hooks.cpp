// Daemons close every descriptor, or put their own files on chosen numbers. To them, verbsim's
// descriptors are not there.
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <verbsim/core/detail/kept_file.hpp>

#include "c_api/interpose.hpp"
#include "preload/hooks.hpp"

namespace {

using verbsim::detail::KeptFile;

int not_open() {
  errno = EBADF;
  return -1;
}

void make_way(int from, int to) {
  if (from != to && KeptFile::is_kept(to))
    verbsim::preload::while_adapter_waits(KeptFile::vacate, to);
}

/// Closes each stretch between kept descriptors. `close_all` returns 0 or -1.
template <class Close>
int close_around(unsigned first, unsigned last, Close close_all) {
  for (int kept = 0;
       (kept = KeptFile::next_kept(first)) >= 0 && static_cast<unsigned>(kept) <= last;
       first = static_cast<unsigned>(kept) + 1) {
    const auto number = static_cast<unsigned>(kept);
    if (number > first && close_all(first, number - 1) != 0) return -1;
    if (number == last) return 0;
  }
  return close_all(first, last);
}

}  // namespace

VERBSIM_INTERPOSE(int, close, int fd) {
  return KeptFile::is_kept(fd) ? not_open() : VERBSIM_NEXT(close)(fd);
}

VERBSIM_INTERPOSE(int, close_range, unsigned first, unsigned last, int flags) {
  return close_around(first, last, [flags](unsigned from, unsigned to) {
    return VERBSIM_NEXT(close_range)(from, to, flags);
  });
}

/// It must work where close_range is missing or forbidden.
VERBSIM_INTERPOSE(void, closefrom, int first) {
  close_around(static_cast<unsigned>(std::max(first, 0)), UINT_MAX, [](unsigned from, unsigned to) {
    if (to == UINT_MAX) VERBSIM_NEXT(closefrom)(static_cast<int>(from));
    for (; to != UINT_MAX && from <= to; ++from) VERBSIM_NEXT(close)(static_cast<int>(from));
    return 0;
  });
}

VERBSIM_INTERPOSE(int, dup2, int from, int to) {
  make_way(from, to);
  return VERBSIM_NEXT(dup2)(from, to);
}

VERBSIM_INTERPOSE(int, dup3, int from, int to, int flags) {
  make_way(from, to);
  return VERBSIM_NEXT(dup3)(from, to, flags);
}

bool verbsim::preload::may_close_descriptors(long number) {
#ifdef SYS_dup2
  if (number == SYS_dup2) return true;
#endif
  return number == SYS_close || number == SYS_close_range || number == SYS_dup3;
}

long verbsim::preload::close_descriptors(const SystemCallArguments& call) {
  const auto first = static_cast<int>(call.words[0]);
  const auto second = static_cast<int>(call.words[1]);
  if (call.number == SYS_close) return KeptFile::is_kept(first) ? not_open() : call.make();
  if (call.number == SYS_close_range) {
    return close_around(static_cast<unsigned>(first), static_cast<unsigned>(second),
                        [&](unsigned from, unsigned to) {
                          const SystemCallArguments part{call.number, {from, to, call.words[2]}};
                          return static_cast<int>(part.make());
                        });
  }
  make_way(first, second);
  return call.make();
}
