#!/bin/bash
# A program may bring any rdma-core, even one that is newer than verbsim.
# shellcheck source=tests/programs/exec.sh
source "$(dirname "$0")/exec.sh"
cd "$scratch" || exit

check 0 "libc.so" readelf --dynamic "$(dirname "$verbsim")/libverbsim-preload.so"
for library in libibverbs librdmacm libstdc++ libgcc_s libfmt; do never $library; done

check 0 "" cc -shared -fPIC "$here/future/library.c" -o libibverbs.so.1 \
  -Wl,-soname,libibverbs.so.1,--version-script,"$here/future/library.map"
for binding in lazy now; do
  check 0 "" cc "$here/future/client.c" libibverbs.so.1 -o client -Wl,-rpath,"$scratch",-z,relro,-z,$binding
  check 0 "client called ibv_query_weather, which is newer than this verbsim" run -- ./client
  also "rain"
done
check 127 "must stop: it called ibv_frobnicate" run -- ./client all

# A plugin that is loaded after the device has been listed.
check 0 "" cc -shared -fPIC -Dmain=enter "$here/future/client.c" libibverbs.so.1 -o plugin.so -Wl,-rpath,"$scratch"
check 0 "called ibv_create_widget" run -- /usr/bin/python3 -c 'import ctypes, sys
ctypes.CDLL(None).ibv_get_device_list(None)
sys.exit(ctypes.CDLL("./plugin.so").enter(1, None))'
finish
