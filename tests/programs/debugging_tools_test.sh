#!/bin/bash
# valgrind and ThreadSanitizer say nothing of verbsim's code, and still find a program's own bugs.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
check 0 "" cc -g "$here/habits/watched.c" -o plain -libverbs
check 0 "" cc -g -fsanitize=thread "$here/habits/watched.c" -o instrumented -libverbs
memcheck=(valgrind --quiet --error-exitcode=9 --leak-check=full ./plain)
# ThreadSanitizer cannot start where the kernel randomises many address bits.
tsan=(setarch --addr-no-randomize ./instrumented)

for options in "" "--check --pcap watched.pcap --time-scale 1000 --fault drop:every=500"; do
  read -ra options <<<"$options"
  check 0 "both have the data" carries 700 "${options[@]}" -- "${memcheck[@]}"
  check 0 "both have the data" carries 700 "${options[@]}" -- "${tsan[@]}"
done

check 9 "depends on uninitialised value" run -- "${memcheck[@]}" uninitialised
check 9 "Invalid write of size 1" run -- "${memcheck[@]}" overflow
check 9 "16 bytes in 1 blocks are definitely lost" run -- "${memcheck[@]}" leak
check 1 "Location is global 'counter'" run -- "${tsan[@]}" race
finish
