"""Throw-away training runs."""

import contextlib
import csv
import io
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from drlcouple.evaluation.evaluate import evaluate
from drlcouple.system.shipped import shipped
from drlcouple.training.train import train

COMMAND = [sys.executable, "-m", "drlcouple"]


def example(name: str) -> Path:
    return shipped("examples") / name / "case.toml"


def script(name: str, *arguments: object) -> list[str]:
    """The command that runs a solver of this folder."""
    return [sys.executable, str(Path(__file__).with_name(name)), *map(str, arguments)]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="drlcouple-bench-") as folder:
        yield Path(folder) / "run"


@contextlib.contextmanager
def trained(case: Path | None, keys: Mapping[str, Any], **options: Any) -> Iterator[Path]:
    with scratch() as folder:
        with contextlib.redirect_stdout(io.StringIO()):
            train(case, folder, overrides=keys, **options)
        yield folder


def gymnasium_keys(env_id: str) -> dict[str, Any]:
    return {"solver.command": f"{{python}} -m drlcouple gym {env_id}", "solver.count": 1}


def standin_keys(shape: list[int], steps: int, **agent: Any) -> dict[str, Any]:
    """Two idle stand-ins. A signal of two axes has a row for each agent."""
    per_agent = len(shape) == 2
    return {
        "solver.command": script("standin.py", *["--per-agent"] * per_agent, "--shape", *shape),
        "solver.count": 2,
        "task": {"episode_steps": 80, "per_agent": per_agent},
        "agent": {"steps": steps, "validate_every": 0} | agent,
    }


def step_milliseconds(case: Path | None, keys: Mapping[str, Any]) -> float:
    with trained(case, keys) as run:
        figures = summary(run)
    return float(1000 * figures["seconds"] / figures["steps"])


def last_return(case: Path | None, keys: Mapping[str, Any], seed: int, episodes: int = 10) -> float:
    """Train without validation, and test the last policy."""
    with trained(case, {**keys, "agent.seed": seed, "agent.validate_every": 0}) as run:
        return float(evaluate(run, episodes=episodes, last=True, only="policy")["return"])


def summary(run: Path) -> dict[str, Any]:
    return dict(json.loads((run / "summary.json").read_text()))


def column(run: Path, table: str, name: str) -> list[float]:
    with (run / f"{table}.csv").open(newline="") as file:
        return [float(row[name]) for row in csv.DictReader(file)]
