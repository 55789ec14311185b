#!/bin/bash
# `verbsim ctl`, its C and C++ API, and the guards against a false pass.
# shellcheck disable=SC2016  # What is quoted is for the shell inside the run.
# shellcheck source=tests/programs/live.sh
source "$(dirname "$0")/live.sh"
pingpong=(pair "ibv_rc_pingpong -e -n 50" "env VERBSIM_HOST=1 ibv_rc_pingpong -e -n 50 127.0.0.1")

check 2 "needs --fabric" "$verbsim" ctl status
check 2 "none of your commands" "$verbsim" ctl --fabric "nobody-$$" status
check 2 "without '/'" "$verbsim" ctl --fabric ../x status
check 2 "there is no rule 7" run -- verbsim ctl clear 7
check 2 "no host has port 2" run -- verbsim ctl inject port-down:port=2
check 2 "there is no host 2" run --hosts 2 -- verbsim ctl inject partition:host=0,peer=2

# A bad rule gets --fault's error, and changes nothing.
for rule in port-dwon port-down:duration=2 partition:peer=1 descriptor-exhaustion drop:host=5000 $'drop:\e[31m'; do
  message=$(run --fault "$rule" -- true 2>&1)
  check 2 "${message##*: }" run -- bash -c 'verbsim ctl inject "$0"; status=$?; shows ".rules == []" && exit $status' "$rule"
  never $'\e'
done

holds "--fault memlock:limit=1GiB,optional=true" '
  start_pings
  id=$(verbsim ctl inject duplicate:host=1,every=2)
  eventually shows ".rules[] | select(.id == $id) | .fired > 10 and .state == \"armed\" and .source == \"ctl\""
  shows ".hosts[1].processes == [{pid: $client, name: \"rping\", rank: null, qps: {RTS: 1}}]"
  shows ".hosts[1].ports[0] | .state == \"ACTIVE\" and .address == \"198.18.0.2\" and .bytes_sent > 0"
  verbsim ctl inject partition:host=0,peer=1,direction=inbound,duration=1h
  verbsim ctl inject port-down:host=0,from=1h
  shows ".links_down | length == 1 and .[0].peer == 1 and .[0].direction == \"inbound\""
  shows ".rules[3].state == \"waiting\" and .hosts[0].ports[0].state == \"ACTIVE\""
  verbsim ctl status
  verbsim ctl clear
  shows "[.rules[].state] == [\"armed\", \"cleared\", \"cleared\", \"cleared\"] and .links_down == []"
  verbsim ctl clear 1; shows ".rules[0].state == \"cleared\""'
also "1 QP in RTS"
also "holds the links of host 0 down, towards host 1, inbound"
also "warning: the injected fault port-down:host=0,from="

holds "--adapters 2 --fault partition:host=3,optional=true" '
  verbsim ctl inject port-down:adapter=1; verbsim ctl inject drop:until=1ms; sleep 0.01
  shows ".links_down[0] | .host == null and .ports == [{device: \"mlx5_1\", port: 1}]"
  shows "[.rules[].state] == [\"armed\", \"in force\", \"over\"]"'

# Later processes arm an injected rule too, even one for a call before any device is opened.
holds "" '
  verbsim ctl inject call-error:call=ibv_get_device_list,errno=EPERM,process=ibv_devices
  ibv_devinfo; fails ibv_devices; verbsim ctl clear; ibv_devices'

# A stopped process holds nobody up, and takes the change when it runs again.
holds "" '
  watch_events 0 events; kill -STOP $!; timeout 8 verbsim ctl inject port-down:host=0
  kill -CONT $!; eventually grep PORT_ERR events'

if ((EUID == 0)); then
  mkdir -m 755 open
  chmod 755 .
  cp "$verbsim" open/
  check 2 "only the user who started" run -- setpriv --reuid 65534 open/verbsim ctl inject port-down
  check 2 "none of your commands" run --fabric "mine-$$" -- setpriv --reuid 65534 open/verbsim ctl --fabric "mine-$$" status
fi

check 0 "" cc -std=c99 -Wall -Wextra -Wpedantic -Werror -I"$here/../../include" "$here/ctl_from_c.c" -o from_c -libverbs
check 0 "PORT_DOWN, then PORT_ACTIVE" run -- ./from_c
check 1 "not running under verbsim exec" ./from_c
check 0 "" c++ -std=c++20 -I"$here/../../include" "$here/../../examples/live_rules_test.cpp" -o threaded -lgtest -lgtest_main -libverbs -lfmt
check 0 "PASSED  ] 3 tests" run --time-scale 100 -- ./threaded

printf '%s\n' 'format = 1' '[command]' 'run = "verbsim ctl inject port-down:host=0 && ibstat"' '[expect]' 'output = "State: Down"' >ctl.toml
check 0 "1 passed" "$verbsim" run ctl.toml
also "warning    the outage port-down:host=0 met no traffic"

check 0 "the outage port-down:host=0 met no traffic" run --fault port-down:host=0 -- ibv_devinfo
check 0 "the outage partition:host=3 met no traffic" run -- bash -c 'verbsim ctl inject partition:host=3; "$@"' - "${pingpong[@]}"
check 0 "carried" run --min-traffic 100 -- "${pingpong[@]}"
check 0 "carried" run --min-traffic 400KiB -- "${pingpong[@]}"
check 125 "carried 400 KiB, and at least 401 KiB" run --min-traffic 401KiB -- "${pingpong[@]}"
check 125 "too little traffic" run --min-traffic "100000 Packets" -- "${pingpong[@]}"
check 125 "carried 0 bytes" run --min-traffic 1KiB --time-scale 100 --fault partition:host=1 -- bash -c '"$@"; true' - "${pingpong[@]}"
check 125 "too little traffic" run --min-traffic 1 -- true
check 3 "too little traffic" run --min-traffic 1 -- bash -c 'exit 3'
check 2 "a number of packets" run --min-traffic lots -- true
printf '%s\n' 'format = 1' '[command]' 'run = "ibv_devinfo"' 'min_traffic = "1 KiB"' >idle.toml
check 1 "too little traffic" "$verbsim" run idle.toml
finish
