channels:
  - conda-forge
  - nodefaults
dependencies:
  - openfoam=2412
  # To build the adapter
  - gxx
  - cmake
  - make
  - zeromq
  - msgpack-c
