#!/bin/bash
# `verbsim doctor` on each profile, and under each fault that it should notice. With VERBSIM_DEVICE,
# it runs on Soft-RoCE instead, and changes the guest's network.
# shellcheck disable=SC2016 # Quoted variables are for the shells that it starts.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

# The notes that name lines, and what ibv_devinfo leaves out because it is 0, may differ.
imported() { "$verbsim" profile import "$1" 2>/dev/null | sed 's/ *#.*//' | grep -vE '^$| = (0|0x0|\{ value = (0|0x0),.*)$'; }
same_profile() { grep -q max_qp <(imported "$1") && diff <(imported "$1") <(imported "$2"); }

if [[ -n ${VERBSIM_DEVICE:-} ]]; then
  [[ $(<"/sys/class/infiniband/$VERBSIM_DEVICE/node_desc") == rxe ]] || exit 1
  link=$(<"/sys/class/infiniband/$VERBSIM_DEVICE/parent")
  cp "$verbsim" . && chmod 755 . verbsim
  as_nobody() { (ulimit -l "$1" && setpriv --reuid 65534 --regid 65534 --clear-groups ./verbsim doctor); }
  as_nobody 1048576 >doctor.txt
  check 0 "hca_id: $VERBSIM_DEVICE" cat doctor.txt
  also "memlock limit: 1 GiB"
  also "RoCE v2"
  also "hw_counters/rcvd_pkts"
  also "ib_uverbs"
  never "(port-down)"
  ibv_devinfo -v >devinfo.txt
  check 0 "" same_profile doctor.txt devinfo.txt
  check 1 "memlock limit: 64 KiB, as measured" as_nobody 64
  also "(memlock)"
  check 0 "" ip link set "$link" down
  check 1 "$VERBSIM_DEVICE port 1: a port is down" as_nobody 1048576
  check 0 "" ip link set "$link" up
  finish
  exit
fi

for profile in $("$verbsim" profile list | cut -d' ' -f1); do
  check 0 "" into doctor.txt run --profile "$profile" -- verbsim doctor
  check 0 "doctor finds nothing wrong" cat doctor.txt
  check 1 "no RDMA error was found" "$verbsim" explain doctor.txt
  check 0 "" into devinfo.txt run --profile "$profile" -- ibv_devinfo -v
  check 0 "" same_profile doctor.txt devinfo.txt
  check 0 "$(grep -m1 max_vl_num devinfo.txt | sed 's/.*\t//')" grep -m1 max_vl_num doctor.txt
done

# notices KIND TEXT OPTION...: after $traffic, doctor says so, and explain reads the same from it.
notices() {
  check 1 "" into doctor.txt run --time-scale "${scale:-100}" "${@:3}" -- bash -c "{ ${traffic:-:}; } >/dev/null 2>&1; verbsim doctor"
  check 0 "$2" grep "^doctor finds.*($1)" doctor.txt
  check 0 "$1 (" "$verbsim" explain doctor.txt
}
roce=(--profile connectx-6-roce)
with() { printf 'format = 1\nfabric.profile = "connectx-6-roce"\n%s\n' "$1" >setup.toml; }
notices port-down "mlx5_1 port 1: a port is down" --adapters 2 --fault port-down:adapter=1
check 1 "" grep "finds: mlx5_0" doctor.txt
notices no-device "no RDMA device" --adapters 0
notices no-device "no RDMA device" --fault device-removal
notices device-fatal "Input/output error" --fault device-fatal
notices no-device "Permission denied" --fault call-error:call=ibv_open_device,errno=EACCES
notices memlock "64 MiB or less" --fault memlock:limit=1MiB
check 0 "memlock limit: 1 MiB, as measured" cat doctor.txt
notices degraded-link "one lane" --fault slow-link:rate=25Gb,reported=true,optional=true

with 'port = { address = "none" }' && notices no-gid "only link-local" --scenario setup.toml
with 'port = { hidden_gids = 4 }' && notices no-gid "does not start at index 0" --scenario setup.toml

traffic="pair 'env VERBSIM_HOST=1 ib_send_bw -F -n 50' 'ib_send_bw -F -n 50 127.0.0.1'"
notices port-down "has gone down" --fault port-down:host=0,after=10,duration=10ms
notices degraded-link "damaged packets" --fault corrupt:host=1,every=2,count=3
notices retry-exceeded "ACKs have timed out" --fault retry-exceeded:host=0,after=5
notices congestion "have been lost" "${roce[@]}" --fault drop:host=0,every=100,count=3
traffic="pair 'env VERBSIM_HOST=1 ibv_rc_pingpong -n 20' 'ibv_rc_pingpong -n 20 127.0.0.1'" \
  scale=1 notices congestion "flow control" --fault pause:host=1,after=5,duration=300ms
finish
