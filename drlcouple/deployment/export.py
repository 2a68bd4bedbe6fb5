"""`export`: a run's policy as one ONNX file, from raw signals to controls."""

from __future__ import annotations

import contextlib
import gc
import importlib.metadata
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from drlcouple.agent import Policy, onnx_of
from drlcouple.case.usercode import is_reference
from drlcouple.deployment.pipeline import Pipeline
from drlcouple.errors import Error
from drlcouple.learning.frozen import Frozen
from drlcouple.system.files import output_file, write_atomically

_TRIED_ROWS = (1, 2, 5)
_AGREEING = 0.99  # of the outputs, since rounding may settle a tie between choices either way


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Torch's exporter makes some 700,000 lasting objects as it loads, and searching them for
    garbage again and again would take a fifth of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_uncollected()
def export_policy(run: Path, out: Path | None = None, last: bool = False) -> Path:
    frozen = Frozen.alone(run, last)
    out = output_file(out, run / "policy.onnx")
    interface = frozen.interface
    if frozen.case.task.one_step and not interface.observe:
        raise Error(
            f"{run} observes nothing, so its policy is one design: `drlcouple eval` shows it"
        )
    model = Pipeline(frozen, _network(frozen)).model
    model.producer_name = "drlcouple"
    model.producer_version = importlib.metadata.version("drlcouple")
    model.doc_string = (
        "Feed signals/NAME and state; get controls/NAME and next_state. Start each episode with a "
        "state of zeros, and from then on feed next_state back in."
    )
    facts = {
        "algo": frozen.case.agent.algo,
        "steps": frozen.steps,
        "interval": interface.interval,
        "observe": interface.observe,
        "controls": interface.controls,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    onnx.checker.check_model(model, full_check=True)
    write_atomically(out, model.SerializeToString())
    return out


def describe(file: Path) -> list[str]:
    """A line for each input and output of an exported file."""
    session = _session(file.read_bytes())
    sides = {"in": session.get_inputs(), "out": session.get_outputs()}
    width = max(len(value.name) for values in sides.values() for value in values)
    return [
        f"{side:>5}  {value.name:<{width}}  {'int64' if 'int' in value.type else 'float64':<7}  "
        f"({', '.join('any' if n is None else str(n) for n in value.shape)})"
        for side, values in sides.items()
        for value in values
    ]


def _network(frozen: Frozen) -> onnx.ModelProto:
    """Only the network can hold a user's Python: rewards and ends play no part in acting."""
    policy, size = frozen.actor.policy, frozen.interface.spec.observation_size
    own = getattr(frozen.case.agent, "network", "")
    key, value = ("network", own) if is_reference(own) else ("algo", frozen.case.agent.algo)
    try:
        network = onnx_of(policy, size)
        _compare(network, policy, size)
    except Error as error:
        raise Error(
            f"agent.{key} = {value!r} cannot go into an ONNX file: {str(error).rstrip('.')}. "
            "`drlcouple serve --policy` and `drlcouple.load_policy` run it as it is."
        ) from None
    return onnx.load_from_string(network)


def _compare(network: bytes, policy: Policy, size: int) -> None:
    """Tracing turns whatever Python computes by itself into a constant, without a word."""
    rng, agreeing, session = np.random.default_rng(0), [], None
    for rows in _TRIED_ROWS:
        observation = rng.standard_normal((rows, size), np.float32)
        memory = rng.uniform(-1, 1, (rows, policy.memory_size)).astype(np.float32)
        noise = np.zeros((rows, policy.noise_size), np.float32)
        action, _, new_memory = policy.act(observation, noise, memory)
        try:
            session = session or _session(network)
            feed = {session.get_inputs()[0].name: np.hstack([observation, memory])}
            traced = np.hstack(session.run(None, feed))
        except Exception as error:  # its errors share no other base
            raise Error(f"ONNX Runtime cannot run it ({error})") from None
        expected = np.hstack([action, new_memory])
        agreeing += np.isclose(traced, expected, 1e-4, 1e-4, equal_nan=True).ravel().tolist()
    if np.mean(agreeing) < _AGREEING:
        raise Error("the traced network acts differently, as when it keeps state or draws numbers")


def _session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
