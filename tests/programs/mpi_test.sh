#!/bin/bash
# Open MPI and MPICH run over the adapter. VERBSIM_TEST_ROUNDS repeats the run beside a CPU hog.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
export MPIR_CVAR_NOLOCAL=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
open_mpi=(mpirun.openmpi --oversubscribe -H localhost:8 --mca oob_tcp_if_include lo
  --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any)
mpich=(mpiexec.mpich -launcher fork -hosts 127.0.0.1 -iface lo)
for mpi in openmpi mpich; do check 0 "" "mpicc.$mpi" -O2 "$here/all_to_all.c" -o "$scratch/$mpi"; done

for profile in connectx-5 connectx-6-roce; do
  check 0 "2 ranks, 0 wrong" carries 500 --profile $profile -- "${open_mpi[@]}" -np 2 "$scratch/openmpi"
  check 0 "2 ranks, 0 wrong" carries 500 --profile $profile -- "${mpich[@]}" -n 2 "$scratch/mpich"
done

fails() { ! "$@"; }
check 0 "transport retry counter exceeded" fails run --time-scale 100 \
  --fault retry-exceeded:process=1,after=5 -- "${open_mpi[@]}" -np 2 "$scratch/openmpi"
also "fired 1 time"
also "openmpi rank 1, QP"

timeout 900 sh -c 'while :; do :; done' &
hog=$!
for ((round = 0; round < ${VERBSIM_TEST_ROUNDS:-3}; ++round)); do
  check 0 "8 ranks, 0 wrong" carries 14000 -- "${open_mpi[@]}" -np 8 "$scratch/openmpi"
done
kill "$hog"
finish
