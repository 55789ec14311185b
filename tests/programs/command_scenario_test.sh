#!/bin/bash
# Scenarios around a command.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"

around() {
  printf 'format = 1\n[command]\n%s\n' "$1" >"$scratch/c.toml"
  "$verbsim" run "$scratch/c.toml"
}

check 0 "diagnosis  retry-exceeded" "$verbsim" run --verbose "$here/../../examples/regressions"
check 0 "exit: 0" around 'run = ["test", "-e", "c.toml"]'
check 0 "exit: 0" around $'run = ["echo", "a;$b"]\n[expect]\noutput = "a;$b"'
check 1 "exit: expected 0, observed 3" around 'run = "echo last words; exit 3"'
also "output     last words"
check 1 "output: expected absent" around $'run = "true"\n[expect]\noutput = "absent"'
check 1 "no_output: expected mlx5_0" around $'run = "ibv_devices"\n[expect]\nno_output = "mlx5_0"'
check 1 "expected failure, observed crash (signal 11)" around $'run = "kill -SEGV $$"\n[expect]\nexit = "failure"'
check 1 "cannot run 'nonesuch'" around $'run = ["nonesuch"]\n[expect]\nexit = "failure"'
check 1 "it never fired" around $'run = "false"\n[[fault]]\nkind = "memlock"\n[expect]\nexit = 1'
check 1 "printed more than 64 MiB" around 'run = "yes"'
check 2 "only one of" around $'run = "true"\n[workload]\nsize = 1'
check 2 "unknown key 'delivered'" around $'run = "true"\n[expect]\ndelivered = 1'

# Neither a hang nor a server that was left behind outlives the run.
has_ended() { timeout 5 tail -s 0.05 -f --pid="$(<"$scratch/pid")" /dev/null; }
check 1 "observed timeout" around $'run = "sleep 100 & echo $! >pid; wait"\ntimeout = "1s"'
check 0 "" has_ended
check 0 "exit: 0" around 'run = "setsid sleep 100 & echo $! >pid; sleep 0.2"'
check 0 "" has_ended
finish
