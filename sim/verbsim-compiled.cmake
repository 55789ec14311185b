# Defines a static library of the simulator, the injector and the checker. With it, verbsim's
# headers only declare those parts, and a test compiles several times as fast.
function(_verbsim_add_compiled name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/verbsim_compiled.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <verbsim/testbed/detail/compiled.hpp>\n")
  add_library(${name} STATIC ${ARGN} ${source})
  add_library(verbsim::compiled ALIAS ${name})
  target_link_libraries(${name} PUBLIC verbsim::verbsim)
  target_compile_definitions(${name} PUBLIC VERBSIM_SEPARATE_COMPILATION)
  set_target_properties(${name} PROPERTIES EXPORT_NAME compiled POSITION_INDEPENDENT_CODE ON)
  # Position-independent code would otherwise inline little.
  target_compile_options(${name} PRIVATE -fno-semantic-interposition)
endfunction()
