"""Nothing hangs, nothing is left behind, and an error names its cause."""

import os
import signal
import subprocess
import tempfile

import psutil
import pytest

from benchmarks.soak import alive
from drlcouple import Error
from drlcouple.store.run import Run
from drlcouple_agents.ppo import PPO
from running import CLI, python, rows, toy, train_on, wait_until

SMALL = {"task__episode_steps": 5, "agent__steps": 40, "agent__rollout_steps": 20}

NEVER_BEGINS = """
import drlcouple
while True:
    drlcouple.connect({"u": drlcouple.Choice(2)}).close()
"""


def solvers(parent):
    return [p for p in parent.children(recursive=True) if "watchdog" not in " ".join(p.cmdline())]


@pytest.fixture(autouse=True)
def no_solver_is_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert not set(solvers(psutil.Process())) - before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (python("print('bad keyword'); exit(7)"), "(?s)status 7 before it connected.*bad keyword"),
        (python("print('End')"), "without ever connecting, so the adapter was not loaded"),
        (["no-such-solver"], "cannot start the solver: 'no-such-solver'"),
        (toy("Drift", "--fault", "raise", "--at", 0), "RuntimeError: the pressure solver failed"),
        (
            toy("Drift", "--fault", "exit", "--at", 0),
            "(?s)before its first control.*floating point",
        ),
        (toy("Drift", "--fault", "nan", "--at", 0), "in a row failed.*'extra' is not finite"),
        (toy("Drift", "--fault", "exit"), "(?s)3 episodes in a row failed.*floating point"),
        (toy("Drift", "--fault", "nan"), "3 episodes in a row failed at step 3"),
        (toy("Drift", "--fault", "SIGKILL", "--at", 0), "in a row failed at step 0.*signal 9"),
        (python(NEVER_BEGINS), "3 episodes in a row failed at step 0"),
        (python(r"print('\x1b]0;title\x07'); exit(1)"), r"\| \\x1b]0;title\\x07$"),
        (toy("Drift", "--fault", "reshape"), r"signal 'extra' has shape \(2,\), not \(\)"),
    ],
)
def test_a_solver_that_cannot_work_stops_the_run_with_its_log(tmp_path, command, message):
    with pytest.raises(Error, match=message):
        train_on(command, tmp_path / "run", **SMALL, solver__max_failures=3)


def test_a_solver_that_fails_to_start_is_not_restarted(tmp_path):
    with pytest.raises(Error):
        train_on(python("print('once'); exit(1)"), tmp_path / "run", solver__count=1)
    assert (tmp_path / "run/logs/solver-0.log").read_text() == "once\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", r'(?s)task.py", line 4, in reward.*ZeroDivisionError'),
        ("return signals['p']", r"must be a number; got shape \(2,\)"),
        ("return signals['P']", r"(?s)KeyError.*did you mean p\?.*--resume.*run/task"),
        ("pass", "must be a number; got None"),
    ],
)
def test_a_faulty_reward_leaves_its_traceback_and_a_checkpoint(tmp_path, body, message):
    code = "calls = []\ndef reward(signals, controls):\n"
    code += f"    if len(calls) < 2 * 25: return calls.append(1) or 0\n    {body}"
    (tmp_path / "task.py").write_text(code)
    with pytest.raises(Error, match=message):
        train_on(toy("Drift"), tmp_path / "run", **SMALL, task__reward=f"{tmp_path}/task.py:reward")
    assert Run(tmp_path / "run").checkpoint(last=True).facts.steps == 20


def test_the_others_go_on_when_one_solver_is_refused(tmp_path, caplog):
    run = train_on(toy("Drift", "--fault", "reshape", "--slot", 1), tmp_path / "run", **SMALL)
    assert "Refused solver 1" in caplog.text
    assert Run(run).checkpoint(last=True).facts.steps >= 40


def test_a_solver_that_is_refused_at_its_greeting_does_not_hold_up_the_start(tmp_path):
    command = ["sh", "-c", 'exec "$@" --interval "${PWD##*/}"', "sh", *toy("Drift")]
    assert {row["solver"] for row in rows(train_on(command, tmp_path / "run", **SMALL))} == {"1"}


def test_a_solver_that_sends_one_odd_message_is_replaced(tmp_path):
    command = toy("Drift", "--fault", "reshape", "--slot", 1, "--once", tmp_path / "marker")
    run = train_on(command, tmp_path / "run", **SMALL)
    assert [row["end"] for row in rows(run) if row["solver"] == "1"][:2] == ["lost", "truncated"]


def test_a_flood_of_junk_prints_a_few_lines_of_plain_text(tmp_path, caplog):
    flood = """
import os, sys, zmq
from drlcouple.wire.address import Address
from drlcouple.wire.protocol import encode
with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
    socket.connect(Address.read(None).endpoint)
    for _ in range(200):
        socket.send(encode({"type": "bye", "error": "\\x1b[2J"}))
        socket.send(b"junk")
        socket.recv()
os.execv(sys.argv[1], sys.argv[1:])
"""
    train_on(python(flood, *toy("Drift")), tmp_path / "run", **SMALL)
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == 40 and r"A solver left: it failed: \x1b[2J" in warnings


def test_a_solver_killed_while_it_waits_for_new_weights_is_replaced(tmp_path, monkeypatch):
    learn = PPO.learn

    def kill_one_first(self, segments, version, progress):
        if not version:
            solvers(psutil.Process())[-1].kill()
        return learn(self, segments, version, progress)

    monkeypatch.setattr(PPO, "learn", kill_one_first)
    run = train_on(toy("Drift"), tmp_path / "run", **SMALL | {"task__episode_steps": 7})
    assert [row["steps"] for row in rows(run) if row["end"] != "truncated"] == ["3"]
    assert Run(run).checkpoint(last=True).facts.steps == 40


def test_long_paths_with_spaces_work_without_a_unix_socket(tmp_path, monkeypatch):
    deep = tmp_path / ("a long folder " * 11)
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    assert len(rows(train_on(toy("Drift"), deep / "my run", **SMALL))) == 8
    assert [path.name for path in deep.iterdir()] == ["my run"]


def test_solvers_threads_are_limited(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    command = python("import os; exit('threads ' + os.environ['OMP_NUM_THREADS'])")
    with pytest.raises(Error, match=r"\| threads 1$"):
        train_on(command, tmp_path / "run", solver__count=len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_server_stops_even_a_hung_solver(tmp_path, number):
    command = [
        "sh",
        "-c",
        '"$@"; true',
        "sh",
        *toy("Drift", "--fault", "hang", "--at", 30, "--once", tmp_path / "hung"),
    ]
    (tmp_path / "case.toml").write_text(f"solver.command = {command}\nagent.rollout_steps = 20")
    server = subprocess.Popen(
        [*CLI, "train", tmp_path, "--solvers", "1", "--out", tmp_path / "run"]
    )
    try:
        wait_until((tmp_path / "hung").exists)
        family = psutil.Process(server.pid).children(recursive=True)
    finally:
        server.send_signal(number)
    assert server.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
    assert len(family) == 3  # the shell, the solver and the watchdog
    wait_until(lambda: not any(map(alive, family)))
    assert Run(tmp_path / "run").checkpoint().facts.steps == 20
