#!/bin/bash
# A current UCX between two hosts. The arguments are verbsim and UCX's prefix.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/../programs/exec.sh"
PATH=$2/bin:$PATH
perftest=(pair ucx_perftest "env VERBSIM_HOST=1 ucx_perftest 127.0.0.1 -t tag_bw -s 65536 -n 200 -w 10")

for profile in connectx-5 connectx-6-roce; do
  check 0 "Transport: rc_verbs" run --profile $profile -- ucx_info -d
  never "UCX  "
  check 0 "" carries 3000 --profile $profile -- "${perftest[@]}"
  never "UCX  "
  summary_lines 1
  check 0 "fired" carries 3000 --profile $profile --time-scale 1000 --fault drop:every=300 -- "${perftest[@]}"
  UCX_LOG_LEVEL=diag UCX_LOG_FILE=stderr check 0 "" reports "transport retry counter exceeded" \
    --profile $profile --time-scale 1000 --fault retry-exceeded:host=0,after=50 -- "${perftest[@]}"
done
# The E810 has no SRQ, which rc_verbs needs.
UCX_TLS=ud_verbs,self check 0 "" carries 3000 --profile e810 -- "${perftest[@]}"
finish
