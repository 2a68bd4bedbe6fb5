"""Machines of the tests' own: namespaces with no way out, that end when the test process does."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from needs import require
from running import wait_until

_SPACES = ["--net", "--uts", "--mount"]
# What ssh does for an mpiexec: a new session on another machine, with none of the environment.
_SSH = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
machine=$(cat "{folder}/$1.pid"); shift
exec setsid --fork --wait nsenter --target "$machine" --net --uts --mount \\
    env -i HOME=/ PATH=/usr/bin:/bin sh -c "$*"
"""


class Machine:
    """Runs commands here, or after `prefix`, in a set of namespaces."""

    def __init__(self, prefix=(), **env):
        self.prefix = list(prefix)
        foreign = ("SLURM", "SBATCH", "PBS_", "CUDA_VISIBLE")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign)} | env
        self.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        # Over UCX's TCP, MPICH 4.0 sometimes hangs in MPI_Finalize.
        self.env |= {"UCX_TLS": "sm,self", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self"}

    def start(self, *command, env=None, **options):
        words = [*self.prefix, *map(str, command)]
        return subprocess.Popen(words, env=self.env | (env or {}), text=True, **options)

    def run(self, *command, env=None, status=0):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self.start(*command, env=env, stdin=subprocess.DEVNULL, **pipes)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == status, output
        return output


def _hold(command):
    """A shell that keeps namespaces alive, and as the first process adopts their orphans."""
    holder = subprocess.Popen(
        [*command, "bash", "-c", "echo; read"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert holder.stdout.readline()
    return holder, psutil.Process(holder.pid).children()[0].pid


@contextlib.contextmanager
def head_machine(folder, addresses):
    """The machine `head`, which has only loopback, and whose end is that of all its processes."""
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    allowed = tools and not subprocess.run(["unshare", *_SPACES, "true"]).returncode
    require(allowed, "needs iproute2, and root to make namespaces")
    holder, pid = _hold(["unshare", *_SPACES, "--pid", "--kill-child", "--mount-proc"])
    with holder:
        (folder / "tmp").mkdir()
        enter = ["nsenter", f"--target={pid}", *_SPACES, "--pid", f"--wdns={folder}"]
        head = Machine(enter, TMPDIR=str(folder / "tmp"), DRLCOUPLE_CACHE=str(folder / "cache"))
        names = {"localhost": "127.0.0.1"} | addresses
        (folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in names.items()))
        head.run("sh", "-ec", "mount --bind hosts /etc/hosts; hostname head; ip link set lo up")
        yield head


@contextlib.contextmanager
def network(folder):
    """`head`, `node1` and `node2` on one switch. They share all files but those in $TMPDIR."""
    addresses = {"head": "10.77.0.1", "node1": "10.77.0.2", "node2": "10.77.0.3"}
    with contextlib.ExitStack() as stack:
        head = stack.enter_context(head_machine(folder, addresses))
        switch = "ip link add switch up type bridge; ip address add 10.77.0.1/24 dev switch"
        head.run("sh", "-ec", switch)
        machines = {"head": head}
        for name in ("node1", "node2"):
            holder, pid = _hold([*head.prefix, "unshare", *_SPACES])
            stack.enter_context(holder)
            inside = Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].split()[1]
            (folder / f"{name}.pid").write_text(inside)
            cable = f"ip link add {name} up master switch type veth peer name eth0 netns {inside}"
            head.run(*cable.split())
            node = Machine([head.prefix[0], f"--target={pid}", *head.prefix[2:]], **head.env)
            setup = f"""hostname {name}; mount -t tmpfs tmpfs tmp; ip link set lo up
                ip address add {addresses[name]}/24 dev eth0; ip link set eth0 up"""
            node.run("sh", "-ec", setup)
            machines[name] = node
        ssh = folder / "ssh"
        ssh.write_text(_SSH.format(folder=folder))
        ssh.chmod(0o755)
        head.env |= {"HYDRA_LAUNCHER_EXEC": str(ssh), "OMPI_MCA_plm_rsh_agent": str(ssh)}
        yield machines


def processes_naming(path):
    """Those of any namespace that have `path` in a word of their command."""
    found = psutil.process_iter(["cmdline"])
    return [p for p in found if any(str(path) in word for word in p.info["cmdline"] or ())]


def read_reports(file):
    lines = file.read_text().splitlines() if file.exists() else []
    return sorted(map(json.loads, lines), key=lambda report: (report["slot"], report["rank"]))


class Launch:
    """`launching.py` on a machine, with `placed.c` as its solver."""

    def __init__(self, machine, folder, solver, orders, keys, env=None, under=()):
        self.folder, self._file = folder, folder / "reports"
        (folder / "flow").mkdir()
        (folder / "flow/mesh").touch()
        own = {"command": [str(solver), str(self._file), *orders], "dir": str(folder / "flow")}
        keys = json.dumps({f"solver.{key}": value for key, value in (own | keys).items()})
        self._script = str(Path(__file__).with_name("launching.py"))
        command = [*under, sys.executable, self._script, folder, keys]
        self._process = machine.start(
            *command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def reports(self, count):
        wait_until(lambda: len(read_reports(self._file)) >= count, 60)
        return read_reports(self._file)

    def statuses(self, count):
        pairs = [self._process.stdout.readline().split() for _ in range(count)]
        return [int(status) for _, status in sorted(pairs)]

    def kill(self):
        """The server alone, and nothing that it has started."""
        own = psutil.Process(self._process.pid)
        family = [own, *own.children(recursive=True)]
        next(p for p in family if p.cmdline()[1:2] == [self._script]).kill()

    def wait_until_gone(self):
        wait_until(lambda: not processes_naming(self._file), 60)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.communicate(timeout=120)
        for log in sorted(self.folder.glob("logs/*")) if any(error) else ():
            print(log, log.read_text(), sep="\n")
        self.wait_until_gone()
