"""Every other feature, at a usual size and at ten times that."""

import time
from collections.abc import Callable, Iterator

import drlcouple
from benchmarks.figures import table
from benchmarks.runs import COMMAND, example, standin_keys, step_milliseconds, trained
from benchmarks.startup import seconds
from drlcouple.store.run import Run

Row = tuple[str, float]


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def training(size: int) -> Iterator[Row]:
    for algo in ("ppo", "dqn", "sac", "td3"):
        for mode in ("sync", "async"):
            warmup = {} if algo == "ppo" else {"warmup_steps": 16}
            keys = standin_keys(
                [151 * size], 400 if warmup else 2400, algo=algo, mode=mode, **warmup
            )
            yield f"{algo.upper()}, {mode}, 151 probes: ms a step", step_milliseconds(None, keys)
    for algo in ("trpo", "a2c", "a3c", "vpg"):
        keys = standin_keys([151 * size], 2400, algo=algo)
        yield f"{algo.upper()}, 151 probes: ms a step", step_milliseconds(None, keys)
    for algo, steps in (("ppo", 1200), ("dqn", 600)):
        keys = standin_keys([151 * size], steps, algo=algo, network="lstm")
        yield f"{algo.upper()} with an LSTM, 151 probes: ms a step", step_milliseconds(None, keys)
    for algo, values in (("ppo", 24), ("sac", 24), ("qlearning", 3)):
        keys = standin_keys([64 * size, values], 400, algo=algo)
        name = f"{algo.upper()}, 64 agents of {values} values: ms a step"
        yield name, step_milliseconds(None, keys)
    keys = standin_keys([3], 300 * size) | {"task": {"design": True}}
    yield "300 designs in one step each: ms a design", step_milliseconds(None, keys)


def checkpoints(size: int) -> Iterator[Row]:
    """Many agents fill the replay buffer quickly."""
    keys = standin_keys(
        [1000, 151], 96 * size, algo="sac", replay_size=96_000 * size, warmup_steps=10**6
    )
    with trained(None, keys) as folder:
        run, name = Run(folder), "a full replay buffer of 96,000 rows"
        saved = run.checkpoint(last=True, state=True)
        yield f"Checkpoint with {name}: s", _timed(lambda: run.save("last", saved))
        steps = saved.facts.steps + 16
        resume = [*COMMAND, "train", folder, "--resume", "--steps", steps]
        yield "`train --resume` from it, for one rollout and a checkpoint: s", seconds(*resume)


def outputs(size: int) -> Iterator[Row]:
    with trained(None, standin_keys([151 * size], 400)) as run:
        with (run / "episodes.csv").open("a") as file:
            for index in range(4, 100_000 * size):
                print(
                    index, 0, 80, index % 7, "truncated", 80 * index, index, 0, sep=",", file=file
                )
        for name, what in (("report", "100,000 episodes"), ("export", "151 probes")):
            yield f"`drlcouple {name}`, {what}: s", seconds(*COMMAND, name, run)
            call = getattr(drlcouple, name)
            call(run)
            yield f"`drlcouple.{name}()`, once imported: s", _timed(lambda: call(run))  # noqa: B023


def bridge(size: int) -> Iterator[Row]:
    sensors = "solver.precice.meshes.Sensor-Mesh.count"
    keys = {sensors: 40 * size, "agent.steps": 800, "agent.validate_every": 0, "solver.count": 1}
    name = "The preCICE example with 40 sensors, solver included: ms a step"
    yield name, step_milliseconds(example("heat-precice"), keys)


def run(repeats: int) -> str:
    """Each figure is one run."""
    rows = [
        [name, f"{usual:.3g}", f"{large:.3g}"]
        for group in (training, checkpoints, outputs, bridge)
        for (name, usual), (_, large) in zip(list(group(1)), list(group(10)), strict=True)
    ]
    return table(["", "Usual size", "Ten times"], rows)
