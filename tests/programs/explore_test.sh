#!/bin/bash
# The options and reports of `verbsim explore`. The argument is verbsim.
# shellcheck disable=SC2016 # Quoted variables are for the shells that it starts.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
explore() { timeout -k 2 120 "$verbsim" explore "$@"; }
faults_in() { jq -r '.runs[].fault' "$@" | sort; }

check 0 "" cc -g "$here/defects/unchecked_result.c" -o app -libverbs
check 0 "" cc -g -DCORRECTED "$here/defects/unchecked_result.c" -o twin -libverbs
check 0 "" cc -g "$here/misuse.c" -o misuse -libverbs

check 2 "the clean run failed, so nothing was explored: it exited with 3" explore -- sh -c 'echo its words; exit 3'
also "its words"
check 2 "had not ended after 200 ms" explore --timeout 200ms -- sleep 60
check 2 "cannot run 'absent'" explore -- absent
check 2 "made no verbs call" explore -- true
for bad in "--shard 4/3" "--shard 2" "--budget soon" "--jobs 0" "--timeout 5" "--junit /absent/x" "--html app"; do
  # shellcheck disable=SC2086
  check 2 "${bad#* }" explore $bad -- ./app
done

check 1 "ibv_reg_mr in main (" explore -- ./app
also "app died of SIGSEGV"
# A script that hides the crash, and a program with no symbols.
check 0 "" strip app -o stripped
check 1 "ibv_reg_mr in stripped+0x" explore -- sh -c './stripped; true'
check 1 "the clean run" explore -- ./misuse exit
check 0 "" cc -g -fsanitize=address "$here/defects/double_free.c" -o sanitized -libverbs
check 1 "sanitized died of SIGABRT" explore -- ./sanitized

check 1 "" into whole.json explore --json -- ./app
for part in 0 1 2 3; do explore --json --shard "$part/3" -- ./app >"$part.json"; done
check 0 "" diff <(faults_in whole.json) <(faults_in 1.json 2.json 3.json)
check 0 "" diff <(faults_in 0.json) <(faults_in 3.json)
check 0 "" into some.json explore --json --budget 4 -- ./twin
check 0 "" jq -e '(.runs | length) - .counts["not run"] == 4' some.json
check 0 "not run" explore --budget 1500ms -- sh -c 'sleep 0.3; ./twin'
check 0 "] " script -qec "'$verbsim' explore -- ./twin" /dev/null

odd=$'<b a="1">&\e[31m\xff it\'s ]]>'
check 1 "" explore --junit report.xml --html page.html -- sh -c 'printf "%s\n" "$0"; ./app' "$odd"
cp output report.txt
check 1 "" grep -q $'\e' report.txt report.xml page.html
check 0 '<b a="1">&' xmllint --xpath 'string(//testcase[failure]/system-out)' report.xml
check 0 "&lt;b a=" grep -a "Its end" page.html
check 0 "" grep -q 'class="verdict">crash' page.html
check 139 "$odd" bash -c "$(sed -n 's/^  replay  //p' report.txt)"

# Both listen on a fixed port. A server whose client failed before calling it has not hung.
pingpong="ibv_rc_pingpong -n 20 -r 5"
check 1 "" into pair.json explore --json --timeout 2s -- pair "$pingpong" "$pingpong 127.0.0.1" 'tail -s 0.02 -f --pid=$server /dev/null'
cp output notes
check 1 "" grep "one at a time" notes
check 0 "" jq -e '.counts.crash == 0 and any(.runs[]; .detail | test("left waiting")) and
  any(.findings[]; .call == "ibv_post_send" and (.detail | test("its peer"))) and
  all(.findings[]; .call != "ibv_alloc_pd")' pair.json
check 0 "one at a time" explore --budget 2 -- sh -c 'mkdir lock || exit; sleep 0.2; ./twin; rmdir lock'
check 0 "" test -z "$(pgrep -fx "$pingpong")"
finish
