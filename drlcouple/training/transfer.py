"""`--init-from`: a learner that starts from another run's policy."""

from __future__ import annotations

import json

from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error, MisfitError
from drlcouple.learning.learner import Learner
from drlcouple.store.run import Run
from drlcouple.task.interface import Interface


def transferred(source: Run, interface: Interface, case: Case, code: UserCode) -> Learner:
    start = source.checkpoint()
    misfits = start.facts.interface.misfits(interface, case.task.per_agent, force=True)
    if found := "; ".join(misfits):
        raise Error(f"the policy of {source.folder} does not fit this solver: {found}")
    try:
        return Learner(interface.spec, case.agent, code, start)
    except MisfitError:
        theirs, ours = source.case().tables()["agent"], case.tables()["agent"]
        shared = (key for key in ours if key in theirs and key in case.agent.shaping)
        differences = [
            f"agent.{key} is {json.dumps(theirs[key])} there and {json.dumps(ours[key])} here"
            for key in shared
            if theirs[key] != ours[key]
        ]
        if not differences:
            raise
        raise Error(
            f"the policy of {source.folder} does not fit: {'; '.join(differences)}"
        ) from None
