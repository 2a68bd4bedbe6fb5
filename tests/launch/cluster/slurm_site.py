"""Slurm with two nodes on loopback, on a machine of its own."""

import contextlib
import os
import shutil

from machines import head_machine

from needs import require
from running import wait_until

_CONFIGURATION = """
ClusterName=test
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=10  # a requeued job waits until credentials expire
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
TmpFS={folder}/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
DefMemPerCPU=100
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=1000 Gres=gpu:2
NodeName=n1 NodeHostname=head NodeAddr=127.0.0.1 Port=6821
NodeName=n2 NodeHostname=head NodeAddr=127.0.0.1 Port=6822
PartitionName=all Nodes=ALL Default=YES
"""


@contextlib.contextmanager
def slurm_site(folder):
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = [shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "srun")]
    require(all(programs), "needs Slurm and munge")
    munged, slurmctld, slurmd, _ = programs
    with head_machine(folder, {"head": "127.0.0.1"}) as head:
        (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder))
        head.env["SLURM_CONF"] = str(folder / "slurm.conf")
        head.env |= {f"OMPI_MCA_{layer}_tcp_if_include": "lo" for layer in ("btl", "oob")}
        # Slurm only hands the devices out, so any will do for GPUs.
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("log", "pid", "seed")]
        head.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or no name resolves
        for daemon in (
            [munged, "--force", f"--socket={folder}/munge", f"--key-file={folder}/key", *files],
            [slurmctld],
            [slurmd, "-N", "n1"],
            [slurmd, "-N", "n2"],
        ):
            assert head.start(*daemon).wait() == 0
        wait_until(lambda: head.run("sinfo", "-hN", "-o%t").split() == ["idle", "idle"], 60)
        yield head
