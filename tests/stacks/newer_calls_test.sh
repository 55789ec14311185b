#!/bin/bash
# Programs that bring their own rdma-core. The arguments are verbsim and that rdma-core's prefix.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/../programs/exec.sh"
prefix=$2 source=$here/../stacks/newer_calls.c

# Only this rdma-core's headers can compile it, so ci/lint leaves it to this test.
check 0 "" clang-tidy-22 --quiet --config-file "$here/habits/.clang-tidy" "$source" -- -isystem "$prefix/include"
check 0 "" cc -Wall -Wextra -Werror "$source" -isystem "$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" \
  -libverbs -lrdmacm -o "$scratch/newer_calls"
check 0 "100 Gb/s" carries 8 --check -- "$scratch/newer_calls"
check 0 "100 Gb/s" carries 8 --check --profile connectx-6-roce -- "$scratch/newer_calls"

check 0 "PORT_ACTIVE" run -- "$prefix/bin/ibv_devinfo" -v
check 0 "" carries 30 -- pair "$prefix/bin/rping -s -a 127.0.0.1 -C 5 -V" "rping -c -a 127.0.0.1 -C 5 -V"
check 0 'OpenFabrics "mlx5_0"' run -- "$prefix/bin/lstopo-no-graphics"
check 0 "" run -- /usr/bin/python3 -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' "$prefix/lib/libfabric.so.1"
finish
