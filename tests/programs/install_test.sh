#!/bin/bash
# Each way to take verbsim into another project, from outside the checkout.
# The arguments are the build folder, the source folder and the compiler.
# shellcheck source=tests/programs/check.sh
source "$(dirname "$0")/check.sh"
build=$1 source=$2
export CXX=$3
cd "$scratch" || exit

check 0 "bin/verbsim" cmake --install "$build" --prefix "$scratch/first"
mv first prefix
check 0 "1 passed" prefix/bin/verbsim run prefix/share/verbsim/scenarios/memlock.toml
check 0 "" ls prefix/share/doc/verbsim/{scenarios/memlock.toml,include/verbsim/verbs.hpp}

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

# The package, and through it find_package and the CTest functions.
check 0 ".deb" cpack --config "$build/CPackConfig.cmake" -B "$scratch/package"
check 0 "libibverbs-dev" dpkg-deb --field package/verbsim_*.deb Depends
check 0 "" dpkg-deb --extract package/verbsim_*.deb root
cp -r root/usr/share/doc/verbsim/examples/project .
check 0 "" cmake -S project -B project/build -DCMAKE_PREFIX_PATH="$scratch/root/usr" -DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON
check 0 "" cmake --build project/build --parallel 2
check 0 "0 tests failed out of 8" ctest --test-dir project/build --output-on-failure

read -ra flags < <(PKG_CONFIG_PATH=$scratch/prefix/share/pkgconfig pkg-config --cflags --libs verbsim)
check 0 "" "$CXX" -std=c++20 -g project/self_check.cpp -o self_check "${flags[@]}"
check 0 "fired" prefix/bin/verbsim exec --time-scale 1000 --fault retry-exceeded -- ./self_check
check 0 "" into sites.json prefix/bin/verbsim explore --json -- ./self_check
check 0 '["mailer.hpp","self_check.cpp"]' jq -c '[.runs[].site.file | sub(".*/"; "")] | unique' sites.json
check 0 '"Mailer::deliver"' jq -c '[.runs[].site.function] | unique' sites.json

# verbsim::compiled comes as a library, or with only the headers installed, as a target to build.
mkdir fast
cat >fast/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(fast CXX)
find_package(verbsim REQUIRED)
add_executable(hello ${source}/examples/hello.cpp)
target_link_libraries(hello verbsim::compiled)
if(TARGET verbsim::threads)
  add_executable(threaded_sweep ${source}/tests/bench/threaded_sweep.cpp)
  target_include_directories(threaded_sweep PRIVATE ${source}/tests)
  target_link_libraries(threaded_sweep verbsim::threads verbsim::compiled)
endif()
CMAKE
check 0 "" cmake -S "$source" -B headers -DVERBSIM_BUILD_CLI=OFF
check 0 "" cmake --install headers --prefix "$scratch/only-headers"
for folder in prefix only-headers; do
  check 0 "" cmake -S fast -B "fast/$folder" -Dsource="$source" -DCMAKE_PREFIX_PATH="$scratch/$folder"
  check 0 "Built target hello" cmake --build "fast/$folder" --parallel 2
  check 0 "" "fast/$folder/hello" sim
done
check 0 "" test ! -e fast/prefix/libverbsim_compiled.a
check 0 "" fast/prefix/threaded_sweep

# FetchContent, with none of the libraries that only the command and our tests need.
mkdir repository user
cp -r "$source"/{CMakeLists.txt,include,sim,tests} repository/
git=(git -C repository -c user.name=test -c user.email=test@localhost)
check 0 "" "${git[@]}" init --initial-branch main
check 0 "" "${git[@]}" add .
check 0 "" "${git[@]}" commit --no-gpg-sign -m "All"
cat >user/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(user CXX)
enable_testing()
include(FetchContent)
FetchContent_Declare(verbsim GIT_REPOSITORY ${from} GIT_TAG main)
FetchContent_MakeAvailable(verbsim)
add_executable(self_check ../project/self_check.cpp)
target_link_libraries(self_check verbsim::verbsim)
CMAKE
check 0 "" cmake -S user -B user/build -Dfrom="file://$scratch/repository" \
  -DCMAKE_DISABLE_FIND_PACKAGE_{Boost,CLI11,nlohmann_json,range-v3,tomlplusplus}=ON
check 0 "" cmake --build user/build
check 0 "Total Tests: 0" ctest --test-dir user/build --show-only
check 0 "carried" prefix/bin/verbsim exec -- user/build/self_check
finish
