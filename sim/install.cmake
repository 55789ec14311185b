# The headers, the scenarios, the manual, and the files by which other builds find them.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/verbsim)
write_basic_package_version_file(verbsim-config-version.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(TARGETS verbsim verbsim_cm verbsim_dc verbsim_srd EXPORT verbsim-targets)
install(EXPORT verbsim-targets NAMESPACE verbsim:: DESTINATION ${package_dir})
install(FILES sim/verbsim-config.cmake sim/verbsim-compiled.cmake sim/verbsim-tests.cmake
  ${PROJECT_BINARY_DIR}/verbsim-config-version.cmake DESTINATION ${package_dir})

# Relative, so that a prefix can be moved.
file(RELATIVE_PATH includes_from_pc ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(sim/verbsim.pc.in verbsim.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/verbsim.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

install(DIRECTORY include/verbsim TYPE INCLUDE)
install(DIRECTORY scenarios DESTINATION ${CMAKE_INSTALL_DATADIR}/verbsim)
install(FILES CONTRIBUTING.md LICENSE README.md TYPE DOC)
# The manual links to these two folders as they lie in the source.
function(_verbsim_link_from_manual parent name target)
  file(RELATIVE_PATH way ${CMAKE_INSTALL_FULL_DOCDIR}/${parent} ${target}/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links/${parent})
  file(CREATE_LINK ${way} ${PROJECT_BINARY_DIR}/links/${parent}/${name} SYMBOLIC)
endfunction()
_verbsim_link_from_manual(include verbsim ${CMAKE_INSTALL_FULL_INCLUDEDIR})
_verbsim_link_from_manual(. scenarios ${CMAKE_INSTALL_FULL_DATADIR}/verbsim)
install(DIRECTORY ${PROJECT_BINARY_DIR}/links/ TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The verbsim developers")
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A typed wrapper over verbs, a simulated adapter and a fault injector.")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libibverbs-dev, librdmacm-dev, libfmt-dev (>= 9), pkg-config")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libboost-test-dev")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
