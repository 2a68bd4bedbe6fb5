"""A run's policy, loaded for use outside training."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.learning.learner import frozen_actor
from drlcouple.store.run import Run
from drlcouple.task.actions import Actions, for_agents
from drlcouple.task.kinds import only_acting
from drlcouple.task.observations import Observer
from drlcouple.wire.controls import read_controls

# These would change what the weights are shown, or what their outputs mean.
_FIXED = {
    *(f"task.{key}" for key in ("observe", "observe_control", "history", "fields")),
    *("task.per_agent", "task.levels", "agent.scaling"),
}
_FOR_ACTING = {"agent.device", "agent.threads"}


class Frozen:
    """What it takes to act as a run's policy does."""

    def __init__(self, run: Path, last: bool, overrides: Mapping[str, Any]) -> None:
        self.run = Run(run)
        checkpoint = self.run.checkpoint(last)
        self.steps, self.interface = checkpoint.facts.steps, checkpoint.facts.interface
        trained = self.run.case()
        self.case = self.run.case({"agent.device": "cpu", **only_acting(trained.task), **overrides})
        refuse_changes(trained, self.case)
        self.code = self.run.code(self.case)
        self.actor = frozen_actor(self.interface.spec, self.case.agent, self.code, checkpoint)
        self.observer = Observer(self.case.task, self.interface.observe)

    @classmethod
    def alone(cls, run: Path, last: bool) -> Frozen:
        """For use without a server, where no episode is given parameters."""
        drawn = isinstance(Run(run).case().task.params, str)
        return cls(run, last, {"task.params": {}} if drawn else {})

    def actions(self, agents: int | None = None) -> Actions:
        """For the controls that were trained on, or the same for another number of agents."""
        task, controls = self.case.task, read_controls(self.interface.controls)
        if agents:
            controls = for_agents(controls, agents)
        return Actions(controls, task.per_agent, task.levels, task.neutral)


def refuse_changes(trained: Case, played: Case) -> None:
    changes = trained.changes(played).keys()
    for key in sorted(changes & _FIXED):
        raise Error(f"{key} cannot be changed after training: the policy depends on it")
    for key in sorted(changes - _FOR_ACTING):
        if key.startswith("agent."):
            raise Error(f"{key} cannot be changed after training: it only says how to train")
