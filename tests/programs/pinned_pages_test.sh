#!/bin/bash
# A region keeps its pages, whatever happens to their addresses. With VERBSIM_DEVICE set, the same
# cases run on that device, which shows that they expect the right thing.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
check 0 "" cc -g "$here/habits/pages.c" -o pages -libverbs
check 0 "" cc -g "$here/habits/unseen_change.c" -o unseen_change -libverbs
check 0 "" into cases ./pages
check 0 "realloc" cat cases

device=()
[[ -z ${VERBSIM_DEVICE:-} ]] || device=(--device "$VERBSIM_DEVICE" --profile native)
while read -r name call <&3; do
  if ((${#device[@]})); then
    check 0 "stayed pinned" ./pages "$name"
  else
    check 0 "stayed pinned" carries 70 -- ./pages "$name"
  fi
  if [[ -n $call ]]; then
    check 1 "while registered, by $call" run "${device[@]}" --check -- ./pages "$name"
  else
    check 0 "" run "${device[@]}" --check -- ./pages "$name"
  fi
  also "stayed pinned"
done 3<cases

check 0 "" cc -g "$here/habits/released.c" -o released -libverbs
check 0 "" cc -shared -fPIC -DPLUGIN "$here/habits/released.c" -o plugin.so
# A thread's cache would keep the last scrap of a heap, which could then not be trimmed.
export GLIBC_TUNABLES=glibc.malloc.tcache_count=0
for way in stack:pthread_exit heaps:free library:dlclose; do
  check 1 "while registered, by ${way#*:}" run "${device[@]}" --check -- ./released "${way%:*}"
  also "stayed pinned"
done
unset GLIBC_TUNABLES

check 0 "" cc -g "$here/habits/forked.c" -o forked -libverbs
check 0 "a child has it, and later has it; ibv_fork_init gives 22; unneeded" run "${device[@]}" -- ./forked
check 0 "a child lacks it, and later has it; ibv_fork_init gives 0" run "${device[@]}" -- ./forked safe

check 42 "" run "${device[@]}" -- ./unseen_change
finish
