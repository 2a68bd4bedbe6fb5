"""Gathers the steps of training episodes into the segments that agents learn from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from drlcouple.agent.experience import End, Segment
from drlcouple.system.arrays import Array
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Sample, Step
from drlcouple.task.listeners import Listener


class _Transition(NamedTuple):
    observation: Array  # before it
    sample: Sample
    reward: Array


class _Track:
    """What an episode has not yet handed over."""

    def __init__(self, observation: Array) -> None:
        self.observation = observation
        self.memory = np.zeros((len(observation), 0), np.float32)
        self.fresh: list[_Transition] = []  # to the agent
        self.suspect: list[_Transition] = []  # to the scaling
        self.handed = 0  # steps, to the agent

    def add(self, sample: Sample | None, reward: Array) -> _Transition:
        assert sample
        self.fresh.append(transition := _Transition(self.observation, sample, reward))
        self.memory = sample.next_memory
        return transition

    def cut(self, episode: Episode, trusted: int, end: End | None) -> Segment:
        count = max(0, trusted - (episode.steps - len(self.suspect)))
        healthy, self.suspect = self.suspect[:count], self.suspect[count:]
        steps, self.fresh = self.fresh, []
        start, self.handed = self.handed, self.handed + len(steps)
        agents, samples = len(self.observation), [step.sample for step in steps]
        return Segment(
            slot=episode.slot,
            episode=episode.plan.key[-1],
            observations=np.array([step.observation for step in steps] + [self.observation]),
            memories=np.array([sample.memory for sample in samples] + [self.memory]),
            actions=np.array([sample.action for sample in samples]),
            log_likelihoods=np.array([sample.log_likelihood for sample in samples]),
            rewards=np.array([step.reward for step in steps]).reshape(-1, agents),
            versions=np.array([sample.version for sample in samples]),
            end=end,
            healthy_observations=np.array([step.observation for step in healthy]),
            healthy_rewards=np.array([step.reward for step in healthy]).reshape(-1, agents),
            start=start,
        )


class Segments(Listener):
    def __init__(self) -> None:
        self._tracks: dict[Episode, _Track] = {}
        self._ended: list[Segment] = []

    def started(self, episode: Episode, step: Step) -> None:
        if episode.plan.learning:
            self._tracks[episode] = _Track(step.observation)

    def stepped(self, episode: Episode, step: Step) -> None:
        if track := self._tracks.get(episode):
            track.suspect.append(track.add(step.decision.sample, step.reward))
            track.observation = step.observation

    def ended(self, episode: Episode, ending: Ending) -> None:
        if (
            (track := self._tracks.pop(episode, None))
            and ending.end
            and (ending.steps or ending.blamed)
        ):
            if ending.blamed:
                track.add(ending.blamed.sample, np.zeros(len(track.observation)))
            self._ended.append(track.cut(episode, ending.trusted, ending.learned_as))

    def take(self) -> list[Segment]:
        """All that is new, in an order that does not depend on timing."""
        segments, self._ended = self._ended, []
        for episode, track in self._tracks.items():
            if track.fresh:
                segments.append(track.cut(episode, episode.latest.trusted, None))
        return sorted(segments, key=lambda segment: (segment.slot, segment.episode))
