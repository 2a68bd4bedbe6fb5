"""The programs that start an instance's ranks: MPICH's and Open MPI's mpiexec, and srun.

They only bring ranks to hosts. What differs between them and their versions, which is binding,
GPUs and exit statuses, is left to `node.py`.
"""

from __future__ import annotations

import re
import secrets
import shutil
import signal
from collections.abc import Mapping, Sequence

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.cluster import slurm
from drlcouple.launch.cluster.hosts import Portion, is_here, launcher_kind
from drlcouple.launch.cluster.node import ALLOCATION_VARIABLES
from drlcouple.system.processes import output_of

# A job's own request, which srun would take for that of each step.
_JOB_REQUEST = re.compile(
    r"SRUN_CPUS_PER_TASK|SLURM_(NTASKS|NPROCS|NNODES|JOB_NUM_NODES|CPUS_PER_|TRES_|MEM_|CPU_BIND|"
    r"GPUS|GPU_BIND|GRES|STEP_GRES|DISTRIBUTION|EXACT|EXCLUSIVE|HINT|HOSTFILE)"
)
_OF_THIS_HOST = re.compile(r"HOSTNAME$|(PBS|SLURMD?|OMPI)_")  # Open MPI passes on its own


class Engine:
    """Starts one process on this machine, directly."""

    rank_variables: tuple[str, ...] = ()
    remote = False  # whether ranks may run where the server's private folder is not seen
    spacing = 0.0  # seconds between two starts on a host
    tracks = False  # whether it finds and ends whatever a rank has started

    def launch(
        self, parts: Sequence[Portion], env: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The words that go before a command, to run it once for each process, and their `env`."""
        return [], dict(env)

    def status(self, own: int, first: int | None, ranks: int) -> int:
        """An instance's exit status, from the engine's `own` and that of the `first` failed rank.

        Once a rank has failed, an engine kills the others, and may report their end instead.
        """
        return own if first is None else first


class _Mpiexec(Engine):
    """Any mpiexec, on this machine."""

    rank_variables = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")

    def __init__(self, words: list[str], hosts: Mapping[str, int], local: bool) -> None:
        self._words, self._hosts, self._local = words, hosts, local
        self.remote = not all(map(is_here, hosts))
        self.spacing = 0.1 if self.remote else 0.0  # sshd turns away over ten logins at a time

    def launch(
        self, parts: Sequence[Portion], env: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        if self._local:
            env = {name: text for name, text in env.items() if name not in ALLOCATION_VARIABLES}
        elif slurm.inside_job():  # where mpiexec starts its own helpers with srun
            env = {**env, "SLURM_OVERLAP": "1"}
        hosts = ",".join(f"{part.host}:{part.size}" for part in parts)
        count = ["-n", str(sum(part.size for part in parts))]
        return [*self._words, *self._options(hosts, env), *count], dict(env)

    def _options(self, hosts: str, env: Mapping[str, str]) -> list[str]:
        return []


class _Hydra(_Mpiexec):
    """The mpiexec of MPICH, and of Intel MPI and MVAPICH, which are built on it."""

    def _options(self, hosts: str, env: Mapping[str, str]) -> list[str]:
        return [] if self._local else ["-hosts", hosts]

    def status(self, own: int, first: int | None, ranks: int) -> int:
        if first is None and ranks == 1 and own in (signal.SIGKILL, signal.SIGTERM):
            return -own  # of several ranks, it could be the code given to MPI_Abort
        return super().status(own, first, ranks)


class _OpenMpi(_Mpiexec):
    def launch(
        self, parts: Sequence[Portion], env: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        # Several that start and end at once would make and remove one folder under each other.
        session = f"{env.get('TMPDIR', '/tmp')}/ompi.{secrets.token_hex(4)}"
        own = {"OMPI_MCA_orte_top_session_dir": session}
        if any(part.total > self._hosts[part.host] for part in parts):
            own["OMPI_MCA_mpi_yield_when_idle"] = "1"  # it knows nothing of the other instances
        return super().launch(parts, {**own, **env})

    def _options(self, hosts: str, env: Mapping[str, str]) -> list[str]:
        names = [n for n in env if self.remote and n.isidentifier() and not _OF_THIS_HOST.match(n)]
        return ["--host", hosts, *(word for name in names for word in ("-x", name))]

    def status(self, own: int, first: int | None, ranks: int) -> int:
        """After MPI_Abort it sends TERM to all ranks, which then seem to be ended from outside."""
        return own if first is None or (own and first == -signal.SIGTERM) else first


class _Srun(Engine):
    """Job steps that overlap: each sees all that the job has on its nodes, and takes its part.

    Steps that own their resources wait for each other's memory and GPUs, for the clean-up of the
    step before, and for ever if the server itself runs in a step.
    """

    rank_variables = ("SLURM_PROCID",)
    remote = tracks = True

    def __init__(self, hosts: Mapping[str, int], pmi: str) -> None:
        self._hosts, self._pmi, self._gpus = hosts, pmi, slurm.job_gpus()

    def launch(
        self, parts: Sequence[Portion], env: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        nodes = [part.host for part in parts for _ in range(part.size)]
        words = ["srun", "--job-name=solver", "--overlap", "--mem=0", "--cpu-bind=none"]
        words += ["--export=ALL", "--kill-on-bad-exit=1", "--wait=0", f"--ntasks={len(nodes)}"]
        if len(parts) == 1:
            words += ["--nodes=1", f"--nodelist={nodes[0]}"]
        else:
            words += ["--distribution=arbitrary", f"--nodelist={','.join(nodes)}"]
        if any(part.size > self._hosts[part.host] for part in parts):
            words.append("--overcommit")
        if self._gpus:
            gpus = min(self._gpus.get(part.host, 0) for part in parts)
            words.append(f"--gres=gpu:{gpus}" if gpus else "--gres=none")
        if pmi := self._pmi if len(nodes) > 1 else "none":
            words.append(f"--mpi={pmi}")
        return words, {name: text for name, text in env.items() if not _JOB_REQUEST.match(name)}

    def status(self, own: int, first: int | None, ranks: int) -> int:
        """Slurm answers MPI_Abort with KILL, so that alone is no sign of an outside cause.

        `node.py` records a KILL only if it struck the rank and not the whole step.
        """
        if ranks > 1 and first is None and own == 128 + signal.SIGKILL:
            return 1
        return super().status(own, first, ranks)


def choose_engine(case: Case, hosts: Mapping[str, int], env: Mapping[str, str]) -> Engine:
    kind, parallel = launcher_kind(case), case.solver.ranks > 1
    if kind == "local" and not parallel:
        return Engine()
    name, *options = case.words("mpiexec") or [""]
    program = shutil.which(name, path=env["PATH"])
    if kind == "slurm":
        asked = parallel and program and "SLURM_MPI_TYPE" not in env
        engine_type = _mpiexec_engine(program, env) if asked and program else _Mpiexec
        return _Srun(hosts, {_Hydra: "pmi2", _OpenMpi: "pmix"}.get(engine_type, ""))
    if not program:
        raise Error(f"solver.mpiexec: there is no {name!r} on the solver's PATH. Load its MPI.")
    engine_type = _mpiexec_engine(program, env)
    # By its whole path, Open MPI finds itself on the other hosts too.
    engine = engine_type([program, *options], hosts, kind == "local")
    if engine.remote and engine_type is _Mpiexec:
        raise Error(f"{program} is neither Open MPI's nor MPICH's, so it cannot be given hosts")
    return engine


def _mpiexec_engine(mpiexec: str, env: Mapping[str, str]) -> type[_Mpiexec]:
    version = output_of([mpiexec, "--version"], env, check=False)
    if re.search(r"Open ?(MPI|RTE)|open-mpi", version):
        return _OpenMpi
    return _Hydra if re.search(r"HYDRA|Intel\(R\) MPI", version) else _Mpiexec
