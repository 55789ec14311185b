find_package(Boost 1.74 REQUIRED COMPONENTS unit_test_framework)
add_compile_options(-O0)

add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE verbsim::compiled)
add_test(NAME example.hello COMMAND hello sim)

add_executable(first_test first_test.cpp)
target_link_libraries(first_test PRIVATE verbsim::verbsim Boost::unit_test_framework)
add_test(NAME example.first_test COMMAND first_test)

add_executable(recovery_test recovery_test.cpp)
target_link_libraries(recovery_test PRIVATE verbsim::compiled Boost::unit_test_framework)
add_test(NAME example.recovery_test COMMAND recovery_test)

enable_language(C)
add_executable(greeting_test c_code/greeting.c c_code/greeting_test.cpp)
target_link_libraries(greeting_test PRIVATE verbsim::c_verbs verbsim::compiled Boost::unit_test_framework)
add_test(NAME example.greeting_test COMMAND greeting_test)

find_package(GTest REQUIRED)
add_executable(server_test server/server_test.cpp)
target_link_libraries(server_test PRIVATE verbsim::threads verbsim::compiled GTest::gmock_main)
add_test(NAME example.server_test COMMAND server_test)

# It loads the NCCL that it is given. tests/stacks/nccl_test.sh runs it.
add_executable(nccl_transfer nccl/transfer.cpp)
target_compile_features(nccl_transfer PRIVATE cxx_std_20)
# NCCL may bring a newer libstdc++ than the system's, and a process can load only one.
target_link_options(nccl_transfer PRIVATE -static-libstdc++ -static-libgcc)
