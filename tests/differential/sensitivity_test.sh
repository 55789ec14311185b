#!/bin/bash
# The comparison notices a profile that is wrong, and shrinks what shows it. This needs no device.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/../programs/check.sh"
differential=$1 control=$2

check 1 "differs, in 3 of its" "$differential" 1 1 reports_granted_depth
for flag in flushes_late_receives survives_cq_overrun has_sqe checks_window_bounds; do
  check 1 "  but " "$differential" 1 400 $flag
done
# Each queue has a CQ of its own, so this one must make no difference.
check 0 ": 0 differ" "$differential" 1 50 flushes_receives_first
check 1 "differs, in 2 steps" "$control" objects 1 5 connectx-5
check 1 "  but " "$control" cm 1 5 connectx-5
# No program crashes the simulator, whatever its adapter.
for profile in connectx-3 connectx-5 connectx-6-roce x722 e810 qle7340; do
  for suite in cm objects; do check 0 "300 programs" "$control" $suite 1 300 $profile $profile; done
done
check 2 "usage" env -u VERBSIM_DEVICE "$differential" 1 1
finish
