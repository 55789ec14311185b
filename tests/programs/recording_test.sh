#!/bin/bash
# --pcap as tshark reads it, and --html as Chromium shows it.
# The arguments are verbsim, verbsim_tests, the folder of scenarios and the example hello.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

# fields FILE FILTER FIELD...: their distinct values, on one line.
fields() {
  local file=$1 filter=$2 field arguments=()
  for field in "${@:3}"; do arguments+=(-e "$field"); done
  # shellcheck disable=SC2086
  tshark ${guesses:-} -r "$file" -Y "$filter" -T fields -E separator=, "${arguments[@]}" 2>/dev/null | sort -Vu | xargs echo =
}
is() { [[ $("${@:2}") == "$1" ]] || { "${@:2}"; false; }; }

check 0 "" "$verbsim" run --pcap retry.pcap --html retry.html "$3/retry-exceeded.toml"
check 0 "" is "=" fields retry.pcap '_ws.malformed || !infiniband.bth' frame.number
# The retries take seconds of virtual time.
check 0 "" is "= 198.18.0.1" fields retry.pcap 'frame.time_epoch > 10 && frame.len > 4096' ip.src

# These send every opcode. Wireshark would take some of their payloads for other protocols.
check 0 "" env VERBSIM_DEVICE=mlx5_0 VERBSIM_PROFILE=native "$verbsim" exec --time-scale 100 --pcap all.pcap -- \
  "$2" --run_test=conformance
guesses="--disable-protocol rpcordma --disable-protocol infiniband.eoib --disable-heuristic eth_over_ib"
check 0 "" is "=" fields all.pcap '_ws.malformed || !infiniband.bth' frame.number
check 0 "" is "= $(echo {0..20} 22 23 {32..43} 100 101)" fields all.pcap 'infiniband.bth.opcode < 128' infiniband.bth.opcode
check 0 "" is "= 1 2 3" fields all.pcap infiniband.aeth.syndrome.error_code infiniband.aeth.syndrome.error_code
check 0 "= 0x0010 0x0012 0x0013 0x0014 0x0015 0x0016 0x0017 0x0018" fields all.pcap infiniband.mad infiniband.mad.attributeid
check 0 "" is "= 0x14,0x14,0x0f,0x40" fields all.pcap infiniband.cm.req infiniband.cm.req.{remoteresptout,localresptout,maxcmretr,prim_hoplim}
check 0 "" is "=" fields all.pcap 'infiniband.mad.attributeid == 0x15 && infiniband.cm.req.remoteqpneecn == 0' frame.number

check 0 "" run --time-scale 100 --pcap lossy.pcap --fault drop:after=5 -- pair "ibv_rc_pingpong -n 5" "ibv_rc_pingpong -n 5 127.0.0.1"
check 0 "" is "= 0" fields lossy.pcap infiniband.aeth.syndrome.error_code infiniband.aeth.syndrome.error_code
check 0 "" run --pcap write.pcap -- pair "ib_write_bw -F -n 5 -s 5000" "ib_write_bw -F -n 5 -s 5000 127.0.0.1"
check 0 "" is "= 5000" fields write.pcap 'infiniband.bth.opcode == 6' infiniband.reth.dmalen
check 0 "= 1 2 3 4 5" fields write.pcap infiniband.aeth infiniband.aeth.msn
check 0 "" run --pcap add.pcap -- pair "ib_atomic_lat -F -n 5" "ib_atomic_lat -F -n 5 127.0.0.1"
check 0 "" is "= 1" fields add.pcap infiniband.atomiceth infiniband.atomiceth.swapdt
check 0 "" run --pcap ud.pcap -- pair "ibv_ud_pingpong -n 5" "ibv_ud_pingpong -n 5 127.0.0.1"
check 0 "11111111" fields ud.pcap infiniband.deth infiniband.deth.q_key

# The page's document once it is loaded.
browse() {
  local sandbox=()
  ((EUID != 0)) || sandbox=(--no-sandbox)
  timeout 60 chromium --headless "${sandbox[@]}" --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' \
    --user-data-dir="$(mktemp -dp "$scratch")" --dump-dom "file://$scratch/$1" 2>/dev/null
}
check 0 "<b>retry-exceeded</b>" browse retry.html
for text in "host 1</b>" "injects retry-exceeded<i>" "<i>dropped: a retry-exceeded rule" "<i>no ACK came</i>" \
  "completes RETRY_EXC_ERR<i>" "enters ERR<i>after RETRY_EXC_ERR" "all healthy"; do
  cp output shown
  check 0 "$text" cat shown
done

# One process has a lane for each QP.
check 0 "" run --html alone.html -- "$4" mlx5_0
check 0 'class="arrow ' cat alone.html
check 0 "2" grep -c '>QP 0x[0-9a-f]*</b>' <(sed 's|</b>|&\n|g' alone.html)

cat >long.toml <<'END'
format = 1
title = "</title><script>document.title = 'ran'</script><img src=x> & so on"
[workload]
messages = 1000000
size = 8
[[fault]]
kind = "length-error"
host = 1
after = 900000
[expect.without_recovery]
diagnosis = "length-error"
END
check 0 "" "$verbsim" run --html long.html long.toml
check 0 "" test "$(stat -c %s long.html)" -lt 200000
check 0 "completes LOC_LEN_ERR" browse long.html
cp output shown
check 0 "&lt;script&gt;" cat shown
check 1 "" grep -E "<script|<img" shown

check 1 "" run --time-scale 100 --html killed.html --fault kill:process=1,after=9 -- pair "ib_send_lat -F" "ib_send_lat -F 127.0.0.1"
check 0 "the process is killed" grep "injects kill" killed.html
check 2 "cannot write" run --pcap /absent/x.pcap -- touch started
check 1 "" test -e started
check 2 "names a scenario" "$verbsim" run --html long.toml long.toml
check 2 "No space left" run --pcap /dev/full -- touch started
check 1 "" test -e started
echo true >script
check 2 "would overwrite an input" run --html script -- sh script
cp /bin/true server
check 2 "would overwrite a program" run --pcap ./server 127.0.0.1
printf 'format = 1\n[command]\nrun = ["sh", "script"]\n' >command.toml
check 2 "would overwrite an input" "$verbsim" run --junit script command.toml
check 0 "true" cat script
check 0 "" ./server
check 0 "" run --pcap held.pcap -- sh -c '! ls -l /proc/self/fd/ | grep held.pcap'
finish
