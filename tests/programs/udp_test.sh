#!/bin/bash
# `verbsim exec --udp`, between addresses of the loopback interface. tests/udp has those that need root.
# shellcheck disable=SC2016  # What is quoted is for the shells that it starts.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit
a=127.47.0.1 b=127.47.0.2 c=127.47.0.3
at() { echo "$verbsim exec --udp $1 ${2:-} --"; }
# apart COMMAND [SERVER'S OPTIONS] [CLIENT'S OPTIONS] [MEANWHILE]
apart() { timeout -k 2 120 pair "$(at $a "${2:-}") $1" "$(at $b "${3:-}") $1 $a" "${4:-}"; }
pings() { timeout -k 2 120 pair "$(at $a "${2:-}") rping -s -a $a $1" "$(at $b "${3:-}") rping -c -a $a $1" "${4:-}"; }
fails() { ! "$@"; }

check 0 "::ffff:$a, RoCE v2" run --udp $a -- ibv_devinfo -v
check 0 "::ffff:127.0.0.1, RoCE v2" run --udp lo -- ibv_devinfo -v
check 0 "" run -- bash -c '! ss -Hlun | grep :4791'
check 0 "" run --udp $a -- bash -c '[[ $(ss -Hlun "sport = 4791" | awk "{ print \$4 }") == "$0:4791" ]]' $a
check 2 "no such IPv4 address or interface; it has 127.0.0.1 on lo" run --udp 203.0.113.250 -- true
check 2 "no such IPv4 address" run --udp 0.0.0.0 -- true
check 2 "only IPv4" run --udp ::1 -- true
for profile in connectx-5 efa x722; do check 2 "not a RoCE adapter" run --udp $a --profile $profile -- true; done
check 2 "one host with one port" run --udp $a --hosts 2 -- true
check 2 "host 1" run --udp $a --fault drop:host=1 -- true
check 2 "such as 10.1.0.0/24" run --udp $a --udp-allow $b,node2 -- true
check 2 "requires --udp" run --udp-allow $b -- true
check 2 "allows other peers" run --udp $a -- "$verbsim" exec --udp $a --udp-allow $b -- true
check 2 "has another address" run --udp $a --fabric udp-test-$$ -- "$verbsim" exec --udp $b --fabric udp-test-$$ -- true
check 2 "Address already in use" run --udp $a -- "$verbsim" exec --udp $a --fabric another -- true
check 2 "cannot send from $a port 64791" python3 -c 'import socket, subprocess, sys
taken = socket.socket(type=socket.SOCK_DGRAM)
taken.bind((sys.argv[1], 64791))
sys.exit(subprocess.call(sys.argv[2:]))' $a "$verbsim" exec --udp $a -- true

for program in "ibv_rc_pingpong -c -g 3 -s 10001" "ibv_uc_pingpong -c -g 3" "ibv_ud_pingpong -c -g 3 -s 1001" \
  "ibv_xsrq_pingpong -g 3" "ib_atomic_bw -F -n 500" "ib_write_lat -F -n 500" "ib_send_bw -F -n 200 -R"; do
  check 0 "over UDP" apart "$program"
  never dropped
  never "invalid data"
done
check 0 "Final:" apart "env UCX_TLS=rc_x,ud_x,self ucx_perftest -t tag_bw -s 65536 -n 200 -w 10"
check 0 "test complete" timeout 60 pair "$(at $a) udaddy -b $a" "$(at $b) udaddy -s $a"
check 0 "does not work over UDP" run --udp $a -- env -u UCX_TLS ucx_info -d
also "Transport: rc_mlx5"
never "Transport: dc_mlx5"
check 0 "only the GID of RoCE v2 over IPv4" fails apart "ibv_rc_pingpong -g 1"
check 0 "only the GID of RoCE v2 over IPv4" fails apart "ibv_rc_pingpong -g 2"

# Far more is in flight than a socket holds, and a read's response has no window.
for program in "ib_write_bw -q 16 -n 50" "ib_read_bw -s 8388608 -n 5" "ib_send_bw -c UC -n 200" \
  "ib_write_bw -c UC -m 1024 -s 8388608 -n 10"; do
  check 0 "BW average" apart "$program -F"
  never "was expected"
  never "dropped"
done

