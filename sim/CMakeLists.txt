find_package(CLI11 2.1 REQUIRED)

add_executable(verbsim_cli cli/main.cpp cli/run_command.cpp)
set_target_properties(verbsim_cli PROPERTIES
  OUTPUT_NAME verbsim
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(verbsim_cli PRIVATE VERBSIM_VERSION="${PROJECT_VERSION}")
target_link_libraries(verbsim_cli PRIVATE verbsim_scenario_files CLI11::CLI11)

install(TARGETS verbsim_cli)
