"""A network for the participants alone, since preCICE cannot be told where to listen.

A network namespace belongs to a thread, and is inherited by the processes that it starts. So one
thread starts the participants, and the others keep the machine's network, to reach the server.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_CAP_NET_ADMIN, _CAP_SYS_ADMIN = 1 << 12, 1 << 21
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Network:
    """A private one has only loopback, and must be made while the process has a single thread."""

    def __init__(self, private: bool) -> None:
        self._thread = ThreadPoolExecutor(1)
        if not private:
            return
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "this system has no network namespaces")
        if not _privileged():
            _enter_user_namespace()
        self.run(_enter_network_namespace)

    def run(
        self,
        function: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Whatever `function` starts is in this network."""
        return self._thread.submit(function, *args, **kwargs).result()


def _privileged() -> bool:
    lines = Path("/proc/self/status").read_text().splitlines()
    held = next(int(line.split()[1], 16) for line in lines if line.startswith("CapEff:"))
    return bool(held & _CAP_NET_ADMIN and held & _CAP_SYS_ADMIN)


def _enter_user_namespace() -> None:
    """It gives the right to make a network. The ids stay, and programs start with no privilege."""
    user, group = os.geteuid(), os.getegid()
    _unshare(_CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")  # Linux asks for this before a map of groups
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _enter_network_namespace() -> None:
    _unshare(_CLONE_NEWNET)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _unshare(flag: int) -> None:
    """Python has `os.unshare` only from 3.12."""
    if ctypes.CDLL(None, use_errno=True).unshare(flag):
        number = ctypes.get_errno()
        reason = "the limit on namespaces is reached" if number == errno.ENOSPC else None
        raise OSError(number, reason or os.strerror(number))
