"""Whether a risk that the controls cause is learned away, and stray blow-ups do no harm."""

from benchmarks.figures import each, table
from benchmarks.hazards import Overheating, Pushing, Strays, tested, trained

STEPS = 12_000
SEEDS = range(5, 8)  # the method was revised after a look at earlier ones
CASES = {
    "Pushing": (Pushing, 0.1),
    "Overheating": (Overheating, 0.1),
    "Strays": (Strays, 0.1),
    "Strays, undisturbed": (Strays, 0.0),
}


def run(repeats: int) -> str:
    rows = []
    for algo in ("ppo", "sac"):
        for name, (kind, chance) in CASES.items():
            seeds = SEEDS[:repeats]
            learners = (trained(kind, chance, algo=algo, steps=STEPS, seed=seed) for seed in seeds)
            returns, risks = zip(*(tested(kind, one.actor) for one in learners), strict=True)
            at_risk = "" if kind is Strays else each(100 * risk for risk in risks)
            rows.append([algo.upper(), name, each(returns, ".4g"), at_risk])
    return table(["Agent", "Problem", "Return, by seed", "Episodes at risk, %"], rows)
