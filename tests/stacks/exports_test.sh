#!/bin/bash
# Every public function of an rdma-core is either ours, under the same version, or known to be
# harmless. The arguments are verbsim and that rdma-core's prefix.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/../programs/exec.sh"

# As in ibv_reg_mr@@IBVERBS_1.1. Old versions that only old binaries use have a single @.
functions_of() { nm --dynamic --defined-only "$@" | awk '$2 ~ /^[TW]$/ && $3 !~ /[^@]@[^@]/ { print $3 }' | sort -u; }
functions_of "$(dirname "$verbsim")/libverbsim-preload.so" >"$scratch/ours"
grep -oE '"[a-z_]+"' "$here/../../sim/preload/harmless_functions.hpp" | tr -d '"' >"$scratch/harmless"
functions_of "$2"/lib/lib{ibverbs,rdmacm}.so.1 | grep -E '^_?(ibv|rdma)_' >"$scratch/theirs"
check 0 "ibv_query_port_speed@@" cat "$scratch/theirs"

is_covered() { grep -qxF -e "$1" -e "${1%@@*}" "$scratch/ours" "$scratch/harmless"; }
# The private functions are for providers, but UCX and others call ibv_query_gid_type.
while read -r function; do
  check 0 "" is_covered "$function"
done < <(awk '!/PRIVATE/ || /^ibv_query_gid_type@/' "$scratch/theirs")

# Of libmlx5 and libefa, we stand in for all that can be given a simulated object.
takes_verbs_objects() {
  tr -s '\n\t ' ' ' <"$1" | grep -oP '\b_?(mlx5|efa)dv_\w+(?=\( ?struct ibv_(context|device|pd|qp|qp_ex|cq|cq_ex|srq|ah|mr) ?\*)'
}
for library in mlx5 efa; do
  takes_verbs_objects "$2/include/infiniband/${library}dv.h" | sed 's/.*/^&@@/' >"$scratch/patterns"
  functions_of "$2/lib/lib$library.so.1" | grep -f "$scratch/patterns" >"$scratch/theirs"
  check 0 "dv_query_device@@" cat "$scratch/theirs"
  while read -r function; do check 0 "" is_covered "$function"; done <"$scratch/theirs"
done
finish
