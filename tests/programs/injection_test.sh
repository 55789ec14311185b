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
under() { check "${status:-1}" "$2" run "${device[@]}" --fault "$1" -- pair "$3" "$3 127.0.0.1 ${4:-}"; }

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
under rnr-retry-exceeded:process=1,after=50 "RNR retry counter exceeded" "ibv_rc_pingpong $gid"
under local-protection:process=1,after=50 "local protection error" "ibv_rc_pingpong $gid"
under remote-access:after=50 "Failed status 10" "ib_write_bw -F -s 4096"
under port-down:process=1,after=50 "transport retry counter exceeded" "ibv_rc_pingpong $gid"
under device-fatal:process=1,after=50 "Work Request Flushed" "ibv_rc_pingpong $gid"
under invalid-transition "Failed to modify QP to RTR" "ibv_rc_pingpong $gid"
check 1 "Couldn't create QP" run "${device[@]}" --fault resource-limit:limit=3 -- ibv_srq_pingpong
check 0 "PORT_DOWN" run "${device[@]}" --fault port-down -- ibv_devinfo
# In a busy guest, a program can take two seconds to open the device.
check 124 "IBV_EVENT_PORT_ACTIVE" run "${device[@]}" --fault port-down:from=4s,until=4500ms -- timeout 6 ibv_asyncwatch
also IBV_EVENT_PORT_ERR
check 1 "No such device" run "${device[@]}" --fault call-error:call=ibv_get_device_list,errno=ENODEV -- ibv_devices
own=127.0.0.1
[[ $how == caused ]] || own=$(ip -4 -o address show scope global | awk '{ sub("/.*", "", $4); print $4; exit }')
check 255 "RDMA_CM_EVENT_ADDR_ERROR, error -110" run "${device[@]}" --fault cm-failure:event=addr-error,duration=10ms -- rping -c -a "$own"
check 255 "RDMA_CM_EVENT_REJECTED, error 28" run "${device[@]}" --fault cm-failure:reason=28 -- rping -c -a "$own"
check 125 "never fired" run "${device[@]}" --fault retry-exceeded -- ibv_devinfo

if [[ $how == caused ]]; then
  # UCX aborts on a failed completion.
  status=134 under retry-exceeded:after=500 "transport retry counter exceeded" ucx_perftest "-t ucp_put_bw"
  check 1 "Couldn't create QP" run --profile x722 -- ibv_ud_pingpong
  # These end early, since nobody would repeat a last ACK once its sender has exited.
  check 0 "fired" carries 2000 --time-scale 1000 --fault drop:every=50,count=20 --fault reorder:every=31,count=30 \
    --fault duplicate:every=17 -- pair "ibv_rc_pingpong -c -n 300" "ibv_rc_pingpong -c -n 300 127.0.0.1"
else
  check 2 "is a real device" run "${device[@]}" --fault drop -- true
  # A launcher starts one `verbsim exec` for each rank, and gives all the same options.
  rank="$verbsim exec ${device[*]} --fault retry-exceeded:process=1,after=10 -- ibv_rc_pingpong $gid"
  check 1 "transport retry counter exceeded" timeout 120 pair "env PMI_RANK=0 $rank" "env PMI_RANK=1 $rank 127.0.0.1"
  check 0 "is for another rank" env PMI_RANK=0 "$verbsim" exec "${device[@]}" --fault memlock:process=1 -- ibv_devinfo
fi
finish
