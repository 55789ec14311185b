#!/bin/bash
# Builds a release's examples unchanged against this build, and runs its scenarios and the files that
# were stored with it. The arguments are the build folder and the release's commit.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/../programs/check.sh"
build=$(realpath "$1") release=$2 here=$(dirname "$(realpath "$0")")
verbsim=$scratch/prefix/bin/verbsim

check 0 "" git -C "$here/../.." archive --output "$scratch/release.tar" "$release" examples scenarios include
cd "$scratch" || exit
check 0 "" tar -xf release.tar
check 0 "bin/verbsim" cmake --install "$build" --prefix "$scratch/prefix"

while read -r header; do
  check 0 "" test -f "prefix/$header"
done < <(find include -name '*.hpp' | grep -vE '/(detail|device)/')
rm -r include

cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(released CXX)
find_package(verbsim REQUIRED)
enable_testing()
add_subdirectory(examples)
add_subdirectory(examples/project)
CMAKE
check 0 "" cmake -S . -B build -DCMAKE_PREFIX_PATH="$scratch/prefix"
check 0 "" cmake --build build --parallel "$(nproc)"
check 0 " 0 tests failed" ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error

# These relied on a wrong result. They must still open, and fail only in their expectation.
while read -r scenario _; do
  check 1 "0 passed, 1 failed" "$verbsim" run "$scenario"
  rm "$scenario"
done <"$here/$release/corrected.txt"
count=$(find scenarios examples/regressions -name '*.toml' ! -name '*.profile.toml' | wc -l)
check 0 "$count passed, 0 failed" "$verbsim" run scenarios examples/regressions

# The release's `verbsim profile show` wrote these. No line of one may be lost or changed.
for profile in "$here/$release"/*.profile.toml; do
  check 0 "" into shown.toml "$verbsim" profile show "$profile"
  check 1 "" grep -vxFf shown.toml "$profile"
  check 0 "hca_id:" "$verbsim" exec --profile "$profile" -- ibv_devinfo
done
finish
