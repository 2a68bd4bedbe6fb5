"""The command line. Each command imports what it needs, so that --help is quick."""

from __future__ import annotations

import json
import logging
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import click

from drlcouple.errors import Error

_PATH = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)
_SET = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key of the case file, such as agent.gamma=0.97.",
)
_SHORTHANDS = {
    "algo": "agent.algo",
    "mode": "agent.mode",
    "steps": "agent.steps",
    "seed": "agent.seed",
    "device": "agent.device",
    "solvers": "solver.count",
    "listen": "solver.listen",
}


class _Messages(logging.Handler):
    """Looks its stream up each time, since the live display swaps it."""

    def __init__(self, stream: Callable[[], TextIO]) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno > logging.INFO else self._stream()
        print(record.getMessage(), file=stream, flush=True)


def _show_messages(stdout_is_data: bool = False) -> None:
    logger = logging.getLogger("drlcouple")
    logger.handlers = [_Messages(lambda: sys.stderr if stdout_is_data else sys.stdout)]
    logger.setLevel(logging.INFO)


class _Stopped(BaseException):
    """Raised by a signal, so that a run saves and stops its solvers as after any error."""


def _stop(number: int, frame: object) -> None:
    raise _Stopped(number)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    _show_messages()
    try:
        commands()
    except (Error, OSError) as error:
        sys.exit(f"Error: {error}")
    except _Stopped as stopped:
        print(f"Stopped by {signal.Signals(stopped.args[0]).name}.", file=sys.stderr)
        sys.exit(128 + stopped.args[0])


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="drlcouple")
def commands() -> None:
    """Train reinforcement-learning controllers on the CFD solver that you already use."""


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(
        [
            click.option("--algo", help="The algorithm.  [default: ppo]"),
            click.option("--mode", type=click.Choice(["sync", "async"]), help="[default: sync]"),
            click.option("--solvers", type=_COUNT, help="How many solvers to train on."),
            click.option(
                "--steps", metavar="N", help="Control steps to train for, over all solvers."
            ),
            click.option("--seed", type=click.IntRange(min=0), help="[default: 0]"),
            click.option(
                "--out", type=_PATH, help="The run folder.  [default: a new one in runs/]"
            ),
            click.option(
                "--init-from", type=_PATH, help="Start from this run's weights and scaling."
            ),
            click.option("--device", help="Where the agent runs, such as cuda.  [default: cpu]"),
            _SET,
        ]
    ):
        command = option(command)
    return command


def _overrides(assignments: tuple[str, ...], options: dict[str, Any]) -> dict[str, Any]:
    from drlcouple.case import parse_overrides

    given = {_SHORTHANDS[name]: value for name, value in options.items() if value is not None}
    return parse_overrides(assignments) | given


def _train(
    launch: bool,
    case: Path | None,
    out: Path | None,
    init_from: Path | None,
    assignments: tuple[str, ...],
    **options: Any,
) -> None:
    from drlcouple import training
    from drlcouple.case import load_case

    loaded = load_case(case, _overrides(assignments, options))
    run = training.train(loaded, out, launch=launch, init_from=init_from)
    click.echo(f"Done. Test the policy with: drlcouple eval {shlex.quote(str(out or run.folder))}")


@commands.command()
@click.argument("case", type=_PATH)
@_training_options
def train(**options: Any) -> None:
    """Launch the solvers of CASE and train on them."""
    _train(True, **options)


@commands.command()
@click.argument("case", type=_PATH, required=False)
@_training_options
@click.option(
    "--listen", metavar="HOST[:PORT]", help="Take solvers over encrypted TCP on this address."
)
def serve(**options: Any) -> None:
    """Train on solvers that you start yourself. Needs no case file."""
    _train(False, **options)


@commands.command("eval")
@click.argument("run", type=_PATH)
@click.option("--case", type=_PATH, help="Use this case's solver and episode length.")
@click.option("--episodes", type=_COUNT, help="[default: 4]")
@click.option("--last", is_flag=True, help="Use the last policy rather than the best.")
@click.option("--force", is_flag=True, help="Accept another control interval, shape or bound.")
@click.option("--save", type=_PATH, help="Write each episode's trajectory into this folder.")
@click.option("--fields", is_flag=True, help="Ask the solver to write its fields there too.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@_SET
def evaluate(as_json: bool, assignments: tuple[str, ...], **options: Any) -> None:
    """Compare the policy of RUN with no control, on test episodes."""
    from drlcouple import evaluation

    _show_messages(stdout_is_data=as_json)
    result = evaluation.evaluate(**options, overrides=_overrides(assignments, {}))
    if as_json:
        click.echo(json.dumps(result, indent=2))
        return
    click.echo(f"{'seed':>10} {'policy':>12} {'baseline':>12}")
    for pair in zip(result["episodes"], result["baseline_episodes"], strict=True):
        marks = [f"{e['return']:.5g}{' (diverged)' * (e['end'] == 'diverged')}" for e in pair]
        click.echo(f"{pair[0]['seed']:>10} {marks[0]:>12} {marks[1]:>12}")
    click.echo(f"{'mean':>10} {result['return']:>12.5g} {result['baseline_return']:>12.5g}")


@commands.command()
@click.option("--example", required=True, help="The example to copy, such as cylinder.")
@click.argument("folder", type=_PATH, required=False)
def init(example: str, folder: Path | None) -> None:
    """Copy an example into FOLDER, by default a folder of the example's name."""
    from drlcouple.shipped import copy_example

    folder = folder or Path(example)
    copy_example(example, folder)
    click.echo(f"Train it with: drlcouple train {shlex.quote(str(folder / 'case.toml'))}")


@commands.command()
@click.argument("adapter", type=click.Choice(["c", "openfoam", "flexi"]))
@click.option("--prefix", type=_PATH, help="Where to install.  [default: the cache]")
def build(adapter: str, prefix: Path | None) -> None:
    """Compile ADAPTER against the active installation, and print the variables that find it."""
    from drlcouple.build import build

    _show_messages(stdout_is_data=True)
    for name, value in build(adapter, os.environ, prefix).items():
        click.echo(f"export {name}={shlex.quote(value)}")


@commands.command()
@click.argument("env_id")
@click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="For gymnasium.make."
)
def gym(env_id: str, assignments: tuple[str, ...]) -> None:
    """Run the Gymnasium environment ENV_ID as a solver."""
    from drlcouple.case import parse_overrides
    from drlcouple.gym.solver import run_environment

    # Here a signal must not look like an error, which the server would count as a divergence.
    for number in signal.valid_signals():
        if signal.getsignal(number) is _stop:
            signal.signal(number, signal.SIG_DFL)
    run_environment(env_id, parse_overrides(assignments))
