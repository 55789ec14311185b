#!/bin/bash
# Pulls one host's cable for two seconds under a running job. Start it with verbsim exec.
set -eu
port=$VERBSIM_SYSFS/class/infiniband/mlx5_0/ports/1

VERBSIM_HOST=1 ib_write_bw -F -D 6 >/dev/null &
sleep 1
ib_write_bw -F -D 6 127.0.0.1 &
until (($(<"$port/counters/port_xmit_packets") > 1000)); do sleep 0.1; done

verbsim ctl inject port-down:host=1,duration=2s
verbsim ctl status
wait $!
echo "the job survived $(<"$port/hw_counters/local_ack_timeout_err") timeouts"
wait
