"""trajectories/: one validation episode under the best policy, and the same under the baseline."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from drlcouple.errors import Error
from drlcouple.system.arrays import Arrays
from drlcouple.system.files import replacing


def _file(folder: Path, name: str) -> Path:
    return folder / "trajectories" / f"{name}.npz"


def write(folder: Path, name: str, columns: dict[str, Any]) -> None:
    file = _file(folder, name)
    file.parent.mkdir(exist_ok=True)
    with replacing(file) as partial:
        np.savez(partial, **columns)


def remove(folder: Path, name: str) -> None:
    _file(folder, name).unlink(missing_ok=True)


def read(folder: Path, name: str) -> Arrays:
    """Empty before the first validation."""
    file = _file(folder, name)
    try:
        with np.load(file) as columns:
            return dict(columns)
    except FileNotFoundError:
        return {}
    except (EOFError, ValueError, zipfile.BadZipFile):
        raise Error(f"{file} is damaged; without it, the rest can be reported") from None
