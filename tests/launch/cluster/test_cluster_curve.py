"""Solvers on other machines: those with the run's key train, and nobody else gets a word."""

import dataclasses
import subprocess

import psutil
import pytest
import zmq
from machines import processes_naming

from drlcouple.wire.address import Address
from gallery import EXAMPLES
from running import CLI, python, rows, wait_until

WAKE = EXAMPLES / "minimal-c/solver/wake.c"
# wake.c, in Python.
PYTHON_WAKE = """
import cmath, drlcouple
with drlcouple.connect({"force": drlcouple.Box(-0.2, 0.2)}, interval=0.5) as link:
    for episode in link:
        a = 0.1**0.5 * cmath.exp(1j * episode.seed)
        while controls := episode.exchange({"amplitude": [a.real, a.imag], "reward": -abs(a) ** 2}):
            force = float(controls["force"])
            for _ in range(100):
                a += 0.005 * ((0.1 + 1j - abs(a) ** 2) * a + force)
"""


def train(machines, solvers, run, meanwhile=lambda address: None):
    """One solver on each node. Returns the server's address and what everyone printed."""
    options = ["--solvers=2", "--steps=4000", "--set=task.episode_steps=40", f"--out={run}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    server = machines["head"].start(*CLI, "serve", "--listen=0.0.0.0", *options, **pipes)
    file = run / "connection"
    wait_until(file.exists)
    assert file.stat().st_mode & 0o077 == 0
    address, env = Address.read(file), {"DRLCOUPLE_SERVER": str(file)}
    processes = [server, machines["node1"].start(*solvers[0], env=env, **pipes)]
    meanwhile(address)
    processes.append(machines["node2"].start(*solvers[1], env=env, **pipes))
    output = "".join(process.communicate(timeout=300)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0, 0], output
    return address, output


def test_both_clients_train_over_curve_and_others_change_nothing(machines, compile_c, tmp_path):
    solvers, run = [[compile_c("cc", WAKE)], python(PYTHON_WAKE)], tmp_path / "run"

    def knock(address):
        """The server is one solver short, so any that got in would start the training."""
        public, secret = (key.decode() for key in zmq.curve_keypair())
        for keys in (
            {"server_key": "", "public_key": "", "secret_key": ""},
            {"public_key": public, "secret_key": secret},
            {"secret_key": secret},
            {"server_key": public},
        ):
            dataclasses.replace(address, **keys).write(tmp_path / "other")
            for solver in solvers:
                env = {"DRLCOUPLE_SERVER": str(tmp_path / "other")}
                said = machines["node2"].run(*solver, env=env, status=1)
                assert "refused the handshake" in said or "is gone" in said
        assert not rows(run)
        [outer, *_] = processes_naming(run)
        for process in [outer, *psutil.Process(outer.pid).children(recursive=True)]:
            assert address.secret_key not in " ".join(process.cmdline())

    address, output = train(machines, solvers, run, knock)
    assert address.endpoint.startswith("tcp://head:")
    assert "refused" not in output.lower()
    written = b"".join(file.read_bytes() for file in run.rglob("*") if file.is_file())
    for key in (address.server_key, address.public_key, address.secret_key):
        assert key not in output and key.encode() not in written

    episodes = rows(run)
    assert {(row["solver"], row["end"]) for row in episodes} == {(s, "truncated") for s in "01"}
    assert sum(float(row["return"]) for row in episodes[-10:]) / 10 > -2  # uncontrolled: -4

    train(machines, solvers, tmp_path / "calm")
    disturbed, calm = (
        sorted(float(row["return"]) for row in rows(folder)) for folder in (run, tmp_path / "calm")
    )
    assert disturbed == pytest.approx(calm, rel=1e-3)
