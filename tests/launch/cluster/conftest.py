import os
import shutil
import subprocess
from pathlib import Path

import pytest
from machines import network

from drlcouple.launch.build import build
from needs import require


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    def compile_with(compiler, source):
        require(shutil.which(compiler), f"needs {compiler}")
        program = tmp_path_factory.mktemp("solver") / source.stem
        query = ["pkg-config", "--cflags", "--libs", "drlcouple"]
        flags = subprocess.check_output(query, env=os.environ | build("c", os.environ), text=True)
        paths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags.split() if flag.startswith("-L")]
        subprocess.run([compiler, source, "-o", program, *flags.split(), *paths, "-lm"], check=True)
        return program

    return compile_with


@pytest.fixture(scope="session")
def placed(compile_c):
    """The program `placed.c` for each MPI."""
    source = Path(__file__).with_name("placed.c")
    return {mpi: compile_c(f"mpicc.{mpi}", source) for mpi in ("mpich", "openmpi")}


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with network(tmp_path_factory.mktemp("network")) as machines:
        yield machines
