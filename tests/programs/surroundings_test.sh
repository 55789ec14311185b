#!/bin/bash
# What libraries look for around an adapter: its PCI device, NETLINK_RDMA, and an interface for its GID.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
PATH=$PATH:/usr/sbin
on_roce() { run --profile connectx-6-roce -- env VERBSIM_HOST=2 "$@"; }

check 0 'OpenFabrics "mlx5_1"' run --adapters 2 -- lstopo-no-graphics
also "(InfiniBand)"
check 0 "15b3:1017" run -- lstopo-no-graphics --verbose

check 0 "mlx5_1: node_type ca" run --adapters 2 -- rdma dev
check 0 "lid 4 sm_lid" run -- env VERBSIM_HOST=3 rdma link
check 0 "state ACTIVE physical_state LINK_UP netdev lo" on_roce rdma link

check 0 "ffff:c612:0003" on_roce sh -c 'cat /sys/class/infiniband/mlx5_0/ports/1/gids/[0-9]'
check 0 "lo" on_roce cat /sys/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/1
check 0 "inet 198.18.0.3/16" on_roce ip address show dev lo
also "inet 127.0.0.1/8"
check 0 "198.18.0.0/16 dev lo" on_roce ip route
check 0 "src 198.18.0.3" on_roce ip route get 198.18.0.1
check 0 "127.0.0.1" run -- ip address show dev lo
never "198.18"
finish
