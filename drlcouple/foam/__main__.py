"""`python -m drlcouple.foam COUPLING PART...`: the solver.prepare of a case that `init` wrote."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.foam.staging import stage

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        stage(Path(sys.argv[1]), [Path(part) for part in sys.argv[2:]], Path.cwd(), os.environ)
    except (Error, OSError) as error:
        sys.exit(str(error))
