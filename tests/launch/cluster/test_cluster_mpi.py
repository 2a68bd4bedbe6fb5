"""The launchers `local` and `mpi`, on real MPICH and Open MPI, and on machines of their own."""

import os
import signal
from pathlib import Path

import pytest
from machines import Launch, Machine, read_reports

from running import CLI, rows, wait_until

both = pytest.mark.parametrize("mpi", ["mpich", "openmpi"])


@pytest.fixture
def launch(tmp_path, placed, mpi):
    def start(machine, *orders, variables=None, **keys):
        folder = tmp_path / "a run"
        folder.mkdir()
        keys = {"mpiexec": f"mpiexec.{mpi}", "ranks": 2} | keys
        return Launch(machine, folder, placed[mpi], orders, keys, variables)

    return start


def staged(machines):
    listing = 'ls -d "$TMPDIR"/drlcouple-stage-* 2>/dev/null; true'
    return [line for m in machines.values() for line in m.run("sh", "-c", listing).splitlines()]


@both
@pytest.mark.parametrize(("count", "ranks"), [(2, 1), (1, 2)])
def test_each_rank_has_its_own_cores_and_each_instance_its_own_gpus(launch, count, ranks):
    machine = Machine(CUDA_VISIBLE_DEVICES="4,5,6,7")
    with launch(machine, "wait", launcher="mpi", count=count, ranks=ranks) as run:
        first, second = run.reports(2)
    allowed = os.sched_getaffinity(0)
    assert sorted(first["cores"] + second["cores"]) == sorted(allowed) or len(allowed) == 1
    assert [first["gpus"], second["gpus"]] == (["4,5", "6,7"] if count == 2 else ["4,5,6,7"] * 2)
    assert first["size"] == second["size"] == ranks


@both
def test_the_status_tells_an_outside_end_from_a_crash(launch):
    faults = ["kill", "term", "exit", "crash", "abort", "finish"]
    with launch(Machine(), *faults, count=6) as run:
        assert run.statuses(6) in (
            [-signal.SIGKILL, term, 3, -signal.SIGFPE, 1, 0] for term in (-15, 128 + 15)
        )


@both
def test_a_rank_that_cannot_start_ends_its_instance_with_the_reason(launch, machines, tmp_path):
    """Only the second of its two hosts lacks the folder."""
    (tmp_path / "hosts").write_text("node1\nnode2\n")
    machines["node1"].run("mkdir", "-p", "tmp/disk")
    keys = {"hosts": str(tmp_path / "hosts"), "stage": "$TMPDIR/disk"}
    with launch(machines["head"], "wait", **keys) as run:
        assert run.statuses(1) == [127]
    assert "on node2: solver.stage: there is no" in (run.folder / "logs/solver-0.log").read_text()


@both
def test_instances_fill_a_host_file_and_end_with_a_killed_server(launch, machines, mpi, tmp_path):
    """MPICH reads a PBS node file here, and Open MPI a host file as it is saved on Windows."""
    file, env, keys = tmp_path / "hosts", {}, {"stage": "$TMPDIR", "env": {"WORD": "a b;$c"}}
    if mpi == "mpich":
        file.write_text("node1\n" * 3 + "node2\n" * 3)
        env["PBS_NODEFILE"] = str(file)
    else:
        file.write_bytes(b"\xef\xbb\xbfnode1 slots=3\r\n\r\nnode2:3  # the new one\r\n")
        keys["hosts"] = str(file)
    with launch(machines["head"], "deaf", variables=env, **keys) as run:
        reports = run.reports(6)
        assert [r["host"][-1] for r in reports] == list("112212")
        assert {(r["size"], r["mesh"], r["word"]) for r in reports} == {(2, 1, "a b;$c")}
        assert {Path(r["folder"]).parents[1] for r in reports} == {
            Path(machines["head"].env["TMPDIR"])
        }
        assert len(staged(machines)) == 4  # the third instance has a copy on each host
        run.kill()
        run.wait_until_gone()
        wait_until(lambda: not staged(machines), 60)


@both
def test_local_ranks_that_ignore_term_end_with_a_killed_server(launch):
    with launch(Machine(), "deaf", count=1) as run:
        run.reports(2)
        run.kill()
        run.wait_until_gone()


@pytest.mark.parametrize("mpi", ["mpich"])
def test_a_crash_on_one_host_ends_the_ranks_and_folders_on_the_other(launch, machines, tmp_path):
    (tmp_path / "hosts").write_text("node1\nnode2\n")
    with launch(machines["head"], "exit", hosts=str(tmp_path / "hosts"), stage="$TMPDIR") as run:
        assert run.statuses(1) == [3]
        wait_until(lambda: not staged(machines), 60)


def test_training_and_evaluation_across_hosts_need_no_set_up(machines, placed, tmp_path):
    (tmp_path / "hosts").write_text("node1:2\nnode2:2\n")
    (tmp_path / "case.toml").write_text(f"""
        solver.command = ["{placed["openmpi"]}", "{tmp_path}/reports", "train"]
        solver.ranks = 2
        solver.hosts = "hosts"
        solver.mpiexec = "mpiexec.openmpi"
        task.episode_steps = 5
        agent = {{ steps = 40, rollout_steps = 20 }}
    """)
    script = '"$@" train "$0" --out "$0/run" && "$@" eval "$0/run" --episodes 1'
    machines["head"].run("sh", "-c", script, tmp_path, *CLI)
    assert {row["solver"] for row in rows(tmp_path / "run")} == {"0", "1"}
    assert {report["host"] for report in read_reports(tmp_path / "reports")} == {"node1", "node2"}
    assert not list(tmp_path.glob("run/solvers/connection"))
    assert not list(Path(machines["head"].env["DRLCOUPLE_CACHE"]).glob("instances/*/*"))
