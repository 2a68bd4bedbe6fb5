"""Whether PPO's reuse of rollouts loses on problems other than the one that it was chosen on."""

from pathlib import Path
from typing import Any

from benchmarks.figures import each, spread, table
from benchmarks.runs import example, gymnasium_keys, last_return

PROBLEMS: dict[str, tuple[Path | None, dict[str, Any]]] = {
    "Pendulum": (None, gymnasium_keys("Pendulum-v1") | {"agent.steps": 20_000}),
    "Kuramoto–Sivashinsky": (
        example("kuramoto-sivashinsky"),
        {"agent.steps": 15_000, "task.symmetries": ""},
    ),
    "Rotating cylinder": (
        example("rotating-cylinder-openfoam"),
        {"agent.steps": 6400, "solver.count": 2},
    ),
}


def run(repeats: int) -> str:
    rows = []
    for name, (case, keys) in PROBLEMS.items():
        for label, own in (("`reuse = 1`", {"agent.reuse": 1}), ("default", {})):
            settings = keys | own | {"agent.algo": "ppo"}
            episodes = 2 if name == "Rotating cylinder" else 10
            returns = [last_return(case, settings, seed, episodes) for seed in range(repeats)]
            steps = f"{keys['agent.steps']:,}"
            rows.append([name, steps, label, each(returns, ".1f"), spread(returns, ".1f")])
    return table(["Problem", "Steps", "PPO", "Return, by seed", "Return"], rows)
