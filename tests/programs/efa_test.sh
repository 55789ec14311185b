#!/bin/bash
# SRD across processes. A second argument is the prefix of a libfabric 2 and of a UCX that has srd.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
[[ -z ${2:-} ]] || PATH=$2/bin:$PATH
pingpong="env LD_LIBRARY_PATH=${2:-/usr}/lib fi_pingpong -p efa -e rdm -I 60 -c"
export FI_EFA_ENABLE_SHM_TRANSFER=0
# both 'COMMAND' 'CLIENT OPTIONS' [EXEC_OPTION...]
both() { carries 100 --profile efa "${@:3}" -- pair "$1" "env VERBSIM_HOST=1 $1 127.0.0.1 $2"; }

# libfabric 2 gives fi_pingpong its efa-direct endpoints, where a message is one packet. MPICH covers the others.
sizes=(64 65536 1048576)
[[ -z ${2:-} ]] || sizes=(64 8192)
for size in "${sizes[@]}"; do
  check 0 "" both "$pingpong -S $size" ""
done
check 0 "fired" both "$pingpong -S ${sizes[1]}" "" --time-scale 10 --fault drop:every=50
if [[ -n ${2:-} ]]; then
  for test in "tag_bw -s 6711" "tag_bw -s 1048576" "tag_lat" "ucp_get -s 20000"; do
    UCX_TLS=srd,self check 0 "" both ucx_perftest "-n 200 -w 10 -t $test"
  done
else
  # A run ends with a packet that may be held back, and that only the adapter's thread can then send.
  for _ in {1..10}; do limit=20 check 0 "" both "${pingpong/60/3} -S 1048576" ""; done
  check 0 "" both "ib_send_bw -F -n 200 -s 4096 -x 0 -c SRD" ""
  # The adapter outlives the process, and says that the QP is gone.
  stream="ib_send_bw -F -D 60 -s 4096 -x 0 -c SRD"
  # shellcheck disable=SC2016
  check 0 "Failed status 15" reports "Failed status 15" --profile efa -- \
    pair "$stream" "env VERBSIM_HOST=1 $stream 127.0.0.1" 'sleep 2; kill -9 $server'
fi
finish
