"""Files that only grow, and only by whole lines."""

from __future__ import annotations

import os
from pathlib import Path


def whole_lines(path: Path) -> bytes:
    """All but a last line that is being written still, or that a crash has cut short."""
    data = path.read_bytes() if path.exists() else b""
    return data[: data.rfind(b"\n") + 1]


class Lines:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path.open("ab", buffering=0)
        self.size = len(whole_lines(path))
        os.truncate(path, self.size)

    def add(self, line: str) -> None:
        data = line.encode()
        if self._file.write(data) < len(data):
            self._file.truncate(self.size)
            raise OSError(f"cannot write {self.path}: no space is left")
        self.size += len(data)

    def close(self) -> None:
        self._file.close()
