"""Which kind of task a case has."""

from __future__ import annotations

from typing import Any

from drlcouple.case.settings import Case, TaskSettings
from drlcouple.case.usercode import UserCode
from drlcouple.task.design import DesignTask, OneStepDesign
from drlcouple.task.interface import Interface
from drlcouple.task.task import Task


def make_task(
    case: Case, code: UserCode, interface: Interface | None = None, force: bool = False
) -> Task:
    kind: type[Task] = Task
    if case.task.design:
        kind = OneStepDesign if case.task.one_step else DesignTask
    return kind(case, code, interface, force)


def only_acting(settings: TaskSettings) -> dict[str, Any]:
    """Overrides for a trained policy, so that Python that only learning needs is not imported."""
    keys: dict[str, Any] = {"task.reward": "reward", "task.terminate": "", "task.symmetries": ""}
    if not settings.one_step:  # a design in several steps is played for as long as is asked
        keys["task.design"] = False
    return keys
