# SPDX-License-Identifier: GPL-3.0-or-later
cmake_minimum_required(VERSION 3.18...3.31)
include(UsersFlexi.cmake)
project(drlcoupleFlexi LANGUAGES C Fortran)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(DRLCOUPLE_FORTRAN ON)
add_subdirectory(../c drlcouple EXCLUDE_FROM_ALL)
find_library(FLEXI_LIBRARY libflexi.so
  PATHS "${FLEXI_DIR}" PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH REQUIRED)

add_executable(drlcouple-flexi ranks.F90 options.f90 states.f90 stepping.f90 main.f90)
target_include_directories(drlcouple-flexi PRIVATE "${FLEXI_DIR}/include")
target_link_libraries(drlcouple-flexi PRIVATE drlcouple::fortran ${FLEXI_LIBRARY})
set_target_properties(drlcouple-flexi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(flexi_LIBS_USE_MPI)
  find_package(MPI REQUIRED COMPONENTS Fortran)
  target_compile_definitions(drlcouple-flexi PRIVATE USE_MPI)
  target_link_libraries(drlcouple-flexi PRIVATE MPI::MPI_Fortran)
endif()

install(TARGETS drlcouple-flexi RUNTIME DESTINATION bin)
