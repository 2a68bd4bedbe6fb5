"""Options that several commands take."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SET = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key of the case file, such as agent.gamma=0.97.",
)


def training_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        [
            click.option("--algo", help="The algorithm.  [default: ppo]"),
            click.option("--mode", type=click.Choice(["sync", "async"]), help="[default: sync]"),
            click.option("--solvers", type=COUNT, help="How many solvers to train on."),
            click.option(
                "--steps", metavar="N", help="Control steps to train for, over all solvers."
            ),
            click.option("--seed", type=click.IntRange(min=0), help="[default: 0]"),
            click.option("--out", type=PATH, help="The run folder.  [default: a new one in runs/]"),
            click.option("--resume", is_flag=True, help="Go on with that run, if it has begun."),
            click.option(
                "--take-edits", is_flag=True, help="With --resume: take the case's edits since."
            ),
            click.option(
                "--init-from", type=PATH, help="Start from this run's weights and scaling."
            ),
            click.option("--device", help="Where the agent runs, such as cuda.  [default: cpu]"),
            SET,
        ]
    ):
        command = option(command)
    return command


def overrides(assignments: tuple[str, ...], options: dict[str, Any]) -> dict[str, Any]:
    from drlcouple.case.reading import parse_overrides, with_options

    return with_options(parse_overrides(assignments), options)
