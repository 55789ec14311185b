#!/bin/bash
# Too little of /dev/shm, descriptors and memory. The arguments are verbsim and the program `abuse`.
# shellcheck disable=SC2016  # The inner shells expand what is quoted.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
abuse=$2
cd "$scratch" || exit

with_shm() { unshare --map-root-user --mount sh -c 'mount -t tmpfs -o "size=$0" none /dev/shm && exec "$@"' "$@"; }
if with_shm 1m true; then
  check 0 "8 were killed" with_shm 64m "$verbsim" exec --time-scale 1000 -- "$abuse" kill 8
  check 2 "No space left on device" with_shm 16k "$verbsim" exec -- ibv_devinfo
  # It fills up after the run has started.
  check 0 "" with_shm 4m "$verbsim" exec -- sh -c 'cat /dev/zero >/dev/shm/filler; "$0" threads 10; [ $? -lt 128 ]' "$abuse"
  check 2 "in /dev/shm: No space left" with_shm 4m "$verbsim" exec -- sh -c 'cat /dev/zero >/dev/shm/filler; VERBSIM_HOST=1 ls /sys/class/infiniband'
else
  echo "This machine allows no mount namespace, so a small /dev/shm was not tried."
fi

# At each limit, the run works or says what it lacks.
for most in {5..24}; do
  status=0
  run --time-scale 1000 -- bash -c 'ulimit -n "$0"; exec pair "$@"' "$most" \
    "timeout 20 rping -s -a 127.0.0.1 -C 2" "timeout 20 rping -c -a 127.0.0.1 -C 2" >said 2>&1 || status=$?
  ((status == 0)) || check 0 "" grep -qE "Too many open files|EMFILE" said
done
check 0 "" test "$status" = 0

capped() { (ulimit -v 200000 -t 2 && exec "$verbsim" "$@"); }
too_much() {
  printf 'format = 1\n%b\n[expect.with_recovery]\ndelivered = "all"\n' "$2" >big.toml
  check 2 "$1" capped run big.toml
}
too_much "4096" '[fabric]\nhosts = 1000000'
too_much "4096" '[fabric]\nranks = 4097'
too_much "QPs" '[fabric]\nranks = 4096\n[workload]\npattern = "all-to-all"'
too_much "2 GiB" '[workload]\nsize = "3 GiB"'
too_much "1000000000" '[workload]\nmessages = 99999999999'
too_much "traffic" '[workload]\nmessages = 1000000\nsize = "1 GiB"'
too_much "receive buffers" '[fabric]\nranks = 64\n[workload]\npattern = "all-to-all"\nreceive_size = "2 GiB"'
truncate -s 10G huge.toml
check 2 "at most 64 KiB" capped run huge.toml
check 2 "at most 16 MiB" capped profile import huge.toml
check 2 "at most 64 KiB" capped exec --profile huge.toml -- true
finish
