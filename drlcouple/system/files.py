"""Writing a file: where a command puts it, and so that no crash leaves half of one."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import safetensors

from drlcouple.errors import Error


def output_file(out: Path | None, default: Path) -> Path:
    """`out` is a file of the default's kind, which is replaced, or a folder to write into."""
    if out is None:
        return default
    if out.is_dir():
        return out / default.name
    if out.exists() and out.suffix.lower() != default.suffix:
        raise Error(f"{out} exists and is not a {default.suffix} file: choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


@contextlib.contextmanager
def replacing(path: Path, allowed: int = 0o777) -> Iterator[Path]:
    """Gives a file to write. After a crash or on a full disk, `path` is the old one or the new.

    It has no permissions beyond `allowed`.
    """
    # A folder, since a writer may put temporary files of its own beside the one that it is given.
    scratch = path.with_name(f".{path.name}.partial")
    partial = scratch / path.name
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(allowed)
        partial.touch()
        mode = partial.stat().st_mode & allowed
        yield partial
        partial.chmod(mode)
        with partial.open("rb") as stream:
            os.fsync(stream.fileno())
        partial.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"cannot write {path}: {error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_atomically(path: Path, content: bytes, allowed: int = 0o777) -> None:
    with replacing(path, allowed) as partial:
        partial.write_bytes(content)
