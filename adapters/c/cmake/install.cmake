# The libraries, their headers and modules, pkg-config files and a CMake package.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# A pkg-config file finds the rest from its own place, so that the prefix can be moved.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_includes ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pc_file name)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install(TARGETS drlcouple EXPORT drlcouple INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install_pc_file(drlcouple)

if(TARGET drlcouple_fortran)
  # In a folder of their own: pkg-config drops -I/usr/include, where Fortran does not look.
  set(module_dir ${CMAKE_INSTALL_INCLUDEDIR}/drlcouple)
  install(TARGETS drlcouple_fortran EXPORT drlcouple INCLUDES DESTINATION ${module_dir})
  install(DIRECTORY ${modules}/ DESTINATION ${module_dir})
  install_pc_file(drlcouple-fortran)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/drlcouple)
install(EXPORT drlcouple NAMESPACE drlcouple:: FILE drlcoupleConfig.cmake
  DESTINATION ${package_dir})
write_basic_package_version_file(drlcoupleConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/drlcoupleConfigVersion.cmake DESTINATION ${package_dir})
