# The test solvers, with the library compiled into them under the sanitizers.
cmake_minimum_required(VERSION 3.18...3.31)
project(test_solvers C Fortran)

set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(-g -Wall -Wextra ${sanitize}
  "$<$<COMPILE_LANGUAGE:C>:-Wpedantic;-Werror>"
  "$<$<COMPILE_LANGUAGE:Fortran>:-std=f2018;-fcheck=bounds>")
add_link_options(${sanitize} LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)

set(DRLCOUPLE_FORTRAN ON)
add_subdirectory(../../../adapters/c drlcouple)

add_executable(c solver.c instruments.c)
target_link_libraries(c drlcouple::static)
add_executable(fortran solver.f90 instruments.c)
target_link_libraries(fortran drlcouple::fortran)
