#!/bin/bash
# Unmodified programs print their own errors under a fault, on the device that VERBSIM_DEVICE names.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
if [[ ${VERBSIM_DEVICE:-sim} == sim ]]; then
  device=(--time-scale 100) gid="" how=caused
else
  device=(--device "$VERBSIM_DEVICE") gid="-g ${VERBSIM_GID_INDEX:-1}" how=emulated
fi

# under FAULT TEXT PROGRAM ['CLIENT OPTIONS']
under() { check 1 "$2" run "${device[@]}" --fault "$1" -- pair "$3" "$3 127.0.0.1 ${4:-}"; }

for program in "ibv_rc_pingpong $gid" "ib_write_bw -F -s 4096"; do
  check 0 "" carries 200 "${device[@]}" -- pair "$program -n 200" "$program -n 200 127.0.0.1"
done

under unsupported-qp:qp_type=ud "Couldn't create QP" "ibv_ud_pingpong $gid"
under memlock:limit=64KiB "Couldn't create CQ" "ibv_rc_pingpong $gid -r 5079"
under memlock:limit=64KiB,call=ibv_reg_mr "Couldn't allocate MR" "ib_write_bw -F"
for variant in "" -e -N; do
  under retry-exceeded:process=1,after=100 "transport retry counter exceeded" "ibv_rc_pingpong $gid $variant"
  also "fired 1 time ($how)"
done
under length-error:process=0,after=100 "local length error" "ibv_srq_pingpong $gid"
also "remote invalid request error"
for variant in "" --use_old_post_send; do
  under retry-exceeded:after=500 "Failed status 12" "ib_write_bw -F -s 4096 $variant"
  under queue-full:after=50 "Couldn't post send" "ib_write_bw -F -s 4096 $variant"
done
check 125 "never fired" run "${device[@]}" --fault retry-exceeded -- ibv_devinfo

if [[ $how == caused ]]; then
  under retry-exceeded:after=500 "transport retry counter exceeded" ucx_perftest "-t ucp_put_bw"
  check 1 "Couldn't create QP" run --profile x722 -- ibv_ud_pingpong
  check 0 "fired" carries 2000 --time-scale 1000 --fault drop:every=50 --fault reorder:every=31 \
    --fault duplicate:every=17 -- pair "ibv_rc_pingpong -c -n 300" "ibv_rc_pingpong -c -n 300 127.0.0.1"
else
  check 2 "is a real device" run "${device[@]}" --fault drop -- true
  # A launcher starts one `verbsim exec` for each rank, and gives all the same options.
  rank="$verbsim exec ${device[*]} --fault retry-exceeded:process=1,after=10 -- ibv_rc_pingpong $gid"
  check 1 "transport retry counter exceeded" timeout 120 pair "env PMI_RANK=0 $rank" "env PMI_RANK=1 $rank 127.0.0.1"
  check 0 "is for another rank" env PMI_RANK=0 "$verbsim" exec "${device[@]}" --fault memlock:process=1 -- ibv_devinfo
fi
finish
