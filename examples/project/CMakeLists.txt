# A project that tests its RDMA code with an installed verbsim. It needs no Boost.
cmake_minimum_required(VERSION 3.25)
project(mailer CXX)

find_package(verbsim REQUIRED)
find_package(GTest REQUIRED)
enable_testing()

# In one process, in virtual time.
add_executable(mailer_test mailer_test.cpp)
target_link_libraries(mailer_test PRIVATE verbsim::verbsim GTest::gtest_main)
add_test(NAME mailer COMMAND mailer_test)

# A program that knows only real devices.
add_executable(self_check self_check.cpp)
target_link_libraries(self_check PRIVATE verbsim::verbsim)
verbsim_add_exec_test(NAME self_check OPTIONS --check COMMAND self_check)
verbsim_add_exec_test(NAME self_check.recovers
  OPTIONS --time-scale 1000 --fault retry-exceeded:after=3
  COMMAND self_check)

verbsim_add_scenarios(scenarios)

foreach(shard RANGE 1 4)
  add_test(NAME explore.${shard} COMMAND verbsim::cli explore --shard ${shard}/4 -- $<TARGET_FILE:self_check>)
endforeach()
