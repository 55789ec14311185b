#!/bin/bash
# `verbsim exec --hosts`, with Debian's launchers.
# shellcheck disable=SC2016  # What is quoted is for the shell inside the run.
# shellcheck source=tests/programs/live.sh
source "$(dirname "$0")/live.sh"
unset UCX_TLS
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

check 0 "$(uname -n)" run -- env VERBSIM_HOST=1 uname -n
check 2 "from 1 to 4096" run --hosts 0 -- true
check 1 "from 0 to 1" run --hosts 2 -- env VERBSIM_HOST=2 ibv_devices
holds "--hosts 3" '
  test "$(uname -n) $(VERBSIM_HOST=1 hostname) $(VERBSIM_HOST=2 cat /etc/hostname)" = "verbsim-host0 verbsim-host1 verbsim-host2"
  test "$(for host in 0 1 2 2; do VERBSIM_HOST=$host cat /proc/sys/kernel/random/boot_id; done | sort -u | wc -l)" = 3
  test "$(VERBSIM_HOST=1 hostname -i) $(hostname -f)" = "198.18.0.2 verbsim-host0"
  getent ahostsv4 verbsim-host2 | grep "198.18.0.3 .*verbsim-host2"; getent hosts 198.18.0.2 | grep verbsim-host1
  test "$(RANK=4 hostname) $(SLURM_PROCID=2 hostname) $(RANK=1 VERBSIM_HOST=0 hostname)" = "verbsim-host1 verbsim-host2 verbsim-host0"
  RANK=1 ibv_devinfo | grep -E "port_lid:\s+2$"; RANK=1 bash -c "grep -x 0x2 \$VERBSIM_SYSFS/class/infiniband/mlx5_0/ports/1/lid"
  pair "env RANK=1 ibv_rc_pingpong -e -n 5" "ibv_rc_pingpong -e -n 5 verbsim-host1"
  pair "env RANK=1 rping -s -C 3" "rping -c -C 3 -a verbsim-host1"'
check 0 "verbsim-host1" env SLURM_PROCID=3 "$verbsim" exec --hosts 2 --fabric "ranks-$$" -- hostname

# Hydra dies of SIGPIPE if rank 0 has gone before it passes on the end of the input.
echo '[ "${PMI_RANK:-}" != 0 ] || cat; hostname' >name.sh
for launcher in mpirun.openmpi mpiexec.mpich; do
  holds "--hosts 2" "test \"\$($launcher -n 3 sh name.sh </dev/null | sort | xargs)\" = 'verbsim-host0 verbsim-host0 verbsim-host1'"
done
check 0 "" mpicc.mpich -O2 "$here/all_to_all.c" -o mpich
check 0 "2 ranks, 0 wrong" carries 500 --hosts 2 -- mpiexec.mpich -n 2 ./mpich
check 125 "too little traffic" run --min-traffic 500 -- mpiexec.mpich -n 2 ./mpich

printf '%s\n' 'format = 1' '[command]' 'run = "mpiexec.mpich -n 2 ./mpich"' 'separate_hosts = true' 'min_traffic = 500' >job.toml
check 0 "1 passed" "$verbsim" run job.toml
finish
