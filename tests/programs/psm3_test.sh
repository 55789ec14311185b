#!/bin/bash
# Intel's PSM3 provider meets the memlock failure as it did in the field. The second argument is the
# folder of libpsm3-fi.so.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cp "$2/libpsm3-fi.so" "$scratch/" || exit
export FI_PROVIDER_PATH=$scratch PSM3_HAL=verbs PSM3_DEVICES=self,nic PSM3_NIC_LOOPBACK=1

program="fi_pingpong -p psm3 -e rdm -I 20 -S 4096 -c"
check 0 "" carries 40 -- pair "$program" "$program 127.0.0.1"
check 1 "Unable to create send CQ of size 5080 on mlx5_0: Cannot allocate memory" \
  run --fault memlock:limit=64KiB -- pair "$program" "$program 127.0.0.1"
finish
