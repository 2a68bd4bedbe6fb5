"""`serve --policy`: a frozen policy, and solvers that come and go."""

import contextlib
import gc
import shlex
import subprocess
import threading
import tracemalloc

import numpy as np
import pytest

import drlcouple
from drlcouple import Box, LinkError
from drlcouple.deployment.serve import _Operator, serve_policy
from running import CLI, served_by, toy, train_on, wait_until

CONTROLS = {"u": Box(2, 6, shape=(1,))}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained with a reward, an end, a time limit and a port, none of which production wants."""
    folder = tmp_path_factory.mktemp("production")
    (folder / "task.py").write_text("def reward(s, c): return s['reward']\ndef end(s, c): return 0")
    keys = {
        "task__reward": f"{folder}/task.py:reward",
        "task__terminate": f"{folder}/task.py:end",
        "task__observe": ["p"],
        "task__neutral": {"u": 3},
        "task__history": 2,
        "task__episode_steps": 5,
        "solver__count": 1,
        "solver__listen": "127.0.0.1",
        "agent__network": "lstm",
        "agent__memory": 4,
        "agent__hidden": [4],
        "agent__steps": 20,
        "agent__rollout_steps": 10,
    }
    run = train_on(toy("Drift", "--interval", 0.1), folder / "run", **keys)
    for file in (run / "task").rglob("task.py"):
        file.write_text("import what_only_the_cluster_has")
    return run


@pytest.fixture
def serve(run, monkeypatch):
    """Starts servers in threads. A signal cannot reach those, so the interrupt is raised there."""
    stop, turn, threads = threading.Event(), _Operator.turn, []

    def turn_until_stopped(operator):
        if stop.is_set():
            raise KeyboardInterrupt
        turn(operator)

    def work(overrides, options):
        with contextlib.suppress(KeyboardInterrupt):
            serve_policy(run, overrides, **options)

    def start(overrides=(), file="policy-connection", **options):
        threads.append(threading.Thread(target=work, args=(dict(overrides), options)))
        threads[-1].start()
        wait_until((run / file).exists)
        return run / file

    monkeypatch.setattr(_Operator, "turn", turn_until_stopped)
    yield start
    alive = [thread.is_alive() for thread in threads]
    stop.set()
    for thread in threads:
        thread.join()
    assert all(alive)


def pressures(step):
    return {"p": [1e5 + np.sin(step), 1e5]}


def join(file, controls=CONTROLS, **options):
    return drlcouple.connect(controls, server=file, **options)


def test_the_command_serves_until_it_is_told_to_stop(run):
    command = [*CLI, "serve", "--policy", str(run)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if "export DRLCOUPLE_SERVER=" in line)
            assert shlex.split(line)[1] == f"DRLCOUPLE_SERVER={run}/policy-connection"
            file = run / "policy-connection"
            assert file.read_text().startswith("endpoint=ipc://")
            killed = toy("Drift", "--fault", "SIGKILL")
            subprocess.run(killed, env=served_by(file), check=False)
            with join(file) as link:
                episode = next(iter(link))
                assert all(episode.exchange(pressures(step)) for step in range(20))
                server.terminate()
                assert server.wait(60) == 143
                assert episode.exchange(pressures(0)) is None
                assert not list(link)
        finally:
            server.kill()
    assert not file.exists()


def test_each_solver_has_its_own_memory_whoever_joins_or_fails(run, serve):
    file, policy = serve(), drlcouple.load_policy(run)
    expected = [policy(pressures(step))["u"].item() for step in range(12)]
    assert len(set(expected)) == 12

    def play(episode, steps):
        assert [episode.exchange(pressures(n))["u"].item() for n in steps] == pytest.approx(
            [expected[n] for n in steps], abs=1e-6
        )

    with join(file) as first:
        episodes = iter(first)
        play(long := next(episodes), range(6))
        with join(file) as second:
            play(other := next(iter(second)), range(3))
            assert other.seed != long.seed
            with pytest.raises(LinkError, match="diverged at step 3: signal 'p' is not finite"):
                other.exchange({"p": [np.nan, 0]})
        with pytest.raises(LinkError, match="no control 'u'"):
            join(file, {"v": Box(0, 1)})
        for _ in range(35):  # more failures than training would put up with
            with pytest.raises(LinkError, match="diverged at step 0"), join(file) as link:
                next(iter(link)).exchange({"p": [np.inf, 0]})
        with pytest.raises(LinkError, match=r"interval is 0\.2"), join(file, interval=0.2) as link:
            next(iter(link)).exchange(pressures(0))
        play(long, range(6, 12))
        assert long.exchange(pressures(12), truncated=True) is None
        play(next(episodes), range(12))


def test_memory_stays_flat(serve):
    def held(episode, steps):
        for step in steps:
            # Signals far above their usual size are what training keeps steps for.
            assert episode.exchange(pressures(step) | {"growing": 1.02**step / 1e30})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with join(serve()) as link:
        episode = next(iter(link))
        held(episode, range(500))
        tracemalloc.start()
        try:
            before, after = held(episode, range(500, 600)), held(episode, range(600, 1600))
        finally:
            tracemalloc.stop()
    assert after - before < 16 * 1000  # bytes; one array a step would be over 100,000


def test_a_run_of_set_length_is_stopped_and_writes_into_a_new_folder(serve, tmp_path):
    (tmp_path / "episode-0").mkdir()
    serve()
    keys = {"task.episode_steps": 7, "task.params.output": str(tmp_path)}
    with join(serve(keys, "policy-connection-2", force=True), interval=0.2) as link:
        played = []
        for episode in link:
            while episode.exchange(pressures(0)):
                played.append(episode.params["output"])
    assert played == [str(tmp_path / "episode-1")] * 7


def test_what_the_policy_sees_cannot_be_overridden(run):
    with pytest.raises(drlcouple.Error, match=r"agent\.scaling cannot be changed"):
        serve_policy(run, {"agent.scaling": False})
