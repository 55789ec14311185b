#!/bin/bash
# Current MPIs, clean and under faults. The arguments are verbsim, and Open MPI's and MPICH's prefixes.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/../programs/exec.sh"
export MPIR_CVAR_NOLOCAL=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
unset FI_OFI_RXM_CM_PROGRESS_INTERVAL

# With a RUNPATH, as their mpicc links.
build() { check 0 "" cc -O2 "$here/all_to_all.c" -I"$1/include" -L"$1/lib" -Wl,-rpath,"$1/lib" -lmpi -o "$2"; }
build "$2" "$scratch/open-mpi"
build "$3" "$scratch/mpich"
mpich=("$3/bin/mpiexec" -launcher fork -hosts 127.0.0.1 -iface lo -n 2 "$scratch/mpich")

exercise() {
  local profile options
  for profile in connectx-5 connectx-6-roce; do
    options=(--profile "$profile" --time-scale 100)
    check 0 "2 ranks, 0 wrong" carries 500 "${options[@]}" -- "$@"
    never "UCX  "
    check 0 "2 ranks, 0 wrong" carries 500 "${options[@]}" --fault drop:probability=0.005 -- "$@"
    check 0 "2 ranks, 0 wrong" carries 500 "${options[@]}" --fault retry-exceeded:process=1,after=8,duration=100ms -- "$@"
    UCX_LOG_LEVEL=diag FI_LOG_LEVEL=warn check 0 "" reports "transport retry counter exceeded" \
      "${options[@]}" --fault retry-exceeded:process=1,after=8 -- "$@"
  done
}

exercise "$2/bin/mpirun" --oversubscribe -H localhost:2 -np 2 \
  --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any "$scratch/open-mpi"
exercise env MPIR_CVAR_CH4_NETMOD=ucx "${mpich[@]}"
exercise env MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=verbs "${mpich[@]}"
# With no setting but --hosts, each library chooses the adapter by itself.
unset MPIR_CVAR_NOLOCAL UCX_TLS
for profile in connectx-5 connectx-6-roce; do
  check 0 "2 ranks, 0 wrong" carries 500 --profile "$profile" --hosts 2 -- "$2/bin/mpirun" -np 2 "$scratch/open-mpi"
  check 0 "2 ranks, 0 wrong" carries 500 --profile "$profile" --hosts 2 -- "$3/bin/mpiexec" -n 2 "$scratch/mpich"
done
for transport in rc_x dc_x; do
  UCX_TLS=$transport,self check 0 "2 ranks, 0 wrong" carries 500 --hosts 2 -- "$2/bin/mpirun" -np 2 "$scratch/open-mpi"
done
MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=efa FI_EFA_ENABLE_SHM_TRANSFER=0 check 0 "2 ranks, 0 wrong" \
  carries 500 --profile efa --hosts 2 -- "$3/bin/mpiexec" -n 2 "$scratch/mpich"
finish
