#!/bin/bash
# An installed and then moved prefix serves another CMake project.
# The arguments are the build folder, the source folder and the compiler.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/check.sh"
build=$1 source=$2 compiler=$3
cd "$scratch" || exit

check 0 "bin/verbsim" cmake --install "$build" --prefix "$scratch/first"
mv first prefix
check 0 "1 passed" prefix/bin/verbsim run prefix/share/verbsim/scenarios/memlock.toml

ordinary=()
((EUID != 0)) || ordinary=(setpriv --reuid=65534 --regid=65534 --clear-groups)
chmod 755 "$scratch"
cp -r prefix "with space"
cp "$source/tests/programs/pair" .
for folder in prefix "with space"; do
  check 0 "for 2 processes" timeout 60 "${ordinary[@]}" "$folder/bin/verbsim" exec -- \
    ./pair "rping -s -a 127.0.0.1 -C 3 -V" "rping -c -a 127.0.0.1 -C 3 -V"
done
if ((EUID == 0)); then
  # shellcheck disable=SC2016  # The inner shell expands it.
  check 2 "Permission denied" prefix/bin/verbsim exec -- sh -c '"$@" ls "$VERBSIM_RUN"' sh "${ordinary[@]}"
fi

mkdir user
cp "$source/examples/hello.cpp" user/
cat >user/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(user CXX)
find_package(verbsim REQUIRED)
add_executable(hello hello.cpp)
target_link_libraries(hello verbsim::verbsim)
CMAKE
check 0 "" cmake -S user -B user/build -DCMAKE_PREFIX_PATH="$scratch/prefix" -DCMAKE_CXX_COMPILER="$compiler"
check 0 "" cmake --build user/build
check 0 "hello" user/build/hello sim
finish
