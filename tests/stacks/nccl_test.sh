#!/bin/bash
# NCCL's transport, with and without its port failover. The arguments are verbsim, the program of
# examples/nccl, and NCCL's prefix.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/../programs/exec.sh"
export NCCL_SOCKET_IFNAME=lo NCCL_DEBUG=WARN
transfer=("$2" "$3/lib/libnccl.so.2")

for profile in connectx-5 connectx-6-roce; do
  check 0 "all 40 messages arrived intact" carries 10000 --profile $profile -- "${transfer[@]}"
  summary_lines 1
  port_down=(--profile "$profile" --adapters 2 --time-scale 100 --fault "port-down:host=0,after=20")
  NCCL_IB_RESILIENCY_PORT_FAILOVER=1 check 0 "all 40 messages arrived intact" carries 10000 "${port_down[@]}" -- "${transfer[@]}"
  also "completes RETRY_EXC_ERR"
  check 1 "IBV_WC_RETRY_EXC_ERR(12)" run "${port_down[@]}" -- "${transfer[@]}"
  also "NCCL WARN"
done
check 1 "is not NCCL 2.32" run -- "$2" libm.so.6
finish
