# SPDX-License-Identifier: GPL-3.0-or-later
#
# Reads how the FLEXI in $FLEXI_DIR was configured, into flexi_*, and refuses one that will not do.
# Comes before project(): Fortran modules suit only the compiler that wrote them.
set(FLEXI_DIR "$ENV{FLEXI_DIR}" CACHE PATH "The folder in which FLEXI was built")
if(NOT FLEXI_DIR)
  message(FATAL_ERROR "FLEXI_DIR is not set. It names the folder in which FLEXI was built.")
endif()
foreach(file CMakeCache.txt lib/libflexi.so include/mod_flexi.mod)
  string(REPLACE "lib/" "lib64/" other ${file})
  if(NOT EXISTS "${FLEXI_DIR}/${file}" AND NOT EXISTS "${FLEXI_DIR}/${other}")
    message(FATAL_ERROR "FLEXI_DIR must name a finished build of FLEXI, such as flexi/build, but "
                        "there is no ${file} in ${FLEXI_DIR}.")
  endif()
endforeach()

set(required
  FLEXI_EQNSYSNAME=navierstokes FLEXI_TESTCASE=hit FLEXI_EDDYVISCOSITY=ON FLEXI_SPLIT_DG=ON
  FLEXI_NODETYPE=GAUSS-LOBATTO FLEXI_FV=OFF FLEXI_2D=OFF)
set(lacking "")
foreach(setting ${required})
  string(REGEX MATCH "(.*)=(.*)" setting ${setting})
  set(name ${CMAKE_MATCH_1})
  set(wanted ${CMAKE_MATCH_2})
  load_cache("${FLEXI_DIR}" READ_WITH_PREFIX flexi_ ${name})
  set(found "${flexi_${name}}")
  if(wanted MATCHES "^(ON|OFF)$")  # CMake has many spellings of each
    if(found)
      set(found ON)
    else()
      set(found OFF)
    endif()
  endif()
  if(NOT found STREQUAL wanted)
    string(APPEND lacking "\n  ${setting} (it has '${flexi_${name}}')")
  endif()
endforeach()
if(lacking)
  message(FATAL_ERROR "The FLEXI in ${FLEXI_DIR} must be configured with:${lacking}")
endif()

load_cache("${FLEXI_DIR}" READ_WITH_PREFIX flexi_
  CMAKE_Fortran_COMPILER LIBS_USE_MPI MPI_Fortran_COMPILER)
if(flexi_CMAKE_Fortran_COMPILER)
  set(CMAKE_Fortran_COMPILER "${flexi_CMAKE_Fortran_COMPILER}")
endif()
if(flexi_MPI_Fortran_COMPILER)
  set(MPI_Fortran_COMPILER "${flexi_MPI_Fortran_COMPILER}" CACHE FILEPATH "FLEXI's own MPI")
endif()
