"""Choosing a launcher, placing instances, and what is checked before anything starts."""

import json
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from drlcouple import Error
from drlcouple.case.reading import load_case
from drlcouple.cli.cluster import submit
from drlcouple.launch import launcher as module
from drlcouple.launch.cluster import node
from drlcouple.launch.cluster.batch import batch_script, limit_seconds
from drlcouple.launch.cluster.engines import _Srun
from drlcouple.launch.cluster.hosts import launcher_kind, place, read_host_file
from drlcouple.launch.cluster.node import own_gpus
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import prepare, solver_count
from drlcouple.system.processes import log_tail
from running import wait_until


def case_with(**keys):
    keys = {"command": "true"} | keys
    return load_case(None, {f"solver.{key}": value for key, value in keys.items()}, learning=False)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4),
    st.integers(1, 9),
    st.integers(1, 12),
    st.booleans(),
)
def test_no_two_processes_share_a_place_and_no_host_is_overfilled_needlessly(
    room, count, size, whole
):
    hosts = {f"host{index}": slots for index, slots in enumerate(room)}
    places = place(hosts, count, size, whole)
    assert [sum(part.size for part in parts) for parts in places] == [size] * count
    fits_whole = count <= sum(slots // size for slots in room)
    if whole or fits_whole:
        assert {len(parts) for parts in places} == {1}
    for host, slots in hosts.items():
        here = [part for parts in places for part in parts if part.host == host]
        taken = [part.first + index for part in here for index in range(part.size)]
        assert sorted(taken) == list(range(len(taken)))
        assert {part.total for part in here} <= {len(taken)}
        if fits_whole or (not whole and count * size <= sum(room)):
            assert len(taken) <= slots


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n-oProxyCommand=x", "line 2 of"),
        ("a slots=many", "is not HOST, HOST:N or HOST slots=N"),
        ("a:0", "line 1 of"),
        ("# none yet\n", "names no host"),
    ],
)
def test_a_bad_host_file_is_named(tmp_path, text, message):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(Error, match=message):
        read_host_file(tmp_path / "hosts", "solver.hosts")


def test_a_pbs_job_sets_the_launcher_the_count_and_the_threads(tmp_path, monkeypatch):
    (tmp_path / "nodes").write_text("a.site\n" * 8 + "b.site\n" * 8)
    monkeypatch.setenv("PBS_NODEFILE", str(tmp_path / "nodes"))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert (launcher_kind(case_with()), solver_count(case_with(ranks=4))) == ("mpi", 4)
    assert prepare(case_with(ranks=2), 2, tmp_path).env["OMP_NUM_THREADS"] == "4"
    assert launcher_kind(case_with(launcher="local")) == "local"


@pytest.mark.parametrize(
    ("shell", "own", "threads"),
    [
        ({}, {}, "1"),
        ({"BLIS_NUM_THREADS": "3"}, {}, "3"),
        ({"OMP_NUM_THREADS": "2"}, {}, None),
        ({}, {"OMP_NUM_THREADS": 2}, None),
    ],
)
def test_blis_gets_threads_only_when_they_are_asked_for(tmp_path, monkeypatch, shell, own, threads):
    others = {name: text for name, text in os.environ.items() if "NUM_THREADS" not in name}
    monkeypatch.setattr(os, "environ", others | shell)
    assert prepare(case_with(env=own), 1, tmp_path).env.get("BLIS_NUM_THREADS") == threads


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"launcher": "slurm"}, "needs an allocation"),
        ({"hosts": "no-such-file"}, "solver.hosts: .* does not exist"),
        ({"hosts": __file__, "launcher": "local"}, "solver.hosts is for the launcher 'mpi'"),
        ({"ranks": 2, "mpiexec": "no-such-mpi"}, "there is no 'no-such-mpi' on the solver's PATH"),
    ],
)
def test_a_launcher_that_cannot_work_says_why(tmp_path, monkeypatch, keys, message):
    monkeypatch.delenv("SLURM_JOB_NODELIST", raising=False)
    with pytest.raises(Error, match=message):
        make_launcher(case_with(**keys), 1, tmp_path, tmp_path)


