#!/bin/bash
# Two machines that share no /dev/shm, as network namespaces on a bridge. It needs root.
# shellcheck disable=SC2016  # What is quoted is for the shells that it starts.
if [[ -z ${VERBSIM_TEST_HAS_NAMESPACE:-} ]]; then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  exec "${as_root[@]}" env VERBSIM_TEST_HAS_NAMESPACE=1 unshare --net "$0" "$@"
fi
# shellcheck source=tests/udp/machines.sh
source "$(dirname "$0")/machines.sh"
one=one$$ two=two$$ first=198.51.100.1 second=198.51.100.2
machine $one $first
machine $two $second
ip link add switch up type bridge && ip link set $one master switch && ip link set $two master switch || exit 2
over_udp="$verbsim exec --udp eth0"
apart() { timeout -k 2 120 pair "on $one $over_udp -- $1" "on $two $over_udp -- ${2:-$1 $first}"; }

check 0 "active_mtu:		4096" on $one "$verbsim" exec --udp $first -- ibv_devinfo
check 0 "eth0" on $one "$verbsim" exec --udp $first -- cat /sys/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/3
check 0 "over UDP" apart "fi_pingpong -p verbs -e msg -S 65536 -I 50"
never dropped

# Each rank has a `verbsim exec` of its own, so two share each address.
check 0 "" mpicc.openmpi -O2 "$here/all_to_all.c" -o "$scratch/mpi"
printf '#!/bin/bash\nexec on %s bash -c "${*:2}"\n' $two >"$scratch/remote-shell"
chmod +x "$scratch/remote-shell"
mpi() {
  timeout -k 2 120 on $one mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -H $first:2,$second:2 -np 4 \
    --mca plm_rsh_agent "$scratch/remote-shell" --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
    -x UCX_TLS "$verbsim" exec --udp eth0 --min-traffic 1000 -- "$scratch/mpi"
}
check 0 "4 ranks, 0 wrong" mpi

# The kernel drops one datagram in fifty, each way.
for space in $one $two; do
  ip netns exec "$space" nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }
    add rule ip t c udp dport 4791 numgen inc mod 50 == 25 counter drop' || exit 2
done
check 0 "4 ranks, 0 wrong" mpi
for program in "ibv_rc_pingpong -c -g 3 -n 20 -s 30000" "ib_read_bw -F -n 50" "ib_atomic_bw -F -n 200"; do
  check 0 "over UDP" apart "$program"
  never "invalid data"
done
for space in $one $two; do
  check 0 "" grep -E 'packets [1-9][0-9]+' <(ip netns exec "$space" nft 'list table ip t')
  ip netns exec "$space" nft 'delete table ip t'
done

# Datagrams for a peer that answers no ARP stay in their socket's buffer. They hold up no other peer.
absent=198.51.100.3
ip -n $one address add $absent/32 dev lo
ip netns exec $one sysctl -qw net.ipv4.conf.eth0.arp_ignore=1
ip netns exec $two sysctl -qw net.ipv4.neigh.eth0.{unres_qlen_bytes=100000000,retrans_time_ms=100000}
cat >"$scratch/beside-a-flood" <<END
ib_write_bw -F -c UC -n 1000 -p 18700 $first &
until ss -Hua 'sport = 64791' | awk '\$3 > 100000 { full = 1 } END { exit !full }'; do sleep 0.1; done
sleep 1
ibv_rc_pingpong -g 3 $first
kill \$!
END
on $one "$verbsim" exec --udp $absent -- ib_write_bw -F -c UC -n 1000 -p 18700 >/dev/null 2>&1 &
flooded=$!
check 0 "1000 iters in" apart "ibv_rc_pingpong -g 3" "bash $scratch/beside-a-flood"
kill $flooded 2>/dev/null
wait $flooded

# The two ends' path MTUs follow their links.
for space in $one $two; do ip -n "$space" link set eth0 mtu 1500; done
check 0 "1024[B]" apart "ib_write_bw -F -n 50"
ip -n $one link set eth0 mtu 300
check 2 "MTU of 300 is too small" on $one "$verbsim" exec --udp eth0 -- true

# It needs no privilege.
cp "$verbsim" "$(dirname "$verbsim")/libverbsim-preload.so" "$scratch/" && chmod a+rx "$scratch"
check 0 "::ffff:$second" on $two setpriv --reuid 65534 --regid 65534 --clear-groups \
  "$scratch/$(basename "$verbsim")" exec --udp eth0 -- ibv_devinfo -v
finish
