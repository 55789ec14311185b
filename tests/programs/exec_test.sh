#!/bin/bash
# `verbsim exec` itself: its input, its exit status, its summary, and what it leaves behind.
# shellcheck disable=SC2016  # The inner shells expand what is quoted.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

eventually() {
  for _ in {1..200}; do
    "$@" && return
    sleep 0.05
  done
  return 1
}

check 2 "A command is required" run --
check 2 "cannot run 'no-such-program': No such file" run -- no-such-program
check 2 "retry-exceeded" run --fault retry-exceded -- true
check 2 "after" run --fault retry-exceeded:after=soon -- true
check 2 "queue-full" run --fault descriptor-exhaustion -- true
check 2 "connectx-5" run --profile conectx-5 -- true
check 2 "no_such_0" run --device no_such_0 -- true
check 2 "the name is empty" run --device '' -- true
check 2 "--time-scale 0" run --time-scale 0 -- true
check 2 "--fabric ../up" run --fabric ../up -- true
check 2 "VERBSIM_HOST" env VERBSIM_HOST=two "$verbsim" exec -- true

check 7 "never opened mlx5_0" run -- sh -c 'exit 7'
check 139 "" run -- sh -c 'ulimit -c 0; kill -SEGV $$'
check 0 "sent nothing" run -- ibv_devinfo
check 0 "never fired" run --fault retry-exceeded:optional=true -- ibv_devinfo
check 0 '[--help][a b][$HOME][--]' run -- printf '[%s]' --help 'a b' '$HOME' --
check 0 "" into said run -- echo only this
check 0 "" test "$(<said)" == "only this"
check 1 "INIT to RTR: a RoCE port needs is_global" run --profile connectx-6-roce -- \
  pair "ibv_rc_pingpong -p 18601" "ibv_rc_pingpong -p 18601 127.0.0.1"
printf 'format = 1\n[fabric]\nprofile = "connectx-3"\n[[fault]]\nkind = "memlock"\n' >faults.toml
check 1 "simulated connectx-3" run --scenario faults.toml -- ibv_rc_pingpong -r 5079
also "Couldn't create CQ"
printf 'format = 1\n[workload]\nreceiver_exits_after = 3\n' >workload.toml
check 0 "workload.toml: its workload or steps are left out" run --scenario workload.toml -- true
printf '[[fault]]\nkind = "memlock"\n' >>workload.toml
check 125 "never fired" run --scenario workload.toml -- ibv_devinfo
never "left out"

check 0 "4: ACTIVE" run -- cat /sys/class/infiniband/mlx5_0/ports/1/state
check 0 "RoCE v2" run --profile connectx-6-roce -- cat /sys/class/infiniband/mlx5_0/ports/1/gid_attrs/types/1
check 0 "uverbs0" run -- ls /dev/infiniband
check 0 "0x4" run -- env VERBSIM_HOST=3 cat /sys/class/infiniband/mlx5_0/ports/1/lid
check 0 "LID 0x0004" carries 200 -- \
  pair "ibv_rc_pingpong -p 18601" "env VERBSIM_HOST=3 ibv_rc_pingpong -p 18601 127.0.0.1"

check 1 "Failed status 12" run --time-scale 100 -- \
  pair "ib_write_bw -p 18601 -F -D 60" "ib_write_bw -p 18601 -F -D 60 127.0.0.1" 'sleep 3; kill -9 $server'

check 0 "fired" carries 200 --time-scale 1000 --fault delay:duration=100ms -- \
  pair "ibv_rc_pingpong -p 18601 -n 100" "ibv_rc_pingpong -p 18601 -n 100 127.0.0.1"
check 125 "never fired" env SLURM_PROCID=0 "$verbsim" exec --fault memlock:process=1 -- ibv_devinfo
# Without --fabric, a server and its client do not meet.
check 1 "no live process on this --fabric" pair "$verbsim exec --time-scale 100 -- ibv_rc_pingpong -p 18601" \
  "$verbsim exec --time-scale 100 -- ibv_rc_pingpong -p 18601 127.0.0.1"

check 0 "" cc "$here/no_devices.c" -o no_devices -libverbs
check 0 "fired" run --fault call-error:call=ibv_get_device_list -- ./no_devices

check 0 "" cc "$here/daemon.c" -o daemon -libverbs -pthread
check 0 "opened" run -- ./daemon
check 0 "" cc "$here/two_listeners.c" -o two_listeners -lrdmacm
check 0 "CONNECT_REQUEST" run -- ./two_listeners

for signal in TERM HUP USR1; do
  rm -f ready
  "$verbsim" exec -- sh -c "trap 'exit 9' $signal; : >ready; while :; do sleep 0.05; done" 2>/dev/null &
  eventually test -e ready && kill -s $signal $!
  check 9 "" wait $!
done

name=test-$$
"$verbsim" exec --fabric $name -- sh -c 'echo "$VERBSIM_RUN" >folder; exec rping -s -P -a 127.0.0.1' &
server=$!
client=(rping -c -a 127.0.0.1 -C 3 -V)
check 0 "" eventually carries 10 --fabric $name -- "${client[@]}"
check 255 "RDMA_CM_EVENT_REJECTED, error 8" run --fabric other-$name -- "${client[@]}"
check 255 "RDMA_CM_EVENT_REJECTED, error 8" run -- "${client[@]}"
folders=("$(dirname "$(<folder)")" "/dev/shm/verbsim-$EUID-fabric-$name")
for folder in "${folders[@]}"; do check 0 700 stat -c %a "$folder"; done
kill -9 $server
for folder in "${folders[@]}"; do check 0 "" eventually test ! -e "$folder"; done
check 0 "" into folder run -- sh -c 'test -d "$VERBSIM_RUN" && echo "$VERBSIM_RUN"'
check 0 "/dev/shm/verbsim-" cat folder
check 0 "" test ! -e "$(<folder)"

# The tests' own helper must not hide a crash of either end.
crash="sh -c 'ulimit -c 0; kill -SEGV \$\$'"
check 139 "" pair true "$crash"
check 139 "" pair "$crash" false
check 1 "" pair "sleep 60" false
finish
