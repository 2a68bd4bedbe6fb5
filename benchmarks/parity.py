"""Compare each algorithm with Stable-Baselines3's, at equal steps on Gymnasium's classic tasks.

Every final policy plays the same test episodes, without noise. An algorithm passes if its mean
over the seeds is below the peer's by no more than the peer's standard deviation, and by no more
than a tenth.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.noise import NormalActionNoise

from benchmarks.figures import each, table
from benchmarks.peer import NAME
from benchmarks.runs import gymnasium_keys, last_return
from drlcouple.case.reading import load_case
from drlcouple.task.episode import Plan

PEER = "peer"
SIDES = (PEER, "sync", "async")
# Those of `eval`
TEST_SEEDS = [Plan("test", (index,)).draw()[0] for index in range(20)]


class Contest(NamedTuple):
    env_id: str
    steps: int
    peer: dict[str, Any]  # where Stable-Baselines3 departs from its defaults


# The peer has its defaults or the RL Zoo's settings, whichever did better on a seed not reported.
CONTESTS = {
    "ppo": Contest("CartPole-v1", 20_480, {}),
    "dqn": Contest(
        "CartPole-v1",
        20_000,
        {
            "learning_rate": 2.3e-3,
            "batch_size": 64,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "target_update_interval": 10,
            "train_freq": 256,
            "gradient_steps": 128,
            "exploration_fraction": 0.16,
            "exploration_final_eps": 0.04,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "sac": Contest(
        "Pendulum-v1", 5000, {"learning_rate": 1e-3, "policy_kwargs": {"net_arch": [128, 128]}}
    ),
    "td3": Contest(
        "Pendulum-v1",
        8000,
        {
            "gamma": 0.98,
            "action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)),
            "policy_kwargs": {"net_arch": [128, 128]},
        },
    ),
}


def peer_returns(algo: str, contest: Contest, seed: int) -> list[float]:
    kind = getattr(stable_baselines3, algo.upper())
    # The library adds to the table of policy settings that it is given.
    options = contest.peer | {"policy_kwargs": dict(contest.peer.get("policy_kwargs", {}))}
    model = kind("MlpPolicy", contest.env_id, seed=seed, device="cpu", **options)
    model.learn(contest.steps)
    env, returns = gymnasium.make(contest.env_id), []
    for test_seed in TEST_SEEDS:
        observation, _ = env.reset(seed=test_seed)
        total, terminated, truncated = 0.0, False, False
        while not (terminated or truncated):
            action, _ = model.predict(observation, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
        returns.append(total)
    return returns


def own_keys(algo: str, contest: Contest, mode: str) -> dict[str, Any]:
    """All defaults."""
    agent = {"agent.algo": algo, "agent.mode": mode, "agent.steps": contest.steps}
    return gymnasium_keys(contest.env_id) | agent


def score(algo: str, side: str, seed: int, results: Path) -> float:
    """One policy's mean test return, from `results` if it is there with the same settings."""
    contest, file = CONTESTS[algo], results / f"{algo}-{side}-{seed}.json"
    keys = {} if side == PEER else own_keys(algo, contest, side)
    settings = repr(load_case(None, keys).tables() if keys else contest)
    result = json.loads(file.read_text()) if file.exists() else {}
    if result.get("settings") != settings:
        if keys:
            mean = last_return(None, keys, seed, len(TEST_SEEDS))
        else:
            mean = statistics.fmean(peer_returns(algo, contest, seed))
        file.write_text(json.dumps(result := {"settings": settings, "return": mean}))
    print(f"{file.stem}: {result['return']:.1f}", file=sys.stderr, flush=True)
    return float(result["return"])


def pass_mark(peer: Sequence[float]) -> float:
    """Our own spread has no part in it, and an unsteady peer lowers it by a tenth at most."""
    mean = statistics.fmean(peer)
    return mean - min(statistics.stdev(peer), abs(mean) / 10)


def report(scores: dict[tuple[str, str], list[float]]) -> bool:
    """Print the table. True if nothing missed its pass mark."""
    rows = []
    for (algo, side), values in scores.items():
        mean, verdict = statistics.fmean(values), ["", ""]
        if side != PEER and (algo, PEER) in scores:
            mark = pass_mark(scores[algo, PEER])
            verdict = [f"{mark:.0f}", "yes" if mean >= mark else "no"]
        name = NAME if side == PEER else f"drlcouple, {side}"
        summary = f"{mean:.0f} ± {statistics.stdev(values):.0f}"
        rows.append([algo.upper(), name, summary, each(values), *verdict])
    header = ["Algorithm", "Trained by", "Mean ± s.d.", "Each seed", "Pass mark", "Passes"]
    print(table(header, rows))
    return all(row[-1] != "no" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="keeps each result, so none is run twice")
    parser.add_argument("--algos", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options = parser.parse_args()
    if len(set(options.seeds)) < 2:
        parser.error("a standard deviation needs at least two --seeds")
    options.results.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    scores = {
        (algo, side): [score(algo, side, seed, options.results) for seed in options.seeds]
        for algo in options.algos
        for side in options.sides
    }
    sys.exit(0 if report(scores) else 1)


if __name__ == "__main__":
    main()
