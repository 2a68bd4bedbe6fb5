channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - precice=3.3.1
  - fenics-dolfinx=0.10
  - mpich
  - mpi4py
  - scipy
  # For the bridge
  - numpy
  - pyzmq
  - msgpack-python
  - msgspec
  - psutil
  # To compile pyprecice
  - gxx
  - pkg-config
  - pip
  - pip:
      - pyprecice==3.3.1
      - fenicsxprecice==1.0.2
