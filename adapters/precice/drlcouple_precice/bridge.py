"""The bridge: a solver to the server, which plays each episode on a new preCICE coupling."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

import drlcouple
from drlcouple.case.precice import Orders
from drlcouple.errors import Error
from drlcouple_precice.configuration import Configuration
from drlcouple_precice.coupling import Coupling, params_handed_on
from drlcouple_precice.failures import Killed
from drlcouple_precice.network import Network
from drlcouple_precice.standby import Standby
from drlcouple_precice.translation import Translation


def play(episode: drlcouple.Episode, coupling: Coupling, translation: Translation) -> None:
    facts = {"seed": episode.seed, "purpose": episode.purpose, "params": episode.params}
    state = coupling.begin(facts)
    translation.begin(state)
    while controls := episode.exchange(translation.signals(state), truncated=coupling.over):
        state = coupling.advance(translation.ramp(controls))


def serve(orders: Orders, network: Network) -> None:
    config = Configuration(Path(orders.template), orders.settings)
    translation = Translation(orders.settings, config, Path(orders.case_folder), orders.neutral)
    if not importlib.util.find_spec("precice"):
        raise Error(f"the bridge needs pyprecice, and {sys.executable} does not have it")
    start = functools.partial(Coupling, orders, config, network, translation.setup())

    with contextlib.closing(Standby(start, orders.settings.ahead)) as standby:
        if translation.needs_partners:
            with standby.take() as coupling:
                facts = {"seed": 0, "purpose": "train", "params": orders.params}
                translation.begin(coupling.begin(facts))
        params = params_handed_on(orders)
        with drlcouple.connect(
            translation.boxes(), interval=config.interval, params=params
        ) as link:
            try:
                for episode in link:
                    output = episode.params.get("output")
                    with (
                        contextlib.closing(start(Path(output, "coupling"), keep=True))
                        if output
                        else standby.take()
                    ) as coupling:
                        play(episode, coupling, translation)
            except Error as error:
                link.close(str(error))  # with no traceback, as the fault is not the bridge's
                raise


def run(orders: Mapping[str, Any], network: Network) -> int | str:
    """The exit status, or the message to exit with."""
    try:
        serve(msgspec.convert(orders, Orders), network)
    except Killed as cause:
        print(cause, file=sys.stderr)
        return 128 + signal.SIGTERM  # by which the launcher knows an outside cause
    except Error as error:
        return str(error)
    return 0
