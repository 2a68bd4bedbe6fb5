"""A fixed set of episodes for some controllers to compare."""

from __future__ import annotations

from collections.abc import Sequence

from drlcouple.server.slots import Slots
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.listeners import Listener
from drlcouple.task.returns import Result

_OPEN_ENDED_STEPS = 1000
VALIDATION_SHARE = 0.1  # of the training steps that validation may cost, unless told otherwise


def trial_horizon(episode_steps: int | None, longest_episode: int) -> int:
    """Where the solver ends episodes, a good policy may keep one going for ever."""
    return episode_steps or max(_OPEN_ENDED_STEPS, 2 * longest_episode)


class Trial(Listener):
    """Each episode belongs to one slot, so that timing does not decide who plays what."""

    def __init__(self, plans: Sequence[Plan], slots: Slots) -> None:
        self._slots = slots
        self._numbers = {plan: number for number, plan in enumerate(plans)}
        self._waiting = dict(enumerate(plans))
        self._played: dict[Plan, Result] = {}

    def take(self, slot: int) -> Plan | None:
        active = self._slots.active
        mine = (number for number in self._waiting if active[number % len(active)] == slot)
        number = min(mine, default=None)  # so one that was lost is played again at once
        return None if number is None else self._waiting.pop(number)

    def ended(self, episode: Episode, ending: Ending) -> None:
        if (number := self._numbers.get(episode.plan)) is None:
            return
        if ending.again:
            self._waiting[number] = episode.plan
        else:
            self._played[episode.plan] = ending.result

    @property
    def done(self) -> bool:
        return len(self._played) == len(self._numbers)

    def result(self, plan: Plan) -> Result:
        return self._played[plan]
