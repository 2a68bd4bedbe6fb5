"""`submit`: a Slurm batch job that trains, and queues itself again at its time limit."""

from __future__ import annotations

import math
import re
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from drlcouple.case.settings import Case
from drlcouple.errors import Error

_WARNING_SECONDS = 300
_SIZE_OPTION = re.compile(r"-[Nn]|--nodes\b|--ntasks\b")
_SCRIPT = """\
#!/bin/bash
{directives}

{train} &
server=$!
# Slurm signals only this shell, and each signal ends a wait.
trap 'kill -USR1 $server' USR1
trap 'cancelled=1; kill -TERM $server' TERM
cancelled=0
while kill -0 $server 2>/dev/null; do wait $server; done
wait $server
status=$?

if ((status == {warned} && !cancelled)); then
    if [[ ! -e {checkpoint} ]]; then
        echo "Not queued again: the time was up before the first step." >&2
    elif ((${{SLURM_RESTART_COUNT:-0}} >= {requeues})); then
        echo "Not queued again: the job has had its {requeues} requeues." >&2
    else
        echo "The time is nearly up. Queueing the job again."
        exec scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit $status
"""


def limit_seconds(time: str) -> int:
    """Slurm's six ways to write a time limit, which it rounds up to minutes."""
    days, dash, clock = time.rpartition("-")
    if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}", time) or not time.strip("0:-"):
        raise Error(f"--time takes MINUTES, HOURS:MM:SS or DAYS-HOURS; got {time!r}")
    fields = [int(field) for field in clock.split(":")]
    units = (3600, 60, 1) if dash or len(fields) == 3 else (60, 1)
    seconds = 86400 * int(days or 0) + sum(n * u for n, u in zip(fields, units, strict=False))
    return 60 * math.ceil(seconds / 60)


def job_options(case: Case, time: str, warning: int | None, own: Sequence[str]) -> list[str]:
    """For sbatch. The user's `own` come last, and so prevail."""
    solver, limit = case.solver, limit_seconds(time)
    if solver.hosts:
        raise Error("solver.hosts is set, but Slurm chooses the hosts: pass --set solver.hosts=''")
    warning = warning or min(_WARNING_SECONDS, max(60, limit // 4))
    if warning >= limit:
        raise Error(f"a --warning of {warning} s leaves no time to train in a job of {limit} s")
    options = [f"--time={time}", f"--signal=B:USR1@{warning}", "--requeue", "--export=ALL"]
    if solver.launcher == "local":
        options.append("--nodes=1")
    if solver.count and solver.precice:  # whose processes must share a node
        options += [f"--ntasks={solver.count}", f"--cpus-per-task={solver.processes}"]
    elif solver.count:
        options.append(f"--ntasks={solver.count * solver.ranks}")
    elif not any(map(_SIZE_OPTION.match, own)):
        raise Error("say how large the job is: --solvers N, or after `--`, --nodes or --ntasks")
    return [*options, *([shlex.join(own)] if own else [])]


def batch_script(run: Path, options: Sequence[str], train: Sequence[str], requeues: int) -> str:
    """`train` holds the arguments of `drlcouple train`, but for the run's folder."""
    # In a file's name Slurm reads % as a pattern, and drops backslashes.
    log = str(run / "logs" / "slurm.log").replace("%", "%%")
    place = [f"--job-name={run.name}", f"--chdir={Path.cwd()}", f"--output={log}"]
    directives = [*map(shlex.quote, place), "--open-mode=append", *options]
    for line in directives:
        if re.search(r"[\n\r\\]", line):
            raise Error(f"Slurm cannot take a line break or a backslash, as in {line!r}")
    command = [sys.executable, "-m", "drlcouple", "train", *train, f"--out={run}", "--resume"]
    return _SCRIPT.format(
        directives="\n".join(f"#SBATCH {line}" for line in directives),
        train=shlex.join(command),
        warned=128 + signal.SIGUSR1,
        checkpoint=shlex.quote(str(run / "last.safetensors")),
        requeues=requeues,
    )
