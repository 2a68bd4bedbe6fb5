"""Whatever wants to know of steps: the learner, a run's tables, `check`, Gymnasium."""

from __future__ import annotations

from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Step


class Listener:
    """A listener changes nothing of what it is handed."""

    def started(self, episode: Episode, step: Step) -> None:
        """The solver has sent the episode's first signals."""

    def stepped(self, episode: Episode, step: Step) -> None:
        """The solver has answered a control with healthy signals."""

    def ended(self, episode: Episode, ending: Ending) -> None:
        """The episode is over, in whatever way."""
