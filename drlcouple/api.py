"""What the command line does, as functions. Each imports the server only when it is called."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from drlcouple.errors import Error
from drlcouple.system.messages import show_messages

if TYPE_CHECKING:
    from drlcouple.deployment.function import CallablePolicy


@contextlib.contextmanager
def _as_the_command() -> Iterator[None]:
    """A full disk or a folder in the way is as much the user's to put right as anything."""
    try:
        yield
    except OSError as error:
        raise Error(str(error)) from error


@_as_the_command()
def train(
    case: Path | str | None,
    out: Path | str | None = None,
    *,
    algo: str | None = None,
    mode: Literal["sync", "async"] | None = None,
    solvers: int | None = None,
    steps: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    init_from: Path | str | None = None,
    resume: bool = False,
    take_edits: bool = False,
    launch: bool = True,
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """`drlcouple train`, or `drlcouple serve` without `launch`. Returns the run folder.

    `overrides` are the keys of `--set`, as in `{"agent.gamma": 0.97}`.
    """
    from drlcouple.case.reading import with_options
    from drlcouple.training.train import train

    _show_messages()
    named = {"algo": algo, "mode": mode, "steps": steps, "seed": seed, "device": device}
    keys = with_options(overrides or {}, named | {"solvers": solvers})
    run = train(
        _path(case),
        _path(out),
        overrides=keys,
        launch=launch,
        init_from=_path(init_from),
        resume=resume,
        take_edits=take_edits,
    )
    return run.folder


@_as_the_command()
def evaluate(
    run: Path | str,
    case: Path | str | None = None,
    episodes: int | None = None,
    save: Path | str | None = None,
    fields: bool = False,
    *,
    constants: Sequence[Mapping[str, float]] = (),
    last: bool = False,
    force: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """`drlcouple eval`. Returns what `--json` prints."""
    from drlcouple.evaluation.evaluate import evaluate

    _show_messages()
    return evaluate(
        run,
        case,
        episodes,
        save,
        fields,
        constants=constants,
        last=last,
        force=force,
        overrides=overrides,
    )


@_as_the_command()
def best_design(run: Path | str) -> dict[str, Any]:
    """The best `design` that a run has evaluated so far, and its `value`."""
    from drlcouple.store.designs.ranking import Ranking
    from drlcouple.store.run import Run

    if best := Ranking.of(Run(Path(run)).folder).best():
        return best
    raise Error(f"{run} holds no design: it has no task.design, or no healthy step yet")


@_as_the_command()
def load_policy(run: Path | str, *, last: bool = False) -> CallablePolicy:
    """The best policy, as `controls = policy(signals)`. `policy.reset()` starts an episode."""
    from drlcouple.deployment.function import CallablePolicy

    return CallablePolicy(Path(run), last)


@_as_the_command()
def report(*runs: Path | str, out: Path | str | None = None) -> Path:
    """`drlcouple report`. Returns the page's path."""
    from drlcouple.reporting import write_report

    return write_report([Path(run) for run in runs], _path(out))


@_as_the_command()
def export(run: Path | str, out: Path | str | None = None, *, last: bool = False) -> Path:
    """`drlcouple export`. Returns the ONNX file's path."""
    from drlcouple.deployment.export import export_policy

    return export_policy(Path(run), _path(out), last)


def _path(given: Path | str | None) -> Path | None:
    return None if given is None else Path(given)


def _show_messages() -> None:
    """Such as where solvers should connect. A program that has set up logging keeps its own."""
    if not logging.getLogger("drlcouple").hasHandlers():
        show_messages()
