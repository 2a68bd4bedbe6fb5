"""What the launcher knows of an instance that has ended."""

import shutil
import sys

import pytest

from drlcouple.case.reading import load_case
from drlcouple.launch.launcher import make_launcher
from needs import require
from running import wait_until

SOLVER = [sys.executable, "-c", "import drlcouple as d; d.connect({'jet': d.Box(0, 1)})"]


@pytest.mark.parametrize("how", ["directly", "staged", "mpi"])
def test_a_cut_link_is_told_from_a_crash(server, tmp_path, how):
    keys = {"solver.command": SOLVER}
    if how == "staged":
        keys["solver.stage"] = str(tmp_path)
    if how == "mpi":
        require(shutil.which("mpiexec.mpich"), "needs MPICH")
        keys |= {"solver.launcher": "mpi", "solver.mpiexec": "mpiexec.mpich"}
    case = load_case(None, keys, learning=False)
    launcher = make_launcher(case, 1, tmp_path / "solvers", tmp_path)
    try:
        launcher.start(0, server.file)
        server.receive()
        server.close()
        wait_until(lambda: launcher.status(0) == 1)
        assert launcher.link_was_cut(0)

        launcher.start(0, tmp_path / "no such file")
        wait_until(lambda: launcher.status(0) == 1)
        assert not launcher.link_was_cut(0)
    finally:
        launcher.close([], 0)
    assert not list(tmp_path.glob("solvers/cut-*"))
