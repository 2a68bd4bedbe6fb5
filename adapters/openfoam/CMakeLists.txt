# SPDX-License-Identifier: GPL-3.0-or-later
cmake_minimum_required(VERSION 3.18)
project(drlcoupleFoam LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(ActiveOpenFOAM.cmake)
add_subdirectory(../c drlcouple EXCLUDE_FROM_ALL)

add_library(drlcoupleFoam SHARED
  controls/control.C
  controls/controlFunction1.C
  controls/controlPatchFunction1.C
  controls/controlReference.C
  controls/controlTable.C
  coupling/checkKeywords.C
  coupling/controlClock.C
  coupling/coupling.C
  coupling/fieldOutput.C
  coupling/globalOrder.C
  coupling/meshLookup.C
  coupling/serverLink.C
  reset/fieldState.C
  reset/resetObstacle.C
  reset/snapshot.C
  reset/startStates.C
  signals/cellPointStencil.C
  signals/meshSignal.C
  signals/probesSignal.C
  signals/resultSignal.C
  signals/signalSource.C
)
target_include_directories(drlcoupleFoam PRIVATE controls coupling reset signals)
target_compile_features(drlcoupleFoam PRIVATE cxx_std_17)
target_compile_options(drlcoupleFoam PRIVATE -Wall -Wextra -Wno-unused-parameter)
target_link_libraries(drlcoupleFoam PRIVATE OpenFOAM::OpenFOAM drlcouple::static)

# Parsing OpenFOAM's headers is most of the work, so do it once.
set_target_properties(drlcoupleFoam PROPERTIES
  UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0
  INSTALL_RPATH_USE_LINK_PATH ON
)

install(TARGETS drlcoupleFoam LIBRARY DESTINATION lib)
install(DIRECTORY site DESTINATION .)