ALL_MAKES = {"CUDA_VISIBLE_DEVICES": "2,3", "ROCR_VISIBLE_DEVICES": "2,3"}  # as Slurm sets them


@pytest.mark.parametrize(
    ("devices", "env", "expected"),
    [
        ([], {}, [None] * 4),
        (["nvidia0", "nvidia3", "nvidiactl"], {}, list("0011")),
        (["nvidia0", "nvidia1"], {"CUDA_VISIBLE_DEVICES": ""}, [None] * 4),
        (["nvidia2", "nvidia3"], ALL_MAKES, list("2233")),
        (["kfd"], ALL_MAKES, list("0000")),
    ],
)
def test_more_instances_than_gpus_share_them_evenly(tmp_path, devices, env, expected):
    for name in devices:
        (tmp_path / name).touch()
    shares = [own_gpus(env, slot, 1, 4, tmp_path) for slot in range(4)]
    assert [share.get("CUDA_VISIBLE_DEVICES") for share in shares] == expected
    if env is ALL_MAKES:
        assert [share["ROCR_VISIBLE_DEVICES"] for share in shares] == list("2233")


def test_a_solver_that_will_not_end_holds_up_only_its_own_successor(tmp_path, monkeypatch):
    script = 'trap "" TERM; echo $$ >> "$0"; exec sleep 600'
    pids, release, end = tmp_path / "pids", threading.Event(), module.end_children
    monkeypatch.setattr(module, "end_children", lambda children: release.wait(60) and end(children))
    monkeypatch.setattr("drlcouple.system.processes._GRACE_SECONDS", 0.5)
    launcher = make_launcher(
        case_with(command=["sh", "-c", script, str(pids)]), 2, tmp_path, tmp_path
    )

    def started():
        return pids.read_text().split() if pids.exists() else []

    try:
        launcher.start(0, tmp_path)
        wait_until(started)
        launcher.start(0, tmp_path)
        launcher.start(1, tmp_path)
        wait_until(lambda: len(started()) == 2)
        assert launcher.status(0) is None
        release.set()
        wait_until(lambda: len(started()) == 3)
        assert subprocess.run(["sh", "-c", f"kill -0 {started()[0]}"]).returncode
    finally:
        release.set()
        launcher.close([], 0)


def test_a_serial_solver_is_staged_too(tmp_path):
    (tmp_path / "ram").mkdir()
    case = case_with(command=["sh", "-c", "pwd; exit 5"], stage=str(tmp_path / "ram"))
    launcher = make_launcher(case, 1, tmp_path / "solvers", tmp_path)
    launcher.start(0, tmp_path)
    wait_until(lambda: launcher.status(0) == 5)
    launcher.close([], 0)
    assert f"| {tmp_path}/ram/" in launcher.tail(0)
    wait_until(lambda: not [*(tmp_path / "ram").iterdir(), *(tmp_path / "solvers").iterdir()])


def test_a_long_log_is_emptied_and_its_end_is_kept(tmp_path, monkeypatch):
    case = case_with(command=["sh", "-c", "echo $DRLCOUPLE_INSTANCE"])
    launcher = make_launcher(case, 1, tmp_path, tmp_path)
    for _ in range(2):
        token = launcher.start(0, tmp_path)
        wait_until(lambda: launcher.status(0) == 0)
        launcher.trim_logs()
        assert launcher.tail(0).endswith(token)
    monkeypatch.setattr(module, "_LOG_BYTES", 24)
    launcher.trim_logs()
    assert not (tmp_path / "solver-0.log").read_text()
    assert (tmp_path / "solver-0.log.1").read_text() == f"{token[-2:]}\n"
    launcher.close([], 0)


