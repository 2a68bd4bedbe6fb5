"""The graph around a policy's network: signals to observations, and actions to controls.

It restates `Observer.observe`, `Scaling.observations` and `Actions.controls`, in float64 as they
are. The tests hold it to the controls that the server sends.

A row of the state is [has the episode begun, earlier frames, the last controls, the memory].
"""

from __future__ import annotations

import numpy as np
import onnx

from drlcouple.agent.graph import Graph, Shape
from drlcouple.deployment.picks import Picker
from drlcouple.learning.frozen import Frozen
from drlcouple.system.arrays import Array
from drlcouple.task.actions import alike
from drlcouple.wire.controls import Box


class Pipeline:
    def __init__(self, frozen: Frozen, network: onnx.ModelProto) -> None:
        self._frozen, self._actions, self._graph = frozen, frozen.actions(), Graph()
        self._per_agent = frozen.case.task.per_agent
        agents = self._actions.agents if self._per_agent else None
        self._picker = Picker(self._graph, frozen.interface.shapes, agents)
        self._any_agents = self._per_agent
        self._width = 0
        self._build(network)
        self.model = self._graph.model(like=network)

    @property
    def agents(self) -> int | str:
        """The length of the first axis of the state: a number, or the name of a free one."""
        return "agents" if self._any_agents and self._picker.any_agents else self._actions.agents

    def _build(self, network: onnx.ModelProto) -> None:
        g, frozen = self._graph, self._frozen
        spec, names = frozen.interface.spec, sorted(self._actions.declared)
        remembered = names if frozen.case.task.observe_control else []
        frame_size = spec.observation_size // spec.history
        flag = self._recall(1)
        begun = g("Greater", flag, 0.5)
        earlier = [self._recall(spec.observation_size - frame_size)] if spec.history > 1 else []
        frame = self._frame(flag, begun, remembered)
        earlier = [g("Where", begun, e, g("Tile", frame, [1, spec.history - 1])) for e in earlier]
        observation = g.join([*earlier, frame])
        size = frozen.actor.policy.memory_size
        inputs = g.join([self._scaled(observation), *([self._recall(size)] if size else [])])
        outputs = g.call(network, g.cast(inputs, np.float32))
        action, *memory = (g.cast(output, np.float64) for output in outputs)
        controls = {name: self._control(name, action) for name in names}
        state = [
            g("Max", flag, 1.0),
            *(g.columns(observation, frame_size, spec.observation_size) for _ in earlier),
            *(controls[name] for name in remembered),
            *memory,
        ]
        self._declare(controls, g.join(state))

    def _recall(self, width: int) -> str:
        """The state's next columns."""
        self._width += width
        return self._graph.columns("state", self._width - width, self._width)

    def _frame(self, flag: str, begun: str, remembered: list[str]) -> str:
        g, observer, parts = self._graph, self._frozen.observer, []
        for pick, factor in zip(observer.picks, observer.factors, strict=True):
            values = self._picker(pick, flag)
            parts.append(values if factor == 1 else g("Mul", values, float(factor)))
        for name in remembered:
            neutral = self._rows(self._actions.neutral[name])
            parts.append(g("Where", begun, self._recall(neutral.shape[1]), neutral))
        return g.join(parts)

    def _scaled(self, observation: str) -> str:
        if not (terms := self._frozen.actor.scaling.standardisation):
            return observation
        g, (mean, gain, limit) = self._graph, terms
        return g.clip(g("Mul", g("Sub", observation, mean), gain), -limit, limit)

    def _control(self, name: str, action: str) -> str:
        g, actions = self._graph, self._actions
        control, columns = actions.declared[name], actions.columns[name]
        value = g.columns(action, columns.start, columns.stop)
        if not isinstance(control, Box):
            return g.clip(value, 0.0, control.n - 1.0)
        if actions.levels:
            share = g("Div", value, actions.levels - 1.0)
        else:
            share = g("Div", g("Add", value, 1.0), 2.0)
        low, high = self._rows(control.low), self._rows(control.high)
        return g.clip(g("Add", low, g("Mul", share, high - low)), low, high)

    def _rows(self, values: Array) -> Array:
        """One row for all agents. If theirs differ, the graph holds for their number only."""
        rows = values.reshape(self._actions.agents, -1).astype(np.float64)
        self._any_agents &= alike(rows)
        return rows[:1] if alike(rows) else rows

    def _declare(self, controls: dict[str, str], state: str) -> None:
        g, free = self._graph, self.agents == "agents"
        for name, shape in self._frozen.interface.shapes.items():
            g.input(f"signals/{name}", self._picker.axes[name] if free else shape)
        g.input("state", [self.agents, self._width])
        for name, control in self._actions.declared.items():
            sizes = [-1, *control.shape[1:]] if free else control.shape
            value = g("Reshape", controls[name], np.array(sizes, np.int64))
            axes: Shape = ["agents", *control.shape[1:]] if free else control.shape
            g.output(f"controls/{name}", value, self._actions.neutral[name].dtype, axes)
        g.output("next_state", state, np.float64, [self.agents, self._width])
