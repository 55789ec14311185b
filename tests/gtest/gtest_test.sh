#!/bin/bash
# What a user of GoogleTest sees. The argument is the program built from cases.cpp.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/../programs/check.sh"
only() { "$tests" --gtest_filter="$1"; }
tests=$1

check 0 "PASSED  ] 4 tests" only 'Passing*'
check 1 "expected SUCCESS for request 3, observed SUCCESS for request 4" only Failing.WrongId
check 1 "" grep -F " bytes" <(only Failing.WrongId 2>&1)
check 0 1 grep -c '^Value of' <(only Failing.WrongId 2>&1)
VERBSIM_SEED=77 check 1 "VERBSIM_PROFILE=connectx-5 VERBSIM_SEED=77" only Failing.WrongId
check 1 "the fault retry-exceeded:after=3 never fired" only Failing.IdleFault
check 1 "misuse, sends-outstanding: on host 0, QP" only Failing.AbandonedSend
VERBSIM_DEVICE=nonesuch0 check 1 "ENODEV" only Passing.Predicates
check 1 "an assertion failed at " only FailingSweeps.Predicate
check 1 "replay with VERBSIM_SEED=1 VERBSIM_FAULTS='retry-exceeded:host=0'" only FailingSweeps.Predicate
VERBSIM_FAULTS=retry-exceeded:host=0 check 1 "1 runs with 1 faults" only FailingSweeps.Predicate
VERBSIM_FAULTS=drop:host=0 check 0 "" only FailingSweeps.Predicate
check 1 "replay with VERBSIM_SEED=3 VERBSIM_FAULTS='none'" only FailingSweeps.UnderOneSeed
VERBSIM_SEED=3 VERBSIM_FAULTS=none check 1 "1 runs with 0 faults" only FailingSweeps.UnderOneSeed
check 1 "and 2 had a defect" only FailingSweeps.PlainSweep
check 1 "with 0 faults" only FailingSweeps.OfNothing
check 134 "the run that crashed replays with VERBSIM_SEED=1 VERBSIM_FAULTS='" only FailingSweeps.Crash
finish