check 0 "over UDP" pings "-C 20 -S 60000 -V" "--time-scale 100 --fault drop:every=23" "--time-scale 100 --fault reorder:every=17"
check 255 "REJECTED, error 8" timeout 60 "$verbsim" exec --udp $a -- "$verbsim" exec --udp $b -- rping -c -a $a
# The survivor hears of a killed process, as from its kernel.
check 0 "DISCONNECT EVENT" fails pings "" "" "--fault kill:after=20"

# So does one that has yet to accept.
check 0 "its peer has rejected it or left" fails timeout 20 pair "$(at $a) rping -s -a $a" true "
  peer=\$(pgrep -P \$server rping); kill -STOP \$peer; $(at $b) timeout -s KILL 0.5 rping -c -a $a; kill -CONT \$peer"

# A stopped peer causes no timeout, though the retry budget is half a second. A dead one does.
check 0 "stopped in mid-run" apart "ibv_rc_pingpong -g 3 -e -s 64 -n 30000" "" "" \
  'sleep 0.3; peer=$(pgrep -P $server ibv_); kill -STOP $peer && sleep 3 && kill -0 $client && echo stopped in mid-run; kill -CONT $peer'
check 0 "RETRY_EXC_ERR" fails apart "ib_write_bw -F -D 20" "" "" 'sleep 1.5; kill -KILL $server'

check 0 "RETRY_EXC_ERR" fails apart "ib_write_bw -F -n 500" "" "--fault retry-exceeded:after=100"
check 0 "RNR_RETRY_EXC_ERR" fails apart "ib_send_bw -F -n 500" "" "--time-scale 100 --fault rnr-retry-exceeded"
check 0 "its ICRC is wrong" apart "ib_write_bw -F -n 50" "" "--fault corrupt:after=100"
check 0 "fired" apart "ib_write_bw -F -n 20" "--fault slow-link:host=0,rate=100Mb"
check_output 0 "" awk '$1 == 65536 { found = 1; if ($4 > 13) exit 1 } END { exit !found }'
check 0 "RETRY_EXC_ERR" fails apart "ib_write_bw -F -D 20" "--fabric udp-test-$$" "" \
  "sleep 1.5; $verbsim ctl --fabric udp-test-$$ inject port-down"

check 0 "over UDP" pings "-C 2" "--pcap server.pcap --html server.html"
check 0 "$b	$a	0x0010" tshark -r server.pcap -T fields -e ip.src -e ip.dst -e infiniband.mad.attributeid
also "$a	$b	0x0013"
check 0 "$b" cat server.html

# Two commands share an address, and the second goes on when the first, which has the socket, ends.
check 0 "over UDP" timeout 60 pair "$(at $a) sleep 1.5" "true" \
  "pair '$(at $a) ib_write_bw -F -D 3' '$(at $b) ib_write_bw -F -D 3 $a' >shared.log 2>&1; echo \$? >shared.status"
check 0 "BW average" cat shared.log
check 0 "" grep -qx 0 shared.status
check 0 "0 datagrams went out" run --udp $a -- pair "ibv_rc_pingpong -g 3" "ibv_rc_pingpong -g 3 $a"

check 0 "" into keys.log apart "ib_write_lat -F -n 5"
check 0 "" into more_keys.log apart "ib_write_lat -F -n 5"
check 0 "<4>" printf '<%s>' "$(grep -oh 'RKey 0x[0-9a-f]*' keys.log more_keys.log | cut -c 1-11 | sort -u | wc -l)"

check 0 "from or for a peer that is not allowed" fails apart "ib_write_bw -F -n 50" "--udp-allow $c"
check 0 "BW average" apart "ib_write_bw -F -n 50" "--udp-allow $c,127.47.0.2/31"
check 0 '{"malformed":2,"not_allowed":0,"no_process":1,' run --udp $a -- bash -c '
  printf x >/dev/udp/$0/4791
  dd if=/dev/zero bs=5000 count=1 status=none >/dev/udp/$0/4791
  printf "\x04\x40\xff\xff\0\x12\x34\x56\0\0\0\0crc!" >/dev/udp/$0/4791
  sleep 0.5
  verbsim ctl status --json | jq -c .udp.dropped' $a
also "dropped 2 datagrams: malformed"
finish
