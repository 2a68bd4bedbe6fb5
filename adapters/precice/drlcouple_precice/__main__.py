"""Starts the bridge. Its private network must be made before NumPy's import starts threads."""

from __future__ import annotations

import json
import os
import sys

from drlcouple_precice.network import Network

_NOT_ISOLATED = (
    "cannot give the preCICE participants a private network: {}. That takes Linux, with user "
    "namespaces allowed. Without it, preCICE accepts connections on every interface, with no key, "
    "while an episode starts. If you trust everyone who can reach this machine, set "
    "solver.precice.isolate = false"
)


def main() -> int | str:
    if not (text := os.environ.get("DRLCOUPLE_PRECICE")):
        return "drlcouple starts the bridge itself, for a case that has a [solver.precice] table"
    orders = json.loads(text)
    try:
        network = Network(private=orders["settings"]["isolate"])
    except OSError as error:
        return _NOT_ISOLATED.format(error.strerror)

    from drlcouple_precice.bridge import run

    return run(orders, network)


if __name__ == "__main__":
    sys.exit(main())
