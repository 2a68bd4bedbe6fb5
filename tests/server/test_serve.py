"""`serve`: solvers that someone else starts, and clients that should not get in."""

import dataclasses
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq

import drlcouple
from drlcouple.case.reading import load_case
from drlcouple.training.train import train
from drlcouple.wire import protocol
from drlcouple.wire.address import Address
from running import CLI, dotted, rows, served_by, toy, wait_until


def serve_to(arguments, command, cwd):
    """Follow what the server prints, as a user would. Returns its standard output."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": cwd}
    with subprocess.Popen([*CLI, *arguments], **options) as server:
        try:
            said = server.stderr if "--json" in arguments else server.stdout
            line = next(line for line in said if "export DRLCOUPLE_SERVER=" in line)
            file = shlex.split(line)[1].partition("=")[2]
            assert subprocess.run(command, env=served_by(file), timeout=120).returncode == 0
            output = server.stdout.read()
            assert server.wait(60) == 0
        finally:
            server.kill()
    return output


def test_bare_serve_trains_and_eval_waits_for_a_solver_too(tmp_path):
    command = toy("Drift", "--fault", "truncated", "--at", 20)
    output = serve_to(["serve", "--algo", "ppo", "--steps", "4e3"], command, tmp_path)
    assert re.search(r"steps 4000/4000 \| .* left \| .* baseline -\d.* computing \d+%", output)
    assert "\x1b" not in output
    [run] = (tmp_path / "runs").iterdir()
    assert not (run / "connection").exists()
    result = json.loads(serve_to(["eval", str(run), "--json"], command, tmp_path))
    assert result["return"] > 0.2 * result["baseline_return"]


@pytest.fixture
def serve(tmp_path):
    """Starts a server, and at the end lets a sound solver finish its run."""
    run, file = tmp_path / "run", tmp_path / "run" / "connection"
    with ThreadPoolExecutor() as pool:
        served = []

        def start(**keys):
            case = load_case(None, dotted(keys) | {"task.episode_steps": 5, "agent.steps": 40})
            served.append(pool.submit(train, case, run, launch=False))
            wait_until(file.exists)
            return file

        yield start
        finish = subprocess.run(toy("Drift"), env=served_by(file), timeout=120)
        assert finish.returncode == 0
        served[0].result()
    assert rows(run)[-1]["end"] == "truncated"


def test_a_killed_solver_is_lost_and_the_next_takes_its_slot(tmp_path, serve):
    file = serve(task__observe=["p"])
    subprocess.run(toy("Drift", "--fault", "SIGKILL"), env=served_by(file), check=False)
    wait_until(lambda: (tmp_path / "run/episodes.csv").exists() and rows(tmp_path / "run"))
    assert [(row["end"], row["steps"]) for row in rows(tmp_path / "run")] == [("lost", "2")]


def test_malformed_messages_are_refused_with_a_reason_and_the_run_goes_on(serve):
    endpoint = Address.read(serve()).endpoint
    for frames, reason in [
        ([b"GET /"], "not a drlcouple message"),
        ([b"DRL\x02\0\0\0\0"], "protocol version 2"),
        ([b"a", b"b"], "one frame"),
        ([protocol.encode({"type": "signals"})], "did not begin with hello"),
        ([protocol.encode({"type": "hello", "controls": 3})], "must declare"),
    ]:
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.rcvtimeo = 60_000
            socket.connect(endpoint)
            socket.send_multipart(frames)
            while not (reply := socket.recv()):
                pass
            assert reason in protocol.decode(reply).header["message"]


def test_over_tcp_only_the_runs_client_key_gets_in(tmp_path, serve):
    file = serve(solver__listen="127.0.0.1")
    assert file.stat().st_mode & 0o077 == 0
    address = Address.read(file)
    public, secret = (key.decode() for key in zmq.curve_keypair())
    for intruder in (
        Address(address.endpoint),
        dataclasses.replace(address, public_key=public, secret_key=secret),
    ):
        intruder.write(tmp_path / "intruder")
        with pytest.raises(drlcouple.LinkError):
            drlcouple.connect({"u": drlcouple.Choice(2)}, server=tmp_path / "intruder")
