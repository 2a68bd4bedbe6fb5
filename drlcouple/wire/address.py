"""The connection file, which tells a solver where the server is and holds its keys."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from drlcouple.errors import LinkError

SERVER_VARIABLE = "DRLCOUPLE_SERVER"
INSTANCE_VARIABLE = "DRLCOUPLE_INSTANCE"
LINK_CUT_VARIABLE = "DRLCOUPLE_LINK_CUT"  # names the file that a solver creates if its link is cut


@dataclass(frozen=True, repr=False)
class Address:
    endpoint: str
    server_key: str = ""
    public_key: str = ""
    secret_key: str = ""

    def write(self, path: Path) -> None:
        """Write a file that only its owner can read, and that is never seen half written."""
        partial = path.with_name(path.name + ".partial")
        partial.unlink(missing_ok=True)
        partial.touch(mode=0o600)
        lines = [f"{key}={value}\n" for key, value in asdict(self).items() if value]
        partial.write_text("".join(lines), encoding="utf-8")
        partial.replace(path)

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None) -> Address:
        path = path or os.environ.get(SERVER_VARIABLE)
        if not path:
            raise LinkError(
                f"{SERVER_VARIABLE} is not set. Start this solver with `drlcouple train`, or set "
                "the variable as `drlcouple serve` prints it."
            )
        try:
            lines = Path(path).read_text(encoding="utf-8", errors="replace").splitlines()
        except OSError as error:
            raise LinkError(
                f"cannot read the connection file {path}: {error.strerror}. Is the server running?"
            ) from None
        entries = dict(line.split("=", 1) for line in lines if "=" in line)
        if "endpoint" not in entries:
            raise LinkError(f"{path} is not a connection file: it names no endpoint")
        return cls(*(entries.get(field.name, "") for field in fields(cls)))
