# SPDX-License-Identifier: MIT
#
# On its own this installs drlcouple::drlcouple and drlcouple::fortran. An adapter can instead
# add_subdirectory() it and link drlcouple::static, which is position-independent.
cmake_minimum_required(VERSION 3.18...3.31)
project(drlcouple VERSION 0.1.0 LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" standalone)
option(DRLCOUPLE_FORTRAN "Build the Fortran module, if there is a compiler" ${standalone})
if(standalone AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(conda HINTS ENV CONDA_PREFIX PATH_SUFFIXES include lib)
find_path(ZMQ_INCLUDE_DIR zmq.h ${conda})
find_library(ZMQ_LIBRARY zmq ${conda})
find_path(MSGPACK_INCLUDE_DIR msgpack.h ${conda})
# msgpack-c 6 renamed its library.
find_library(MSGPACK_LIBRARY NAMES msgpack-c msgpackc NAMES_PER_DIR ${conda})
foreach(needed ZMQ_INCLUDE_DIR ZMQ_LIBRARY MSGPACK_INCLUDE_DIR MSGPACK_LIBRARY)
  if(NOT ${needed})
    message(FATAL_ERROR "${needed} was not found. Install libzmq3-dev and libmsgpack-dev (Debian) "
                        "or zeromq and msgpack-c (conda-forge), or add their prefix to "
                        "CMAKE_PREFIX_PATH.")
  endif()
endforeach()

add_library(drlcouple_objects OBJECT
  src/buffer.c src/channel.c src/controls.c src/decode.c src/encode.c src/episode.c src/failure.c
  src/link.c src/shape.c)
set_target_properties(drlcouple_objects PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(drlcouple_objects PRIVATE include)
target_include_directories(drlcouple_objects
  SYSTEM PRIVATE ${ZMQ_INCLUDE_DIR} ${MSGPACK_INCLUDE_DIR})

if(standalone)
  add_library(drlcouple SHARED $<TARGET_OBJECTS:drlcouple_objects>)
else()
  add_library(drlcouple STATIC $<TARGET_OBJECTS:drlcouple_objects>)
  add_library(drlcouple::static ALIAS drlcouple)
endif()
add_library(drlcouple::drlcouple ALIAS drlcouple)
target_include_directories(drlcouple INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(drlcouple PRIVATE ${ZMQ_LIBRARY} ${MSGPACK_LIBRARY} -pthread)
set_target_properties(drlcouple PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH_USE_LINK_PATH ON)

if(DRLCOUPLE_FORTRAN)
  include(CheckLanguage)
  check_language(Fortran)
  if(CMAKE_Fortran_COMPILER)
    enable_language(Fortran)
    set(modules ${PROJECT_BINARY_DIR}/modules)
    add_library(drlcouple_fortran STATIC
      fortran/drlcouple_c.f90 fortran/drlcouple_episodes.f90 fortran/drlcouple.F90)
    add_library(drlcouple::fortran ALIAS drlcouple_fortran)
    set_target_properties(drlcouple_fortran PROPERTIES
      EXPORT_NAME fortran Fortran_MODULE_DIRECTORY ${modules})
    target_include_directories(drlcouple_fortran INTERFACE $<BUILD_INTERFACE:${modules}>)
    target_link_libraries(drlcouple_fortran PUBLIC drlcouple)
  else()
    message(STATUS "No Fortran compiler was found, so the Fortran module is left out")
  endif()
endif()

if(standalone)
  include(cmake/install.cmake)
endif()
