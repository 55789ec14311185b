#!/bin/bash
# Killing, scribbling and threads. The arguments are verbsim and the program `abuse`.
# VERBSIM_TEST_KILLS sets how many are killed.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/../programs/exec.sh"
abuse=$2 limit=900 kills=${VERBSIM_TEST_KILLS:-100}

check 0 "$kills were killed" run --time-scale 1000 --fabric "abuse-$$" -- "$abuse" kill "$kills"
check 0 "" test ! -e "/dev/shm/verbsim-$EUID-fabric-abuse-$$"
# The run's counters are scribbled on too, and so the run seems to have had misuse.
for options in "" "--check --fault drop:every=50"; do
  # shellcheck disable=SC2086  # They are several words.
  check 1 "wrote nothing outside" run --time-scale 1000 $options -- "$abuse" scribble 25
done
check 0 "came once" run -- "$abuse" threads 1000
check 0 "came once" run --check --fault queue-full:every=7 -- "$abuse" threads 300
finish
