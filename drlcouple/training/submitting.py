"""`submit`: checking a run before it waits for hours, and handing it to Slurm."""

from __future__ import annotations

import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drlcouple.case.reading import load_case
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.preparation import check_paths
from drlcouple.store.folder import claimed
from drlcouple.store.origin import TEMPLATE
from drlcouple.store.run import Run
from drlcouple.system.files import write_atomically
from drlcouple.system.processes import output_of
from drlcouple.training.resuming import Resumption, adopt, check_options, resumption, run_to_resume
from drlcouple.training.train import vet


def vetted(
    file: Path,
    out: Path | None,
    overrides: Mapping[str, Any],
    init_from: Path | None,
    resume: bool,
    take_edits: bool,
) -> tuple[Case, Path | None, Resumption | None]:
    """The case that the job will train, its folder if that is settled, and how a run goes on."""
    check_options(resume, take_edits)
    out = run_to_resume(file, out) if resume else out
    if not (resume and out and Run.begun(out)):
        vet(case := load_case(file, overrides), init_from, out=out)
        return case, out, None
    wanted = resumption(run := Run(out), file, overrides, init_from, take_edits)
    check_paths(wanted.case, TEMPLATE not in wanted.files and run.template.exists())
    return wanted.case, out, wanted


def queue(run: Path, script: str, resume: bool, wanted: Resumption | None) -> str:
    """Returns the job's number."""
    with claimed(run, reuse=resume):
        lock, *earlier = run.iterdir()
        (run / "logs").mkdir(exist_ok=True)
        if wanted:  # now, so that no edit during the wait can stop the job
            adopt(Run(run), wanted, launch=False)
        # It holds the command line, and with that any variables for the solver.
        write_atomically(run / "job.sbatch", script.encode(), stat.S_IRWXU)
    try:
        return output_of(["sbatch", "--parsable", str(run / "job.sbatch")]).split(";")[0].strip()
    except Error:
        if not earlier:  # so that the corrected command can have the same --out
            (run / "logs").rmdir()
            (run / "job.sbatch").unlink()
            lock.unlink()
        raise
