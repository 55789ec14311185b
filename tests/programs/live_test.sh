#!/bin/bash
# One state for all of a fabric's processes.
# shellcheck disable=SC2016  # What is quoted is for the shell inside the run.
# shellcheck source=tests/programs/live.sh
source "$(dirname "$0")/live.sh"
talks() {
  pair "env VERBSIM_HOST=$1 ibv_rc_pingpong -e -n 50" "env VERBSIM_HOST=$2 ibv_rc_pingpong -e -n 50 127.0.0.1"
}
export -f talks

# A bystander gets the events of an outage that another process starts, once, and other hosts get none.
holds "--fault port-down:host=0,after=5,duration=300ms" '
  watch_events 0 bystander; watch_events 2 stranger
  talks 0 1; talks 0 1
  eventually grep PORT_ACTIVE bystander
  test "$(grep -c PORT_ERR bystander)" = 1; fails grep PORT_ stranger; grep -x 1 $port/counters/link_downed'
also "fired 1 time"
never "met no traffic"

# Both ends have the rule, and retries last 3.76 s.
holds "--fault partition:host=1,after=5,duration=2s" 'talks 0 1'
also "fired 1 time"

# A process that starts later sees what is left of an outage, which has begun with no process there.
holds "--fault port-down:host=0,from=1ms,duration=4s" '
  ibv_devinfo | grep PORT_DOWN; watch_events 0 late
  eventually grep PORT_ACTIVE late; fails grep PORT_ERR late'
check 125 "never fired" run --fault port-down:host=0,from=1ms -- sleep 0.1

# A port's address leads to its host on InfiniBand too, and never off this machine.
check 0 "" run -- pair "env VERBSIM_HOST=1 ibv_rc_pingpong -e -n 5" "ibv_rc_pingpong -e -n 5 198.18.0.2"

# Only the path between those two hosts.
holds "--time-scale 100 --fault partition:host=0,peer=1" 'talks 0 2; talks 2 1; fails talks 0 1; fails talks 1 0'
also "transport retry counter exceeded"

# News of a death crosses a link only while it is up.
holds "" 'start_pings; kill -9 $client; eventually grep DISCONNECT server.log'
holds "" '
  start_pings; verbsim ctl inject port-down:host=1; kill -9 $client; eventually has_processes 1
  sleep 0.5; verbsim ctl clear; sleep 0.5; fails grep DISCONNECT server.log'

# A host that loses power ends its processes, and tells nobody.
holds "" '
  VERBSIM_HOST=1 sleep 60 & unconcerned=$!
  start_pings; id=$(verbsim ctl inject host-down:host=1); has_processes 1
  wait $client || test $? = 137; kill -0 $unconcerned; shows ".hosts[1].state == \"down\""
  sleep 0.5; fails grep DISCONNECT server.log
  fails env VERBSIM_HOST=1 ibv_devinfo; verbsim ctl clear $id; VERBSIM_HOST=1 ibv_devinfo | grep PORT_ACTIVE'
check 0 "fired 1 time" run --fault host-down:host=1,from=1s -- bash -c 'VERBSIM_HOST=1 ibv_asyncwatch; test $? = 137'
holds "--fault host-down:host=1,after=200" '
  watch_events 1 bystander; start_pings || :; eventually has_processes 1; sleep 0.5; fails grep DISCONNECT server.log'

# Behind a dead link, a peer that is stopped causes a timeout all the same.
holds "" '
  pair "ib_write_bw -F -D 100" "env VERBSIM_HOST=1 ib_write_bw -F -D 100 127.0.0.1" "
    eventually has_traffic 0 1000; kill -STOP \$server; verbsim ctl inject partition:host=0
    eventually grep \"status 12\" out; kill -9 \$server" >out 2>&1 || grep "status 12" out'

holds "" '
  watch_events 0 events; start_pings; verbsim ctl inject device-removal:host=0
  eventually grep DEVICE_FATAL events; eventually grep "device removal" server.log
  fails ibv_devinfo; test ! -e /sys/class/infiniband/mlx5_0; test -z "$(rdma link)"
  verbsim ctl clear; ibv_devinfo | grep PORT_ACTIVE; grep ACTIVE $port/state'
holds "--profile connectx-6-roce" '
  start_pings -a 198.18.0.1; verbsim ctl inject gid-change:host=0; eventually grep ADDR_CHANGE server.log
  fails grep ADDR_CHANGE client.log'
check 255 "No IB devices found" run --adapters 0 -- ibv_devinfo
holds "--adapters 0" 'test -z "$(ls /sys/class/infiniband)"; test -z "$(rdma link)"; shows ".hosts[0].ports == []"'

# Limits count across a host's processes, and a dead process holds nothing.
printf 'format = 1\nbase = "connectx-5"\nmax_qp = 1\n' >one-qp.profile.toml
for options in "--fault resource-limit:limit=1" "--profile one-qp.profile.toml"; do
  holds "$options" '
    ibv_rc_pingpong & eventually shows ".hosts[0].processes[0].qps.INIT == 1"
    ibv_rc_pingpong -p 18516 2>&1 | grep "create QP"
    kill -9 $!; eventually has_processes 0; talks 0 1'
done

# The state outlives the command that made the fabric and started the outage.
fabric=owner-$$
"$verbsim" exec --fabric "$fabric" -- bash -c 'verbsim ctl inject port-down:host=0; touch injected; exec sleep 100' >/dev/null &
export owner=$!
check 0 "" eventually test -e injected
holds "--fabric $fabric --time-scale 100" '
  watch_events 0 events; kill -9 $owner; eventually fails kill -0 $owner; sleep 0.7
  ibv_devinfo | grep PORT_DOWN; fails talks 0 1
  env -u LD_PRELOAD VERBSIM_RUN= verbsim ctl --fabric '"$fabric"' clear
  eventually grep PORT_ACTIVE events; grep ACTIVE $port/state; talks 0 1'
check 2 "none of your commands" "$verbsim" ctl --fabric "$fabric" status

# 200 changes under traffic.
holds "--time-scale 100" '
  rules=(drop:probability=0.01 duplicate:every=3 port-down:host=1,duration=300ms reorder:every=5 corrupt:probability=0.01
         delay:every=9,duration=50us partition:host=0,peer=1,duration=300ms)
  start_pings -S 60000
  for ((i = 0; i < 100; ++i)); do
    id=$(verbsim ctl inject ${rules[i % 7]})
    eventually has_traffic 1 $(($(<$port/counters/port_xmit_packets) + 300))
    verbsim ctl clear $id
  done
  shows "[.rules[] | select(.fired > 0 and .state == \"cleared\")] | length >= 90"
  shows "[.rules[].packets_lost] | add > 0"
  kill -0 $client; kill -0 $server; cat client.log server.log; test ! -s client.log'
never "mismatch"

check 0 "the job survived" run -- "$here/../../examples/flap_under_a_job.sh"
also "mlx5_0 port 1: DOWN"
never "survived 0"
finish
