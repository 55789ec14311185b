# shellcheck shell=bash
# Sourced by the tests that run a program.
set -u
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0

# check STATUS TEXT COMMAND...: the command must exit with STATUS, and print TEXT.
check() {
  local status=$1 text=$2 actual=0
  shift 2
  "$@" >"$scratch/output" 2>&1 || actual=$?
  if [[ $actual == "$status" && $(<"$scratch/output") == *"$text"* ]]; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "expected status $status and '$text' from: $*; got status $actual and:"
    cat "$scratch/output"
  fi
}

# into FILE COMMAND...: its standard output goes there.
into() { "${@:2}" >"$1"; }

finish() {
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
