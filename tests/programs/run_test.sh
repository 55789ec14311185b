#!/bin/bash
# `verbsim run` from outside. The arguments are the program and the folder of scenarios.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/check.sh"
verbsim=$1 scenarios=$2
cd "$scratch" || exit

sed 's/"ENOMEM"/"EPERM"/' "$scenarios/memlock.toml" >false.toml
sed 's/after = 20/after = 9999/' "$scenarios/retry-exceeded.toml" >idle.toml
sed 's/^limit/limt/' "$scenarios/memlock.toml" >typo.toml
sed 's/^title.*/title = "<b a=\\"1\\">\&amp; ]]> \\u001b[2J"/' false.toml >markup.toml
cp "$scenarios/retry-exceeded.toml" good.toml
mkdir empty

check 0 "RETRY_EXC_ERR (vendor 0x81)" "$verbsim" run good.toml
check 1 "errno: expected EPERM, observed ENOMEM" "$verbsim" run good.toml false.toml
check 1 "it never fired" "$verbsim" run idle.toml
check 2 "unknown key 'limt'; did you mean 'limit'?" "$verbsim" run good.toml typo.toml
check 2 "typo.toml:$(grep -n limt typo.toml | cut -d: -f1): " "$verbsim" run typo.toml
check 2 "absent.toml: No such file" "$verbsim" run absent.toml
check 2 "no .toml file" "$verbsim" run empty
check 2 "at most 64 KiB" "$verbsim" run /dev/zero
check 2 "ENODEV" "$verbsim" run --device nonesuch0 good.toml
check 2 "--seed" "$verbsim" run --seed -1 good.toml
check 2 "subcommand" "$verbsim"
check 2 "cannot write" "$verbsim" run --junit absent/report.xml good.toml
check 2 "names a scenario" "$verbsim" run --junit good.toml false.toml
check 0 "" cmp good.toml "$scenarios/retry-exceeded.toml"
check 2 "see verbsim exec --help" "$verbsim" exec --chek -- true
check 0 "1 passed" "$verbsim" run --device SIM good.toml
sed -E 's/^(status.*)"(IBV_WC_)?RETRY_EXC_ERR"/\112/; /^\[fabric/a mtu = "IBV_MTU_1024"' good.toml >numbers.toml
check 0 "12" grep ^status numbers.toml
check 0 "1 passed" "$verbsim" run numbers.toml

check 1 "" into report.json "$verbsim" run --json --seed 7 --junit report.xml good.toml markup.toml
check 0 '[1,1,7,"retry-exceeded","caused",100]' jq -c \
  '[.passed, .failed] + (.scenarios[0] | [.seed] + (.runs[1] | [.diagnosis.kind, .faults[0].effect, .delivered]))' report.json
check 0 '1 <b a="1">&amp; ]]> \x1b[2J' xmllint --xpath 'concat(count(//failure), " ", //testcase[2]/@name)' report.xml
check 0 true xmllint --xpath 'contains(//failure, "expected")' report.xml
check 1 '\x1b[2J' "$verbsim" run markup.toml
for trace in first second; do check 0 "" into $trace "$verbsim" run --trace --seed 3 good.toml; done
check 0 "sends SEND psn" cat first
check 0 "" cmp first second
check 2 "profile: No such file" "$verbsim" run good.toml profile list
sed 's/^title.*/title = "\\u009b31m"/' good.toml >control.toml
check 0 '\u009b31m' "$verbsim" run --json control.toml
finish
