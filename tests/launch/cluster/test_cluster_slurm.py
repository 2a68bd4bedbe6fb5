"""The launcher `slurm` and `drlcouple submit`, on real Slurm."""

import os
import signal
import time

import pytest
from machines import Launch, processes_naming, read_reports
from slurm_site import slurm_site

from running import CLI, rows, wait_until

launchers = pytest.mark.parametrize(
    ("launcher", "mpi"), [("auto", "mpich"), ("auto", "openmpi"), ("mpi", "mpich")]
)


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    with slurm_site(tmp_path_factory.mktemp("slurm")) as head:
        yield head


@pytest.fixture
def launch(head, tmp_path, placed):
    def start(job, *orders, mpi="mpich", **keys):
        keys = {"mpiexec": f"mpiexec.{mpi}", "ranks": 2} | keys
        return Launch(head, tmp_path, placed[mpi], orders, keys, under=job.split())

    return start


def test_a_job_is_warned_by_the_scheduler_and_resumes_by_itself(head, placed, tmp_path):
    case, run = tmp_path / "it's a case", tmp_path / "100% a $run"
    case.mkdir()
    (case / "slow").touch()
    (case / "case.toml").write_text(f"""
        [solver]
        command = ["{placed["mpich"]}", "{case}/reports", "train"]
        mpiexec = "mpiexec.mpich"
        ranks = 2
        stage = "$TMPDIR"
        env.SLOW_WHILE = "{case}/slow"
        [task]
        episode_steps = 10
        [agent]
        rollout_steps = 50
    """)
    options = ["--solvers", 2, "--steps", 300, "--time", "1:00:00", "--out", run]
    said = head.run(
        *CLI,
        "submit",
        case,
        *options,
        "--",
        "--comment",
        "for the test",
        "--mem=500",
        "-N2",
        "--ntasks-per-node=2",
    )
    job = said.split()[2].strip(".")

    def shown():
        time.sleep(1)
        return head.run("scontrol", "show", "job", job)

    wait_until(lambda: (run / "episodes.csv").exists() and rows(run))
    head.run("scontrol", "update", f"JobId={job}", "TimeLimit=4")  # its warning is now due
    wait_until(lambda: "Restarts=1" in shown())
    head.run("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    (case / "slow").unlink()
    before = rows(run)
    wait_until(lambda: not head.run("squeue", "-h") or time.sleep(1), 240)

    log = (run / "logs/slurm.log").read_text()
    assert "JobState=COMPLETED" in shown() and "Comment=for the test" in shown(), log
    assert log.index("Stopped by SIGUSR1") < log.index("Resuming") < log.index("Done.")
    episodes = rows(run)
    assert episodes[: len(before)] == before and int(episodes[-1]["total_steps"]) > 250
    assert [int(row["episode"]) for row in episodes] == list(range(len(episodes)))
    assert "diverged" not in {row["end"] for row in episodes}
    reports = read_reports(case / "reports")
    assert len(reports) == 2 * 2 * 2 and {report["size"] for report in reports} == {2}
    assert {report["node"] for report in reports} == {"n1", "n2"}
    assert not processes_naming(case / "reports")
    assert "drlcouple-" not in head.run("ls", "tmp")


@launchers
def test_steps_share_a_jobs_gpus_and_memory_and_end_with_a_killed_server(launch, launcher, mpi):
    job = "salloc --nodes=2 --ntasks-per-node=3 --gres=gpu:2 --mem=300"
    with launch(job, "deaf", mpi=mpi, launcher=launcher) as run:
        reports = run.reports(6)
        assert [r["node"][-1] for r in reports] == list("112212")
        assert [r["gpus"] for r in reports] == list("000011")
        assert {(r["size"], r["mesh"]) for r in reports} == {(2, 1)}
        run.kill()
        run.wait_until_gone()


def test_one_node_works_alike_even_from_inside_a_step(launch):
    with launch("srun --ntasks=1 --cpus-per-task=2 --gpus-per-task=2", "wait", ranks=1) as run:
        first, second = run.reports(2)
    assert not set(first["cores"]) & set(second["cores"]) or len(os.sched_getaffinity(0)) == 1
    assert (first["gpus"], second["gpus"]) == ("0", "1")


@launchers
def test_a_serial_command_may_run_its_own_mpiexec(launch, placed, tmp_path, launcher, mpi):
    """As the preCICE bridge does for its partners."""
    command = [f"mpiexec.{mpi}", "-n", "2", str(placed[mpi]), str(tmp_path / "reports"), "finish"]
    keys = {"command": command, "ranks": 1, "count": 1, "launcher": launcher}
    with launch("salloc --nodes=2 --ntasks=4", mpi=mpi, **keys) as run:
        assert run.statuses(1) == [0]
        assert [report["size"] for report in run.reports(2)] == [2, 2]


def test_the_status_of_a_step_tells_an_outside_end_from_a_crash(launch):
    with launch("salloc --ntasks=2", "kill", "term", "exit", "abort", "finish", count=5) as run:
        assert run.statuses(5) == [-signal.SIGKILL, -signal.SIGTERM, 3, 1, 0]


def test_a_job_that_slurm_refuses_leaves_its_folder_free(head, tmp_path):
    (tmp_path / "case.toml").write_text('solver.command = "true"')
    arguments = [tmp_path, "--time=5", "--out", tmp_path / "run", "--", "-N1", "-p", "typo"]
    assert "invalid partition" in head.run(*CLI, "submit", *arguments, status=1)
    assert not list((tmp_path / "run").iterdir())
