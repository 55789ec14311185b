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
