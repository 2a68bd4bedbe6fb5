# SPDX-License-Identifier: GPL-3.0-or-later
# Defines the target OpenFOAM::OpenFOAM for the installation that is active in the environment.

set(foam_dir "$ENV{WM_PROJECT_DIR}")
set(foam_lib "$ENV{FOAM_LIBBIN}")
if(NOT foam_dir OR NOT foam_lib)
  message(FATAL_ERROR
    "No OpenFOAM is active: source its etc/bashrc, or activate its conda environment.")
endif()

# A standard installation has src; conda-forge keeps it under include.
file(GLOB foam_src "${foam_dir}/src/OpenFOAM" "${foam_dir}/include/OpenFOAM-*/src/OpenFOAM")
set(foam_rules "${foam_dir}/wmake/rules/General/general")
if(NOT foam_src OR NOT EXISTS "${foam_rules}")
  message(FATAL_ERROR
    "The OpenFOAM in ${foam_dir} has no headers: install its development package.")
endif()
list(GET foam_src 0 foam_src)
get_filename_component(foam_src "${foam_src}" DIRECTORY)

file(READ "${foam_rules}" foam_rules)
if(NOT foam_rules MATCHES "OPENFOAM=([0-9]+)")
  message(FATAL_ERROR "The adapter needs OpenFOAM 2412 from openfoam.com; ${foam_dir} is another.")
endif()
set(foam_api ${CMAKE_MATCH_1})
if(NOT foam_api EQUAL 2412)
  message(WARNING "The adapter is tested with OpenFOAM 2412; this is ${foam_api}.")
endif()

add_library(OpenFOAM::OpenFOAM INTERFACE IMPORTED)
target_compile_definitions(OpenFOAM::OpenFOAM INTERFACE
  OPENFOAM=${foam_api} WM_$ENV{WM_PRECISION_OPTION} WM_LABEL_SIZE=$ENV{WM_LABEL_SIZE} NoRepository)
foreach(part finiteVolume meshTools OpenFOAM OSspecific/POSIX)
  target_include_directories(OpenFOAM::OpenFOAM INTERFACE "${foam_src}/${part}/lnInclude")
endforeach()
foreach(part finiteVolume meshTools OpenFOAM)
  target_link_libraries(OpenFOAM::OpenFOAM INTERFACE
    "${foam_lib}/lib${part}${CMAKE_SHARED_LIBRARY_SUFFIX}")
endforeach()

# conda-forge's solvers look for their MPI layer in lib/sys-mpich, but the package calls that folder
# lib/mpich-3.3, so -parallel fails. Their RPATH outranks every variable: only a link mends it.
set(foam_mpi "${foam_lib}/$ENV{FOAM_MPI}")
if(NOT EXISTS "${foam_mpi}" AND EXISTS "${foam_lib}/mpich-3.3/libPstream.so")
  file(CREATE_LINK mpich-3.3 "${foam_mpi}" RESULT foam_linked SYMBOLIC)
  if(NOT foam_linked EQUAL 0)
    message(WARNING "-parallel needs a link from ${foam_mpi} to mpich-3.3: ${foam_linked}")
  endif()
endif()

# wmake, which compiles a case's coded conditions, looks for the headers in src.
if(NOT EXISTS "${foam_dir}/src")
  file(RELATIVE_PATH foam_headers "${foam_dir}" "${foam_src}")
  file(CREATE_LINK "${foam_headers}" "${foam_dir}/src" RESULT foam_linked SYMBOLIC)
  if(NOT foam_linked EQUAL 0)
    message(WARNING "Coded entries need a link from ${foam_dir}/src to ${foam_src}: ${foam_linked}")
  endif()
endif()
