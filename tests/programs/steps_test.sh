#!/bin/bash
# Step scenarios from outside: the verbs that the catalogue leaves out, and what a wrong step is told.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/check.sh"
verbsim=$(realpath "$1")
cd "$scratch" || exit

# Each argument is a step, and the first is on line 3.
steps() {
  { printf 'format = 1\nstep = [\n' && printf '{ %s },\n' "$@" && echo "]"; } >s.toml
  "$verbsim" run s.toml
}
pair=('create_qp = "a"' 'create_qp = "b", host = 1' 'connect = ["a", "b"]'
  'register = "from", fill = 7' 'register = "to", host = 1')

check 0 "9 steps as expected" steps "${pair[@]}" 'post = "a", op = "write", buffer = "from", remote = "to", size = 9, remote_offset = 1' \
  'poll = "a"' 'inspect = "to", offset = 1, size = 9, holds = 7' 'inspect = "to", offset = 10, holds = 0'
check 0 "1 passed" steps "${pair[@]}" 'post = "a", op = "fetch-add", buffer = "from", remote = "to"' 'poll = "a", bytes = 8' \
  'inspect = "to", size = 1, holds = 1'
check 0 "1 passed" steps 'create_qp = "a", type = "ud"' 'create_srq = "s", host = 1' 'create_qp = "b", type = "UD", host = 1, srq = "s"' \
  'connect = "a"' 'connect = "b"' 'register = "m", host = 1' 'post = "s", op = "receive", buffer = "m", id = 5' 'post = "a", to = "b"' \
  'poll = "b", id = 5, bytes = 40' 'destroy = "s", errno = "EBUSY"'
check 0 "1 passed" steps "${pair[@]:0:2}" 'listen = "l", host = 1, qp = "b"' 'dial = "a", to = "l"' 'post = "a", op = "send"' \
  'wait = "2s"' 'post = "b", op = "receive"' 'poll = "a"' 'query = "b", state = "RTS"'
check 0 "1 passed" steps "${pair[@]:0:4}" 'register = "to", host = 1, access = ["local-write", "remote-read"]' \
  'post = "a", op = "write", buffer = "from", remote = "to"' 'poll = "a", status = "IBV_WC_REM_ACCESS_ERR"'

check 1 "line 8, poll a: status: expected SUCCESS, observed none" steps "${pair[@]}" 'poll = "a"'
check 1 "line 3, create_cq c: errno: expected EINVAL, observed none" steps 'create_cq = "c", errno = "EINVAL"'
check 1 "(17 of 20): errno: expected none, observed ENOMEM" steps "${pair[@]}" 'post = "a", op = "receive", times = 20'
check 1 "'a' has been destroyed" steps "${pair[@]}" 'destroy = "a"' 'post = "a"'
check 1 "it never fired" steps 'inject = "memlock:limit=1GiB"' 'create_cq = "c"'

check 2 "s.toml:3: poll: no earlier step makes 'a'" steps 'poll = "a"'
check 2 "exactly one of these keys" steps 'create_cq = "c", wait = "1s"'
check 2 "did you mean 'entries'?" steps 'create_cq = "c", entrys = 4'
check 2 "'to' is not on host 0" steps "${pair[@]}" 'post = "a", buffer = "to"'
check 2 "'from' comes from register" steps "${pair[@]}" 'query = "from", state = "RTS"'
check 2 "have 'remote'" steps "${pair[@]}" 'post = "a", op = "read"'
check 2 "must expect something" steps "${pair[@]}" 'await_event = "a"'
check 2 "from 0 to 1" steps 'create_cq = "c", host = 2'
check 2 "at most 16 GiB" steps 'register = "m", size = "1GiB", times = 17'
check 2 "at most 300000 steps" steps 'wait = "1us", times = 200000' 'wait = "1us", times = 200000'
check 2 "at most 1024 GiB" steps 'register = "m", size = "8GiB"' 'inspect = "m", holds = 0, times = 129'
check 2 "from 0 to 255" steps 'register = "m"' 'inspect = "m", holds = 300'
finish
