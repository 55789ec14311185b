# shellcheck shell=bash
# Sourced by the tests of a live cluster. Its functions are for their scripts too.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "${BASH_SOURCE[0]}")/exec.sh"
cd "$scratch" || exit
export PATH=$PATH:/usr/sbin port=/sys/class/infiniband/mlx5_0/ports/1

# holds 'OPTIONS' 'COMMANDS': under one exec, each of the commands must succeed.
holds() {
  # shellcheck disable=SC2016,SC2086  # The options are several words, and the inner shell expands the rest.
  check 0 "" run $1 -- bash -eEc 'trap "echo failed: \$BASH_COMMAND" ERR
    trap "kill -9 \$(jobs -p) 2>/dev/null || :" EXIT
    '"$2"
}

# eventually COMMAND...: it must succeed within 30 s.
eventually() {
  local deadline=$((SECONDS + 30))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return
    sleep 0.02
  done
}

fails() { ! "$@"; }

# shows FILTER: that must be true of the fabric's status.
shows() { verbsim ctl status --json | jq -e "$1" >/dev/null; }

# has_processes N: that many have opened the device.
has_processes() { shows "[.hosts[].processes[]] | length == $1"; }

# watch_events HOST FILE: starts a process that writes its events there.
watch_events() {
  : >"$2"
  VERBSIM_HOST=$1 stdbuf -oL ibv_asyncwatch >>"$2" &
  eventually grep -q "async event FD" "$2"
}

# start_pings OPTION...: rping's server on host 0, and its client on host 1, which checks every byte.
# shellcheck disable=SC2034  # The scripts use them.
start_pings() {
  stdbuf -oL -eL rping -s -a 127.0.0.1 "$@" >server.log 2>&1 &
  server=$!
  eventually shows "any(.hosts[].processes[]; .pid == $server)"
  VERBSIM_HOST=1 stdbuf -oL -eL rping -c -V -a 127.0.0.1 "$@" >client.log 2>&1 &
  client=$!
  eventually has_traffic 1 20
}

# has_traffic HOST N: it has received more packets than that.
has_traffic() { shows ".hosts[] | select(.host == $1) | .ports[0].packets_received > $2"; }

export -f eventually fails shows has_processes watch_events start_pings has_traffic
