#!/bin/bash
# `verbsim explore` gives no verdict that comes from the machine or from chance. The commands here
# count their runs, and make chosen ones slow or different.
# shellcheck disable=SC2016 # Quoted variables are for the shells that it starts.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
check 0 "" cc -g "$here/defects/unchecked_result.c" -o app -libverbs
check 0 "" cc -g -DCORRECTED "$here/defects/unchecked_result.c" -o twin -libverbs

# explore SCRIPT OPTION...: the script finds the number of its run in $n. The clean run is 1.
explore() {
  : >runs
  timeout -k 2 200 "$verbsim" explore --jobs 1 "${@:2}" -- sh -c "echo >>runs; n=\$(wc -l <runs); $1"
}

# Every run but the first is starved before it reaches its fault.
check 2 "The sweep is incomplete" explore '[ $n = 1 ] || sleep 60; ./twin' --timeout 1s --budget 3
never "Nothing was found"
check 2 "did not reach their fault" explore '[ $n != 1 ] || ./twin' --junit report.xml
check 0 "" xmllint --xpath '//testcase[@classname="the sweep"]/*' report.xml

# One run is starved after its fault.
check 0 "1 run passed the hang limit, but not when run again alone" \
  explore './twin; status=$?; [ $n != 3 ] || sleep 60; exit $status' --timeout 3s
also "Nothing was found"

# A burst of load on its core starves the second run, and the third, which repeats it alone.
echo '#include <time.h>
__attribute__((destructor)) static void work(void) { while (clock() < CLOCKS_PER_SEC / 4) {} }' >work.c
check 0 "" cc -DCORRECTED "$here/defects/unchecked_result.c" work.c -o busy_twin -libverbs
core=$(taskset -cp $$ | sed 's/.*[ ,-]//')
export core
check 0 "not when run again alone" explore 'case $n in 2 | 3)
  for _ in $(seq 15); do taskset -c $core timeout --foreground 5 sh -c "while :; do :; done" & done ;;
  esac; exec taskset -c $core ./busy_twin' --timeout 3s --budget 1
also "Nothing was found"

check 1 "recurs  in 5 of 5 replays" explore ./app
check 1 "" into once.json explore 'if [ -e crashed ]; then ./twin; else ./app || [ $? != 139 ] || : >crashed; fi' --json
check 0 "" jq -e '.findings | length == 1 and .[0].replays == 5 and .[0].recurrences == 0' once.json
finish
