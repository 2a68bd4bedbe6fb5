"""Whether a risk that the controls cause is learned away, and stray blow-ups do no harm."""

from benchmarks.figures import each, table
from benchmarks.hazards import Overheating, Pushing, Strays, tested, trained

STEPS = {"ppo": 12_000, "sac": 5_000}
CASES = {
    "Pushing": (Pushing, 0.1),
    "Overheating": (Overheating, 0.1),
    "Strays": (Strays, 0.1),
    "Strays, undisturbed": (Strays, 0.0),
}


def run(repeats: int) -> str:
    rows = []
    for algo, steps in STEPS.items():
        for name, (kind, chance) in CASES.items():
            seeds = range(min(repeats, 3))
            learners = (trained(kind, chance, algo=algo, steps=steps, seed=seed) for seed in seeds)
            returns, risks = zip(*(tested(kind, one.actor) for one in learners), strict=True)
            at_risk = "" if kind is Strays else each(100 * risk for risk in risks)
            rows.append([algo.upper(), f"{steps:,}", name, each(returns, ".4g"), at_risk])
    return table(["Agent", "Steps", "Problem", "Return, by seed", "Episodes at risk, %"], rows)
