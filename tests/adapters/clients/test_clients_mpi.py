"""The three clients on two real MPI ranks."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from drlcouple.launch.build import build
from needs import require
from running import served_by

SOLVERS = Path(__file__).parent
NATIVE = {
    "c": ("mpicc", "ranks.c", "drlcouple"),
    "fortran": ("mpifort", "ranks.f90", "drlcouple-fortran"),
}


@pytest.fixture(scope="module")
def commands(fenics_env, tmp_path_factory):
    """Each language's command, and the environment that they run in."""
    tools = {name: shutil.which(name) for name in ("cc", "gfortran", "pkg-config")}
    require(all(tools.values()), "needs cc, gfortran and pkg-config")
    folder, found = tmp_path_factory.mktemp("ranks"), build("c", os.environ)
    # MPI's wrappers must call the compilers that built the library.
    env = fenics_env | found | {"MPICH_CC": tools["cc"], "MPICH_FC": tools["gfortran"]}
    commands = {"python": ["python", SOLVERS / "ranks.py"]}
    for language, (compiler, source, package) in NATIVE.items():
        query = [tools["pkg-config"], "--cflags", "--libs", package]
        flags = subprocess.check_output(query, env=env, text=True).split()
        command = [compiler, SOLVERS / source, "-o", language, *flags]
        subprocess.run(command, cwd=folder, env=env, check=True)
        commands[language] = [folder / language]
    return commands, env


@pytest.fixture(params=["python", *NATIVE])
def language(request):
    return request.param


@pytest.fixture
def ranks(commands, language, server):
    command, env = commands[0][language], served_by(server.file, commands[1])
    with subprocess.Popen(
        ["mpiexec", "-n", "2", *command],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            assert server.receive().header["type"] == "hello"
            yield process
        finally:
            process.terminate()


def both_heard(ranks, message):
    lines = ranks.communicate(timeout=120)[0].splitlines()
    for rank in (0, 1):
        assert any(line.startswith(f"rank {rank} heard") and message in line for line in lines)


def test_every_rank_gets_the_episodes_and_the_controls(ranks, server):
    for seed in (11, 12):
        server.reset(seed, re=10.0 * seed)
        for jet in (0.25, -0.5):
            server.receive()
            server.send("act", {"jet": jet})
        assert server.receive().arrays["told"].tolist() == [[seed, 10 * seed, -0.5]] * 2
    server.send("stop")
    assert "heard" not in ranks.communicate(timeout=120)[0]
    assert ranks.returncode == 0


def test_a_parameter_that_one_rank_reads_is_not_called_unread(ranks, server, language):
    server.reset(re=1, local=2, typo=3)
    server.receive()
    server.reset(re=1)
    # The native clients cannot ask the other ranks, and so report nothing.
    assert server.receive().header.get("unread") == (["typo"] if language == "python" else None)


def test_every_rank_hears_the_servers_error(ranks, server):
    server.send("error", message="the bounds differ")
    both_heard(ranks, "the bounds differ")


def test_every_rank_hears_of_a_dead_server(ranks, server):
    server.reset(re=1)
    server.receive()
    server.close()
    both_heard(ranks, "is gone")


@pytest.mark.parametrize("language", NATIVE, indirect=True)
def test_every_rank_hears_of_the_roots_mistake(ranks, server):
    server.reset(re=1, mistake=True)
    assert server.receive().header["error"] == "a signal needs a name"
    both_heard(ranks, "a signal needs a name")


@pytest.mark.parametrize("language", ["python"], indirect=True)
@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_raises_does_not_hang_the_others(ranks, server, rank):
    server.reset(re=1, raises=rank)
    server.receive()
    server.send("act", {"jet": 0.0})
    assert f"rank {rank} ran out of cells" in ranks.communicate(timeout=120)[0]
    assert ranks.returncode != 0
