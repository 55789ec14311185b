#!/bin/bash
# Verbs, sysfs, netlink and the management agent show one state, and counters that the engine counts.
# shellcheck disable=SC2016  # What is quoted is for the shell inside the run.
# shellcheck source=tests/programs/live.sh
source "$(dirname "$0")/live.sh"
pingpong() {
  pair "ibv_rc_pingpong -e -n 50 $*" "env VERBSIM_HOST=1 ibv_rc_pingpong -e -n 50 $* 127.0.0.1" >/dev/null
  sleep 0.2
}
# As a Go program reads it, with no help from the preloaded library.
raw() { env -u LD_PRELOAD VERBSIM_RUN= cat "$VERBSIM_SYSFS/class/infiniband/mlx5_0/ports/1/$1"; }
export -f pingpong raw

holds "" '
  for round in 1 2 3; do
    verbsim ctl inject port-down:host=0
    test "$(raw state)" = "1: DOWN"; test "$(raw phys_state)" = "2: Polling"; test "$(raw counters/link_downed)" = $round
    ibv_devinfo | grep PORT_DOWN; ibstat | grep "State: Down"; rdma link | grep "state DOWN physical_state POLLING"
    perfquery | grep -x "LinkDownedCounter:\.*$round"; grep DOWN $port/state
    VERBSIM_HOST=1 bash -c "raw state" | grep ACTIVE; fails env VERBSIM_HOST=1 perfquery 1 1
    verbsim ctl clear
    test "$(raw state)" = "4: ACTIVE"; ibstat | grep "State: Active"; rdma link | grep "state ACTIVE"
  done
  verbsim ctl inject device-fatal:host=0; test "$(raw state)" = "1: DOWN"; rdma link | grep "state DOWN"; verbsim ctl clear
  verbsim ctl inject port-down:host=0,duration=100ms; eventually bash -c "raw state | grep ACTIVE"
  VERBSIM_HOST=200 bash -c "grep -x 0xc9 \$VERBSIM_SYSFS/class/infiniband/mlx5_0/ports/1/lid"
  env -i bash -c "test -d \$VERBSIM_SYSFS/class/infiniband/mlx5_0"'

# The attributes of an empty GID can be opened but not read, and a GID that nothing holds comes back.
holds "--profile connectx-6-roce" '
  unreadable() { exec 3<$port/gid_attrs/types/$1; cat <&3 2>&1 | grep "Invalid argument"; }
  unreadable 9; verbsim ctl inject gid-change:host=0,gid_index=3,duration=1h; unreadable 3
  verbsim ctl clear; grep -x "RoCE v2" $port/gid_attrs/types/3; unreadable 4'

# Each way go 50 messages of four packets of 1 KiB, and their ACKs.
holds "" '
  exec 7<$port/counters/port_rcv_packets
  pingpong
  packets=$(raw counters/port_xmit_packets); ((packets > 200 && packets <= 400))
  test "$(raw counters/port_xmit_data)" = $(((50 * 4096 + 24 * packets) / 4))
  test "$(VERBSIM_HOST=1 cat $port/counters/port_rcv_packets)" = $packets
  test "$(cat <&7)" = "$(raw counters/port_rcv_packets)"
  perfquery | grep -x "PortXmitPkts:\.*$packets"; perfquery -x | grep -x "PortUnicastXmitPkts:\.*$packets"
  perfquery 2 1 | grep -x "PortRcvPkts:\.*$packets"
  fails grep -vx 0 $port/hw_counters/{*_err,*_error,out_of_*} $port/counters/{link_downed,*errors,*discards}
  pingpong; (($(raw counters/port_xmit_packets) > packets + 200))'

