#!/bin/bash
# A peer that is stopped for far longer than the retry budget causes no error.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"

# On a busy machine each of its messages waits for the scheduler.
limit=600
program="ibv_rc_pingpong -p 18600 -e -s 64 -n 200000"
# shellcheck disable=SC2016  # pair expands it.
check 0 "stopped in mid-run" carries 400000 -- pair "$program" "$program 127.0.0.1" \
  'sleep 0.5; kill -STOP $server && sleep 30 && kill -0 $client && echo stopped in mid-run; kill -CONT $server'
finish
