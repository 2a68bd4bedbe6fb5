"""What Slurm tells of the job in which the server runs."""

from __future__ import annotations

import os
import re

from drlcouple.errors import Error
from drlcouple.system.processes import output_of


def inside_job() -> bool:
    return "SLURM_JOB_ID" in os.environ


def _names(nodes: str) -> list[str]:
    return output_of(["scontrol", "show", "hostnames", nodes]).split()


def job_cpus() -> dict[str, int]:
    """The job's CPUs on each of its nodes."""
    try:
        nodes, listed = os.environ["SLURM_JOB_NODELIST"], os.environ["SLURM_JOB_CPUS_PER_NODE"]
    except KeyError as error:
        raise Error(
            f"the launcher 'slurm' needs an allocation, and {error} is not set. Use "
            "`drlcouple submit`, sbatch or salloc, or pass --set solver.launcher=local."
        ) from None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", listed)  # such as 72(x2),36
    counts = [int(cpus) for cpus, times in runs for _ in range(int(times or 1))]
    return dict(zip(_names(nodes), counts, strict=True))


def job_gpus() -> dict[str, int]:
    """The job's GPUs on each node that has some."""
    job = output_of(["scontrol", "--details", "show", "job", os.environ["SLURM_JOB_ID"]])
    gpus: dict[str, int] = {}
    for nodes, gres in re.findall(r"^ +Nodes=(\S+) CPU_IDs=.* GRES=(.*)$", job, re.MULTILINE):
        # gpu:2(IDX:0-1), or with a type, gpu:a100:2(IDX:0-1)
        if count := sum(map(int, re.findall(r"\bgpu(?::[^:(,]+)?:(\d+)(?=[(,]|$)", gres))):
            gpus |= dict.fromkeys(_names(nodes), count)
    return gpus
