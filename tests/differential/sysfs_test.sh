#!/bin/bash
# Compares the rxe profile's sysfs with that of Soft-RoCE, which VERBSIM_DEVICE names. The argument is verbsim.
set -euo pipefail
describe() {
  cd "/sys/class/infiniband/$1"
  shopt -s nullglob
  for file in * ports/1/* ports/1/{gids,gid_attrs/*,pkeys}/{0,1,2,1023,1024} ports/1/{,hw_}counters/*; do
    # The kernel's own bookkeeping and CM counters, and the PCI function that libraries look for.
    [[ $file != @(power|subsystem|uevent|ports/1/cm_*|device) && -e $file ]] || continue
    if [[ -d $file ]]; then
      value=folder
    elif ! { read -r value <"$file"; } 2>/dev/null; then
      value=unreadable
    elif [[ $file == @(*_guid|parent|node_desc|*/gids/[01]|*/ndevs/*|*counters/*) ]]; then
      value="its own"
    fi
    echo "$file: $value"
  done
}
diff <(bash -O extglob -c "$(declare -f describe); describe $VERBSIM_DEVICE") \
  <("$1" exec --profile rxe -- bash -O extglob -c "$(declare -f describe); describe rxe0" 2>/dev/null)
echo "sysfs is the same"
