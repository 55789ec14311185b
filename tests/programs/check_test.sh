#!/bin/bash
# `verbsim exec --check`, and a program's own memlock limit. The argument is verbsim.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

check 0 "" cc -g "$here/misuse.c" -o misuse -libverbs
check 0 "" run --check -- ./misuse
check 0 "" run -- ./misuse remap
check 1 "misuse, region-unmapped: in misuse, region" run --check -- ./misuse remap
check 1 "a PD (from ibv_alloc_pd call 1 at misuse+0x" run --check -- ./misuse close
also "when its device was closed"
check 1 "when its process ended" run --check -- ./misuse exit
site=$(grep -oP 'ibv_alloc_pd call 1 at misuse\+\K0x\w+' output)
check 0 "misuse.c:$(grep -n ibv_alloc_pd "$here/misuse.c" | cut -d: -f1)" addr2line -e misuse "$site"

check 0 "" cc "$here/habits/deep_reads.c" -o deep_reads -libverbs
check 0 "warning, read-depth-mismatch: in deep_reads, QP" run --check -- ./deep_reads
check 1 "misuse, read-depth-mismatch" run --strict -- ./deep_reads

# Root is exempt from the limit, as on a real device.
without_privilege=()
((EUID != 0)) || without_privilege=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
check 3 "ibv_reg_mr: Cannot allocate memory" run -- "${without_privilege[@]}" bash -c 'ulimit -l 1; ./misuse'

# Correct programs get no report.
clean() { check 0 "" carries 1 --strict -- pair "$1" "${2:-$1 127.0.0.1}"; }
for program in ibv_{rc,uc,ud}_pingpong "ibv_rc_pingpong -e" "ib_write_bw -F" "ib_read_lat -F"; do clean "$program -n 100"; done
clean "rping -s -a 127.0.0.1 -C 5" "rping -c -a 127.0.0.1 -C 5"
clean "fi_pingpong -p verbs -e rdm -I 20 -S 4096"
clean ucx_perftest "ucx_perftest 127.0.0.1 -t tag_lat -n 200 -w 10"
finish