@pytest.mark.parametrize(("whole_step", "status"), [(True, 1), (False, -signal.SIGKILL)])
def test_slurms_kill_after_an_abort_is_no_outside_cause(tmp_path, monkeypatch, whole_step, status):
    """Slurm's worst timing: it kills the children, and only much later the script beside them."""
    monkeypatch.setattr("drlcouple.launch.cluster.slurm.job_gpus", dict)
    failure = tmp_path / "failed"
    orders = node.Orders(
        command=["sh", "-c", "echo $$; exec sleep 600"],
        folder=str(tmp_path),
        parts=[(0, 2, 2)],
        ranks=2,
        rank_variables=[],
        bind=False,
        gpus={},
        gpu_host="",
        mpi_settings=[],
        stage="",
        template=None,
        name="",
        failure=str(failure),
        tracked=True,
    )
    env = os.environ | {node.ORDERS_VARIABLE: json.dumps(orders)}
    command = [sys.executable, "-I", node.__file__]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as script:
        rank = psutil.Process(int(script.stdout.readline()))
        for process in psutil.Process(script.pid).children() if whole_step else ():
            if process != rank:
                process.kill()
        rank.kill()
    first = int(str(failure.readlink())) if failure.is_symlink() else None
    assert _Srun({}, "pmi2").status(script.returncode, first, 2) == status


def test_a_crashs_stack_does_not_hide_its_cause(tmp_path):
    frames = [f"#{n}  Foam::solve() in /opt/libOpenFOAM.so\n" for n in range(40)]
    (tmp_path / "log").write_text("".join(["Courant Number max: 4e+31\n", *frames]))
    assert log_tail(tmp_path / "log").endswith("| Courant Number max: 4e+31")


def test_time_limits_are_read_as_slurm_reads_them():
    times = ["90", "89:01", "1:30:00", "1-2", "1-2:30", "0-1:29:59"]
    assert [limit_seconds(time) / 60 for time in times] == [90, 90, 90, 1560, 1590, 90]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time=1h", "--solvers=2"], "--time takes"),
        (["--time=5", "--solvers=2", "--warning=300"], "leaves no time to train"),
        (["--time=1", "--solvers=2"], "leaves no time to train"),
        (["--time=5"], "say how large the job is"),
        (["--time=5", "--solvers=2", "--set=task.reward=none.py:reward"], "none.py"),
        (["--time=5", "--solvers=2", "--", "--comment=a\nreboot"], "cannot take a line break"),
    ],
)
def test_submit_finds_mistakes_before_it_queues(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "case.toml").write_text('solver.command = "true"')
    error = CliRunner().invoke(submit, [".", "--dry-run", *arguments]).exception
    assert isinstance(error, Error) and message in str(error)
    assert [path.name for path in tmp_path.iterdir()] == ["case.toml"]


@pytest.mark.parametrize(
    ("signals", "status", "saved", "restarts", "requeued"),
    [
        ("USR1", 138, True, 1, True),
        ("USR1", 138, True, 2, False),
        ("USR1", 138, False, 0, False),
        ("USR1", 0, True, 0, False),
        ("USR1", 1, True, 0, False),
        ("TERM", 143, True, 0, False),
        ("USR1 TERM", 138, True, 0, False),
    ],
)
def test_a_job_is_queued_again_only_if_that_can_help(
    tmp_path, monkeypatch, signals, status, saved, restarts, requeued
):
    """The script alone, with a server that has the shell signalled and waits to hear of it."""
    programs = {
        "server": f"""sleep 0.3; for name in {signals}; do
            heard=; trap heard=1 $name; kill -$name $PPID
            until [ $heard ]; do sleep 0.02; done
        done; exit {status}""",
        "scontrol": 'echo "scontrol $*"',
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    if saved:
        (tmp_path / "last.safetensors").touch()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "server"))
    env = {"PATH": f"{tmp_path}:/bin", "SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts)}
    script = batch_script(tmp_path, [], [], requeues=2)
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, timeout=60)
    assert (b"scontrol requeue 7" in done.stdout) == requeued
    assert done.returncode == (0 if requeued else status)
