#!/bin/bash
# What a user sees when a test fails. The argument is the program built from failing_tests.cpp.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/../programs/check.sh"
tests=$1

check 201 "expected SUCCESS for request 4, observed RETRY_EXC_ERR" "$tests" -t wrong_status
check 201 "expected RTS, observed ERR" "$tests" -t wrong_status
check 201 "drops SEND psn" "$tests" -t wrong_status
check 201 "VERBSIM_PROFILE=rxe VERBSIM_SEED=77" env VERBSIM_SEED=77 VERBSIM_PROFILE=rxe "$tests" -t wrong_status
check 201 "the fault retry-exceeded:after=3 never fired" "$tests" -t idle_fault
check 201 "host 1 waits for an asynchronous event" "$tests" -t deadlock
check 201 "VERBSIM_SEED=1" "$tests" -t deadlock
check 201 "misuse, sends-outstanding: on host 0, QP" "$tests" -t abandoned_send
check 0 "" env VERBSIM_CHECK=0 "$tests" -t abandoned_send
check 201 "ENODEV" env VERBSIM_DEVICE=nonesuch0 "$tests" -t passes
check 201 "VERBSIM_PROFILE: unknown profile" env VERBSIM_PROFILE=x72 "$tests" -t passes
check 201 "replay with VERBSIM_SEED=1 VERBSIM_FAULTS='retry-exceeded:host=0'" "$tests" -t swept_assertion
check 201 "1 runs with 1 faults" env VERBSIM_FAULTS=retry-exceeded:host=0 "$tests" -t swept_assertion
check 0 "" env VERBSIM_FAULTS="drop:host=0; delay" "$tests" -t swept_assertion
check 201 "VERBSIM_FAULTS never fired" env VERBSIM_FAULTS=drop:after=999 "$tests" -t swept_assertion
check 0 "verbsim: 1 runs with 0 faults" env VERBSIM_FAULTS=none "$tests" -t swept_assertion --log_level=message
check 0 "" env VERBSIM_DEVICE=SIM "$tests" -t passes
check 201 "with 0 faults" "$tests" -t sweep_of_nothing
check 201 "and 1 had a defect" "$tests" -t plain_sweep
check 134 "Link verbsim::threads" "$tests" -t unscheduled_thread --catch_system_errors=no
check 1 "0" grep -c verbsim: <("$tests" -t passes 2>&1)
finish
