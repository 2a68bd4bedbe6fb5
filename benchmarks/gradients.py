"""The policy-gradient algorithms with their defaults, at equal steps."""

from benchmarks.figures import each, table
from benchmarks.runs import example, gymnasium_keys, last_return

PROBLEMS = {
    "CartPole, 20,000 steps": (None, gymnasium_keys("CartPole-v1") | {"agent.steps": 20_000}),
    "minimal-c, 8,000 steps": (example("minimal-c"), {"solver.count": 2}),
}
STEADIER = {"agent.algo": "ppo", "agent.gae_lambda": 0.97, "agent.learning_rate": 3e-4}


def run(repeats: int) -> str:
    rows = []
    agents = {algo.upper(): {"agent.algo": algo} for algo in ("ppo", "trpo", "a2c", "a3c", "vpg")}
    for name, own in (agents | {"PPO, steadier": STEADIER}).items():
        cells = [
            each([last_return(case, keys | own, seed) for seed in range(repeats)], ".3g")
            for case, keys in PROBLEMS.values()
        ]
        rows.append([name, *cells])
    return table(["Return, by seed", *PROBLEMS], rows)
