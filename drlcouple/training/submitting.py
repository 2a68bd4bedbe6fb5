"""`submit`: checking a run before it waits for hours, and handing it to Slurm."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drlcouple.case.reading import load_case
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.preparation import check_paths
from drlcouple.store.folder import claimed
from drlcouple.store.run import Run, template_serves
from drlcouple.system.processes import output_of
from drlcouple.training.resuming import resumed_case, run_to_resume
from drlcouple.training.train import vet


def vetted(
    file: Path, out: Path | None, overrides: Mapping[str, Any], init_from: Path | None, resume: bool
) -> tuple[Case, Path | None]:
    """The case that the job will train, and the run's folder if that is settled."""
    out = run_to_resume(file, out) if resume else out
    if resume and out and Run.begun(out):
        case = resumed_case(run := Run(out), file, overrides)
        check_paths(case, template_serves(run, case))
    else:
        vet(case := load_case(file, overrides), init_from)
    return case, out


def queue(run: Path, script: str, resume: bool) -> str:
    """Returns the job's number."""
    with claimed(run, reuse=resume):
        lock, *earlier = run.iterdir()
        (run / "logs").mkdir(exist_ok=True)
        (run / "job.sbatch").write_text(script)
    try:
        return output_of(["sbatch", "--parsable", str(run / "job.sbatch")]).split(";")[0].strip()
    except Error:
        if not earlier:  # so that the corrected command can have the same --out
            (run / "logs").rmdir()
            (run / "job.sbatch").unlink()
            lock.unlink()
        raise
