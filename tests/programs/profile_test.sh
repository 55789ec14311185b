#!/bin/bash
# `verbsim profile`, and what programs see under a profile. The argument is verbsim.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

# What ibv_devinfo prints, imported, makes it print the same again.
devinfo() { run --profile "$1" -- ibv_devinfo -v 2>/dev/null; }
check 0 "" into profiles "$verbsim" profile list
check 0 11 grep -c . profiles
check 0 " UD, SRD" grep ^efa profiles
check 1 "" grep -E '^efa.* RC' profiles
check 0 "XRC, DC, " grep '^connectx-5 ' profiles
mapfile -t profiles < <(cut -d' ' -f1 profiles)
for profile in "${profiles[@]}"; do
  devinfo "$profile" >original
  sed 's/^/> /; s/\t/  /g; s/$/\r/' original | "$verbsim" profile import >again.profile.toml
  check 0 "max_qp_wr" cat original
  check 0 "" diff original <(devinfo again.profile.toml)
  check 0 "" into shown "$verbsim" profile show again.profile.toml
  check 0 "" diff <(grep -v '^#' again.profile.toml) shown
done

check 2 "did you mean 'e810'" "$verbsim" profile show e81
check 2 "absent.toml: No such file" run --profile absent.toml -- true
check 2 "no output of ibv_devinfo" "$verbsim" profile import /dev/null
check 2 "at most 16 MiB" "$verbsim" profile import /dev/zero

# A scenario finds its profile beside it, and a folder's profiles are not taken for scenarios.
mkdir suite
printf 'format = 1\nhas_ud = false\n' >suite/plain.profile.toml
printf '%s\n' 'format = 1' 'fabric.profile = "plain.profile.toml"' 'workload.qp_type = "ud"' \
  'expect.without_recovery.diagnosis = "unsupported-qp"' >suite/one.toml
check 0 "plain" "$verbsim" run suite

check 0 "mlx4_1" run --profile connectx-3 --adapters 2 -- ls /sys/class/infiniband
check 2 "up to 10 ports" run --profile connectx-3 --adapters 6 -- true
check 0 "" carries 200 --profile connectx-3 --adapters 2 -- \
  pair "ibv_rc_pingpong -d mlx4_0 -i 2 -n 100" "ibv_rc_pingpong -d mlx4_1 -i 1 -n 100 127.0.0.1"
finish
