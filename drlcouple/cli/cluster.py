"""The command that hands a run to a cluster's scheduler."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path
from typing import Any

import click

from drlcouple.cli.options import PATH, overrides, training_options
from drlcouple.errors import Error


@click.command()
@click.argument("case", type=PATH)
@click.argument("sbatch", nargs=-1, metavar="[-- SBATCH_OPTION...]")
@click.option("--time", required=True, help="Each job's time limit, such as 24:00:00.")
@click.option(
    "--warning",
    type=click.IntRange(1, 65535),
    help="Seconds before the limit at which to save and stop.  [default: up to 300]",
)
@click.option(
    "--requeues",
    type=click.IntRange(min=0),
    default=100,
    show_default=True,
    help="How often the job may queue itself again.",
)
@click.option("--dry-run", is_flag=True, help="Print the batch script, and do nothing else.")
@training_options
def submit(
    case: Path,
    sbatch: tuple[str, ...],
    time: str,
    warning: int | None,
    requeues: int,
    dry_run: bool,
    out: Path | None,
    init_from: Path | None,
    resume: bool,
    take_edits: bool,
    assignments: tuple[str, ...],
    **options: Any,
) -> None:
    """Train CASE in a Slurm job that queues itself again until the run is complete."""
    from drlcouple.launch.cluster.batch import batch_script, job_options
    from drlcouple.store.folder import DEFAULT_HOME, new_folder
    from drlcouple.training.submitting import queue, vetted

    changes = overrides(assignments, options)
    loaded, out, wanted = vetted(case, out, changes, init_from, resume, take_edits)
    job = job_options(loaded, time, warning, sbatch)
    named = out if out and wanted else case
    train = [str(named.absolute()), *(f"--set={text}" for text in assignments)]
    train += [f"--{name}={value}" for name, value in options.items() if value is not None]
    train += [f"--init-from={init_from.absolute()}"] if init_from else []
    script = batch_script((out or DEFAULT_HOME / "NEW").absolute(), job, train, requeues)
    if dry_run:
        click.echo(script, nl=False)
        return
    if not shutil.which("sbatch"):
        raise Error("there is no sbatch on PATH: `submit` needs Slurm. Elsewhere, use `train`.")
    run = (out or new_folder(loaded)).absolute()
    number = queue(run, batch_script(run, job, train, requeues), resume, wanted)
    log = shlex.quote(str(run / "logs" / "slurm.log"))
    click.echo(f"Submitted job {number}. Run folder: {run}")
    click.echo(f"Follow it with: tail -F {log}\nStop it with: scancel {number}")


COMMANDS = [submit]
