"""A server that only launches: `launching.py FOLDER KEYS`. It prints each slot's exit status.

At the end of its input it closes the launcher.
"""

import json
import select
import sys
from pathlib import Path

from drlcouple.case.reading import load_case
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import solver_count

folder, case = Path(sys.argv[1]), load_case(None, json.loads(sys.argv[2]), learning=False)
running = set(range(solver_count(case)))
launcher = make_launcher(case, len(running), folder / "solvers", folder / "logs")
try:
    for slot in running:
        launcher.start(slot, folder / "no server")
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        for slot in sorted(running):
            if (status := launcher.status(slot)) is not None:
                print(slot, status, flush=True)
                running.remove(slot)
finally:
    launcher.close([], 0)
