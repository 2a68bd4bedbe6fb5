"""The task: what is observed, what is rewarded, and when an episode is over."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from drlcouple.agent.spec import Spec
from drlcouple.case.settings import Case, Param
from drlcouple.case.usercode import UserCode, is_reference
from drlcouple.errors import Error, SolverError
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest
from drlcouple.task.actions import Actions
from drlcouple.task.functions import StepFunction
from drlcouple.task.interface import Interface
from drlcouple.task.observations import Observer
from drlcouple.task.symmetries import find_symmetries
from drlcouple.wire.controls import read_controls
from drlcouple.wire.protocol import MAX_ARRAYS

if TYPE_CHECKING:
    from drlcouple.task.episode import Episode, Step


@dataclass
class Declaration:
    """What one solver has declared."""

    actions: Actions
    interval: float | None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    fitted: bool = False


class Task:
    """The first solver to send signals sets the interface, unless a run has set it already."""

    needs_answer = False  # whether a control that gets no signals back has failed
    misfit_advice = failure_advice = ""  # for the end of error messages

    def __init__(
        self, case: Case, code: UserCode, interface: Interface | None = None, force: bool = False
    ) -> None:
        self.settings = settings = case.task
        self.interface = interface
        self._force = force
        self._admitted: tuple[object, Actions] | None = None  # the latest solver's controls
        self.read: set[str] = set()  # the signals whose size matters
        self._shapes: dict[str, tuple[int, ...]] = {}
        if ".py" in settings.reward and not is_reference(settings.reward):
            raise Error(f"task.reward = {settings.reward!r} must be like 'task.py:reward'")
        self._reward = (
            StepFunction(code, settings.reward) if is_reference(settings.reward) else None
        )
        self._terminate = StepFunction(code, settings.terminate) if settings.terminate else None
        self._images = code.function(settings.symmetries) if settings.symmetries else None
        params = settings.params
        self._params: Callable[..., Any] = (
            code.function(params) if isinstance(params, str) else lambda seed, purpose: params
        )
        observe = interface.observe if interface else settings.observe
        self._observe = [observe] if isinstance(observe, str) else observe
        self._observer = None if self._observe is None else Observer(settings, self._observe)

    def admit(self, hello: Mapping[str, Any]) -> Declaration:
        interval = hello.get("interval")
        if interval is not None and not (
            type(interval) in (int, float) and 0 < interval < math.inf
        ):
            raise SolverError(f"its control interval must be positive; got {interval!r:.80}")
        if self._admitted and self._admitted[0] == hello.get("controls"):
            return Declaration(self._admitted[1], interval)  # shared, so that they can be batched
        settings, controls = self.settings, read_controls(hello.get("controls"))
        if self.interface:
            controls = self.interface.as_trained(controls)
        try:
            actions = Actions(controls, settings.per_agent, settings.levels, settings.neutral)
        except Error as error:
            if self.interface:  # the task has fitted another solver, so this one is the odd one
                raise SolverError(str(error)) from None
            raise
        self._admitted = hello.get("controls"), actions
        return Declaration(actions, interval)

    def params(self, seed: int, purpose: str) -> dict[str, Param]:
        params = self._params(seed, purpose)
        try:
            plain = msgspec.to_builtins(params, enc_hook=lambda value: value.tolist())
            return msgspec.convert(plain, dict[str, Param]) | self.settings.pinned
        except (AttributeError, msgspec.ValidationError):
            raise Error(
                f"{self.settings.params} must return a dict of numbers, booleans, texts or lists "
                f"of numbers; got {params!r:.200}"
            ) from None

    def check(self, declaration: Declaration, signals: Arrays) -> None:
        """Refuse signals that do not fit the run, or that have changed their shape."""
        if not declaration.fitted:
            self._fit(declaration, signals)
        for name, array in signals.items():
            if declaration.shapes.get(name) != array.shape:
                # Agent counts differ between solvers, so there the parts alone are compared.
                known = declaration.shapes if self.settings.per_agent else self._shapes
                if known.setdefault(name, array.shape) != array.shape:
                    raise SolverError(f"signal {name!r} has shape {array.shape}, not {known[name]}")
                declaration.shapes[name] = array.shape
                if len(declaration.shapes) > MAX_ARRAYS:
                    raise SolverError(f"it has declared more than {MAX_ARRAYS} signals")

    def _fit(self, declaration: Declaration, signals: Arrays) -> None:
        actions = declaration.actions
        if not self.interface:
            self._require_reward(signals)
        observe = self._default_observe(signals) if self._observe is None else self._observe
        observer = self._observer or Observer(self.settings, observe)
        try:
            parts = observer.parts(signals, actions.neutral, actions.agents)
        except SolverError as error:
            if self.interface:
                raise
            raise Error(f"the task does not fit the solver: {error}{self.misfit_advice}") from None
        spec = Spec(
            parts, self.settings.history, tuple(actions.neutral_action), tuple(actions.choices)
        )
        if self._images and not self.interface:
            group = find_symmetries(
                self.settings.symmetries, self._images, observer, actions, signals
            )
            spec = msgspec.structs.replace(spec, symmetries=group)
        interface = Interface.of(
            actions.declared, declaration.interval, observe, spec, observer.sources(signals)
        )
        if not self.interface:
            self.interface, self._observe, self._observer = interface, observe, observer
        elif misfits := list(
            self.interface.misfits(interface, self.settings.per_agent, self._force)
        ):
            raise SolverError(f"it does not fit the run: {'; '.join(misfits)}")
        self.read = {*interface.shapes, self.settings.reward}
        declaration.fitted = True

    def _require_reward(self, signals: Arrays) -> None:
        if not (self._reward or (name := self.settings.reward) in signals):
            raise Error(
                f"there is no reward: the solver's first signals are {list(signals)}. Send one "
                f"named {name!r} from the first exchange on, or set task.reward in a case file."
            )

    def _default_observe(self, signals: Arrays) -> list[str]:
        names = sorted(signals.keys() - {"reward", self.settings.reward})
        if self._reward and len(names) > 1:
            raise Error(f"with a Python reward, task.observe must say which of {names} to observe")
        return names

    def observe(
        self, declaration: Declaration, signals: Arrays, controls: Arrays, previous: Array | None
    ) -> Array:
        assert self._observer
        return self._observer.observe(signals, controls, declaration.actions.agents, previous)

    def observed(self, signals: Arrays) -> Arrays:
        assert self._observer
        return self._observer.sources(signals)

    @property
    def sees_params(self) -> bool:
        return any(call and call.takes_episode for call in (self._reward, self._terminate))

    @property
    def computes_reward(self) -> bool:
        return self._reward is not None

    def reward(self, episode: Episode, signals: Arrays, controls: Arrays) -> Array:
        """One float64 for each agent."""
        name, agents = self.settings.reward, episode.declaration.actions.agents
        if self._reward:
            value = self._reward(episode, episode.steps + 1, signals, controls)
        elif name in signals:
            value = signals[name]
        else:
            raise SolverError(f"it sent no signal {name!r}; {suggest(name, list(signals))}")
        reward = np.asarray(value)
        if reward.dtype.kind not in "biuf" or reward.size not in (1, agents):
            wanted = "a number" if agents == 1 else f"a number, or one for each of {agents} agents"
            got = f"shape {reward.shape}" if reward.dtype.kind in "biuf" else f"{value!r:.80}"
            raise Error(f"the reward {name!r} must be {wanted}; got {got}")
        rewards = np.empty(agents)
        rewards[:] = reward.ravel()
        return rewards

    def terminated(self, episode: Episode, step: Step) -> bool:
        if not self._terminate:
            return False
        controls = step.decision.controls
        return bool(np.any(self._terminate(episode, step.number, step.signals, controls)))
