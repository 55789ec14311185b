#!/bin/bash
# The summary of `verbsim exec` is short when all went well, and gives the reasons when it did not.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
PATH=$PATH:/usr/sbin
check 0 "" cc -g "$here/habits/prober.c" -o prober -libverbs

check 0 "carried" run -- ./prober
summary_lines 1
check 0 "refuses ibv_query_ece" run --verbose -- ./prober
check 1 "refuses ibv_query_ece" run -- sh -c './prober; false'
check 1 "completes RETRY_EXC_ERR" run --time-scale 1000 --fault retry-exceeded -- ./prober
never "ibv_query_ece"

check 0 "; --verbose lists 1 other reason" run -- ./prober limits
summary_lines 2
check 0 "refuses ibv_create_cq" run --verbose -- ./prober limits
check 1 "refuses ibv_create_cq" run -- sh -c './prober limits; false'

check 0 "State: Active" run -- ibstat
never "warning"
summary_lines 1
check 0 "never opened" run -- env OMPI_COMM_WORLD_RANK=0 ibstat
finish
