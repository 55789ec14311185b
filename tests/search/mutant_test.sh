#!/bin/bash
# The search finds that a transport has no duplicate check. The arguments are verbsim and that search.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/../programs/check.sh"

for seed in 1 100 200 300 400; do
  check 1 "came wrong" "$2" "$seed" 100
  sed -n '/^format = 1/,$p' "$scratch/output" >"$scratch/found.toml"
  faults=$(grep -c '^\[\[fault\]\]' "$scratch/found.toml")
  check 0 "" test "$faults" -ge 1 -a "$faults" -le 2
  # It is a whole scenario, which the real transport passes.
  check 0 "1 passed" "$1" run "$scratch/found.toml"
done
finish
