# shellcheck shell=bash
# Sourced by the tests of `verbsim exec`, whose first argument is the program.
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=tests/programs/check.sh
source "$here/check.sh"
verbsim=$(realpath "$1")
PATH=$here:$PATH
export UCX_TLS=rc_verbs,ud_verbs,self
# libfabric 1.17 loses a last completion if it sees its peer leave first; see docs/stacks.md.
export FI_OFI_RXM_CM_PROGRESS_INTERVAL=1000000

# The exit status is 124 if it hangs.
run() { timeout -k 2 "${limit:-120}" "$verbsim" exec "$@"; }

# carries LEAST ARGUMENT...: the command must succeed, and put that many packets on the wire.
# Programs can fall back to shared memory or TCP, and pass without touching the device.
carries() {
  local least=$1 status=0
  shift
  run "$@" >"$scratch/carried" 2>&1 || status=$?
  cat "$scratch/carried"
  [[ $status == 0 && $(<"$scratch/carried") =~ carried\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= least))
}

# check_output STATUS TEXT COMMAND...: a check that is given the last one's output as a file, and keeps it.
check_output() {
  cp "$scratch/output" "$scratch/last"
  check "$@" "$scratch/last"
  cp "$scratch/last" "$scratch/output"
}

# also TEXT: the last check's command must have printed this too.
also() { check_output 0 "$1" cat; }

# never TEXT: it must not have printed this.
never() { check_output 1 "" grep -F -- "$1"; }

# summary_lines MOST: its summary must be no longer.
summary_lines() {
  check_output 0 "" awk -v most="$1" '/^verbsim: / { print; ++lines } END { exit !(lines > 0 && lines <= most) }'
}

# reports TEXT ARGUMENT...: the command must print this, and is then ended. Some libraries only log
# a failed completion, and wait for ever.
reports() {
  : >"$scratch/reported"
  timeout -k 2 "${limit:-120}" "$verbsim" exec "${@:2}" >>"$scratch/reported" 2>&1 &
  while kill -0 $! 2>/dev/null && ! grep -qF -- "$1" "$scratch/reported"; do sleep 0.1; done
  kill $! 2>/dev/null
  wait $!
  local status=$?
  cat "$scratch/reported"
  ((status != 0)) && grep -qF -- "$1" "$scratch/reported"
}