# counts 'OPTIONS' HOST COUNTER...: after a ping-pong, each is above 0 there.
counts() {
  holds "--time-scale 100 $1" "pingpong ${gid:-}
    for counter in ${*:3}; do VERBSIM_HOST=$2 bash -c 'grep -vx 0 /sys/class/infiniband/*/ports/1/'\$counter; done"
}
counts "--fault drop:host=0,opcode=send,after=9" 0 hw_counters/packet_seq_err
counts "--fault drop:host=0,opcode=send,after=9" 1 hw_counters/out_of_sequence
counts "--fault drop:host=0,opcode=send,after=11" 0 hw_counters/local_ack_timeout_err
counts "--fault duplicate:host=0,opcode=send" 1 hw_counters/duplicate_request
counts "--fault corrupt:host=0,opcode=send" 1 counters/port_rcv_errors
counts "--fault port-down:host=0,after=5,duration=1s" 0 counters/{link_downed,port_xmit_discards}
counts "--profile connectx-3 --fault drop:host=0,opcode=send,after=9" 0 hw_counters/sq_num_oos
gid="-g 1" counts "--profile rxe --fault drop:host=0,opcode=send,after=9" 0 hw_counters/{rcvd_seq_err,sent_pkts,rdma_sends}
holds "--time-scale 100 --fault rnr-retry-exceeded:host=1" '
  pingpong || :; sleep 0.2; grep -vx 0 $port/hw_counters/out_of_buffer
  VERBSIM_HOST=1 rdma statistic | grep -E "rnr_nak_retry_err [1-9].* req_cqe_error [1-9]"'
holds "--profile qle7340" 'cd /sys/class/infiniband/qib0/ports/1; test -d counters; test ! -e hw_counters'

holds "--adapters 2" '
  ibv_rc_pingpong -d mlx5_1 & eventually shows ".hosts[0].processes[0].qps.INIT == 1"
  rdma res | grep "mlx5_1: pd 1 cq 1 qp 1 mr 1 ctx 1"; rdma res | grep "mlx5_0: pd 0 cq 0 qp 0"
  rdma res show qp | grep -E "mlx5_1/1 lqpn [0-9]+ .*type RC state INIT .*pid $! comm ibv_rc_pingpong"
  test -z "$(VERBSIM_HOST=1 rdma res show qp)"
  kill -9 $!; eventually has_processes 0; test -z "$(rdma res show qp)"; rdma res | grep "mlx5_1: pd 0"'

# A GID that a QP holds moves, and has its type and interface at its new index.
holds "--profile connectx-6-roce" '
  gid=$(raw gids/3); start_pings -a 198.18.0.1; verbsim ctl inject gid-change:host=0
  test "$(raw gids/4)" = $gid; test "$(raw gid_attrs/types/4)" = "RoCE v2"; raw gid_attrs/ndevs/4
  fails raw gid_attrs/types/3; test "$(raw gids/3)" = "$(raw gids/9)"; ibv_devinfo -v | grep "GID\[ *4\].*198.18.0.1"
  # The server answers by ibv_create_ah_from_wc, which must look past the hole.
  udaddy -b 198.18.0.1 & VERBSIM_HOST=1 udaddy -s 198.18.0.1; wait $!'

cat >ports.toml <<'TOML'
format = 1
fabric = { hosts = 3, profile = "connectx-6-roce", adapters = 2 }
port = [
  { address = "10.1.0.0/24" },
  { adapter = 1, address = "10.1.1.0/24", rail = 1 },
  { host = 2, address = "none", hidden_gids = 4 },
]
TOML
holds "--scenario ports.toml" '
  raw gids/3 | grep ffff:0a01:0001; ip -4 address | grep 10.1.1.1/24; ip route get 10.1.1.2 | grep "src 10.1.1.1"
  VERBSIM_HOST=2 bash -c "test \$(raw gids/0) = \$(raw gids/7) && raw gids/4 | grep fe80"
  pair "rping -s -C 3 -a 10.1.1.1" "env VERBSIM_HOST=1 rping -c -C 3 -V -a 10.1.1.1"
  shows ".hosts[1].ports | .[0].packets_sent == 0 and .[1].packets_sent > 0"
  pair "ibv_rc_pingpong -g 3 -n 5 -e" "env VERBSIM_HOST=1 ibv_rc_pingpong -g 3 -n 5 -e 10.1.0.1"
  fails pair "ibv_rc_pingpong -g 3" "env VERBSIM_HOST=1 ibv_rc_pingpong -g 3 -d mlx5_1 10.1.0.1"'
also "ETIMEDOUT"
finish
