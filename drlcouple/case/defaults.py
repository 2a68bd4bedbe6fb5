"""[agent] for one-step designs, where a step is a whole solve and a run has a few hundred.

`benchmarks/designs.py` measures these against random search.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

ROLLOUT_STEPS = 10  # or one for each solver
_ANY = {
    "steps": 300,
    "gamma": 0.0,  # so that a blow-up costs one bad reward, and not a hundred
    "validate_every": 100,
    "validate_episodes": 2,
    "warmup_steps": 30,
}
# Some thirty updates must cross the whole range and narrow the noise, so each is a long stride.
_SAMPLING = {"hidden": [32], "noise": 0.55}
_ONE_STRIDE = _SAMPLING | {"learning_rate": 5e-3, "noise_learning_rate": 0.2}
_OWN: dict[str, dict[str, Any]] = {
    "ppo": {
        **_SAMPLING,
        "learning_rate": 1.5e-3,
        "noise_learning_rate": 0.04,
        "clip": 0.5,
        "max_kl": 1.0,
        "reuse": 2,
    },
    "trpo": _SAMPLING | {"max_kl": 0.3},
    **dict.fromkeys(("a2c", "a3c", "vpg"), _ONE_STRIDE),
}


def agent_defaults(algo: str, keys: Container[str]) -> dict[str, Any]:
    """Those of `keys` that differ from the algorithm's usual defaults."""
    return {key: value for key, value in (_ANY | _OWN.get(algo, {})).items() if key in keys}
