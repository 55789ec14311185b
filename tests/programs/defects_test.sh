#!/bin/bash
# `verbsim explore` finds each planted defect, and nothing in its twin. The argument is verbsim.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

# replays VERDICT LINE: the line must show that verdict by itself.
replays() {
  local status=0
  timeout -k 1 1 bash -c "$2" >replayed 2>&1 || status=$?
  cat replayed
  case $1 in
    crash) grep -q "crashed with SIG" replayed ;;
    hang) ((status == 124)) || grep -q "blocks for ever" replayed ;;
    misuse) ((status == 1)) && grep -q "misuse, " replayed ;;
  esac
}

for source in "$here"/defects/*.c; do
  name=$(basename "$source" .c)
  read -r _ verdict call _ <"$source"
  check 0 "" cc -g "$source" -o "$name" -libverbs -lrdmacm
  check 0 "" cc -g -DCORRECTED "$source" -o "$name-twin" -libverbs -lrdmacm
  check 1 "" into "$name.json" "$verbsim" explore --json --timeout 1s -- "./$name"
  # shellcheck disable=SC2016  # jq expands it.
  check 0 "" jq -e --arg verdict "$verdict" 'all(.findings[]; .verdict == $verdict and .site.line > 0)' "$name.json"
  check 0 "" replays "$verdict" "$(jq -r --arg call "${call%:}" 'first(.findings[] | select(.call == $call)).replay' "$name.json")"
  check 0 "Nothing was found" "$verbsim" explore -- "./$name-twin"
done

check 0 "main unchecked_result.c $(grep -n "= ibv_reg_mr" "$here/defects/unchecked_result.c" | cut -d: -f1) post_receive" \
  jq -r '.findings[0] | "\(.site.function) \(.site.file | sub(".*/"; "")) \(.site.line) \(.stack[0].function)"' unchecked_result.json
check 0 "" jq -e 'any(.findings[].faults[]; startswith("kill:"))' silent_peer.json
finish
