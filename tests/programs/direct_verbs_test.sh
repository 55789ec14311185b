#!/bin/bash
# mlx5's direct verbs and DC, under UCX and perftest. A second argument is the prefix of another UCX.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
[[ -z ${2:-} ]] || PATH=$2/bin:$PATH
unset UCX_TLS
# UCX 1.22's stronger fences need DEVX; see docs/stacks.md.
[[ -z ${2:-} ]] || export UCX_FENCE_MODE=weak
# ucx TRANSPORTS 'CLIENT OPTIONS' [EXEC_OPTION...]
ucx() {
  UCX_TLS=$1 carries 200 "${@:3}" -- pair ucx_perftest "env VERBSIM_HOST=1 ucx_perftest 127.0.0.1 -w 10 $2"
}

for transport in rc_x dc_x ud_x; do
  check 0 "" ucx $transport,self "-t tag_bw -s 6711 -n 500" --check
  never "UCX  "
  summary_lines 1
  check 0 "fired" ucx $transport,self "-t tag_lat -n 300" --profile connectx-7-roce --time-scale 100 --fault drop:every=97
done
for test in "ucp_put_bw -s 65536" "ucp_get -s 20000" "ucp_fadd -s 8" "tag_lat -E sleep"; do
  check 0 "" ucx rc_x,self "-t $test -n 200" --profile connectx-7
  check 0 "" ucx dc_x,self "-t $test -n 200"
done
UCX_LOG_LEVEL=info check 0 "c_mlx5/mlx5_0:1" ucx '^sm,tcp' "-t tag_lat -n 200"
# A rule that refuses posts needs the verbs transport.
UCX_LOG_LEVEL=info check 0 "rc_verbs/mlx5_0:1" ucx '^sm,tcp' "-t tag_lat -n 200" \
  --fault queue-full:after=100000,optional=true
check 0 "diagnosis  retry-exceeded" "$verbsim" run "$here/../../examples/ucx-dc-gets-no-ack.toml"
[[ -z ${2:-} ]] || { finish; exit; }

for program in ib_write_bw ib_read_bw ib_send_bw ib_atomic_bw ib_write_lat; do
  check 0 "" carries 200 -- pair "$program -F -n 200 -c DC" "env VERBSIM_HOST=1 $program -F -n 200 -c DC 127.0.0.1"
done

cd "$scratch" || exit
check 0 "" cc -Wall -Wextra -Werror -I"$here/../../include" "$here/direct_verbs.c" -o direct -libverbs -lmlx5
check 0 "" run -- ./direct event
check 0 "" run -- ./direct refusals
check 0 offered run -- ./direct offer
check 0 hidden run --direct-verbs off -- ./direct offer
check 0 hidden run --fault call-error:call=ibv_poll_cq,optional=true -- ./direct offer
check 0 offered run --direct-verbs ON --fault queue-full:optional=true -- ./direct offer
check 0 hidden run --profile connectx-3 -- ./direct offer
check 2 "e810 is not an mlx5 adapter" run --profile e810 --direct-verbs on -- true
check 2 "on or off" run --direct-verbs maybe -- true
check 1 "--direct-verbs off" "$verbsim" explore -- sh -c './direct offer | grep hidden'

with() { printf 'format = 1\nbase = "connectx-5"\nname = "edited"\n%s\n' "$1" >edited.toml; }
with 'vendor_id = 0x14e4'
check 0 hidden run --profile edited.toml -- ./direct offer
check 0 "module absent, ibv_reg_mr EFAULT, dma-buf EOPNOTSUPP" run -- ./direct gpu
with 'gpu_memory = "peer-memory"'
check 0 "module there, ibv_reg_mr works, dma-buf EOPNOTSUPP" run --profile edited.toml -- ./direct gpu
with 'gpu_memory = "dma-buf"'
check 0 "module absent, ibv_reg_mr EFAULT, dma-buf works" run --profile edited.toml -- ./direct gpu
finish
