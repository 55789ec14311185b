#!/bin/bash
# rdma-core's own suite runs to its end, and fails only where docs/comparisons.md says. The arguments
# are verbsim, a profile, its device, the least number of passes, and a GID index if it is not 1.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
cp -r /usr/share/doc/rdma-core/tests . && gunzip tests/*.gz

check 0 "Ran " run --profile "$2" -- sh -c '"$@" || :' - /usr/bin/python3 tests/run_tests.py --dev "$3" --gid "${5:-1}"
ran=$(grep -oP '^Ran \K\d+' output) skipped=$(grep -oP 'skipped=\K\d+' output)
cp output report
grep -oP '^(ERROR|FAIL): \K\w+' report >failures
grep -qvxE 'test_imported_rc_ex_rdma_write|test_obj_on_huge' failures && cat report
check 1 "" grep -vxE 'test_imported_rc_ex_rdma_write|test_obj_on_huge' failures
successes=$((ran - skipped - $(wc -l <failures)))
echo "$successes of rdma-core's $ran tests passed"
check 0 "" test "$successes" -ge "$4"
finish
