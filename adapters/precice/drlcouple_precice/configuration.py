"""The user's precice-config.xml: what it asks of the bridge, and a copy for one episode."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from drlcouple.case.precice import PreciceSettings
from drlcouple.errors import Error
from drlcouple.system.folders import files_in
from drlcouple.system.schema import suggest

_TRUE = ("true", "yes", "on", "1")


class Field(NamedTuple):
    """Data on one mesh."""

    mesh: str
    data: str


class Configuration:
    """The bridge is the one participant that is not among the case's partners."""

    def __init__(self, folder: Path, settings: PreciceSettings) -> None:
        file = folder / settings.config
        self.file, self._network = settings.config, settings.network
        if not file.is_file() or Path(self.file).is_absolute() or ".." in Path(self.file).parts:
            raise Error(f"solver.precice.config: there is no {self.file} inside solver.dir")
        if settings.network and settings.isolate:
            raise Error(
                f"solver.precice.network: to use {settings.network}, the participants must be on "
                "the machine's network, where preCICE accepts connections with no key. If you "
                "trust everyone who can reach it, set solver.precice.isolate = false"
            )
        self._root = _parse(file)
        # Partners' folders often link to the file, and in a copy such links are files of their own.
        self._places = [
            other.relative_to(folder)
            for other in files_in(folder)
            if other.name == file.name and other.read_bytes() == file.read_bytes()
        ]

        own = self._own_participant(list(settings.partners))
        self.name = own.attrib["name"]
        self.dimensions = {
            mesh.get("name", ""): int(mesh.get("dimensions", 3))
            for mesh in self._root.findall("mesh")
        }
        self.vectors = {data.get("name") for data in self._tags("data:vector")}
        self.provided = [mesh.get("name", "") for mesh in own.findall("provide-mesh")]
        self.accessed = [
            mesh.get("name", "")
            for mesh in own.findall("receive-mesh")
            if mesh.get("api-access", mesh.get("direct-access", "")).lower() in _TRUE
        ]
        self.reads, self.writes = (
            [Field(data.get("mesh", ""), data.get("name", "")) for data in own.findall(tag)]
            for tag in ("read-data", "write-data")
        )
        for field in self.reads + self.writes:
            if field.mesh not in {*self.provided, *self.accessed} & set(self.dimensions):
                raise Error(
                    f"{self.file}: {self.name} uses {field.data} on {field.mesh}, so that mesh "
                    'must be defined, and be provided by it or received with api-access="true"'
                )
        self._direct = {field for field in self.writes if field.mesh in self.accessed}
        self._ask_for_initial_data()
        self.zero_at_first = self._direct.intersection(self._sent_late())
        self.interval = self._interval(settings.interval)
        self.closing_time = self._closing_time(len(settings.partners))

    def _tags(self, prefix: str) -> Iterator[Element]:
        return (element for element in self._root if element.tag.startswith(prefix))

    def _own_participant(self, partners: Sequence[str]) -> Element:
        named = {element.get("name", ""): element for element in self._root.findall("participant")}
        for partner in partners:
            if partner not in named:
                raise Error(
                    f"solver.precice.partners.{partner}: {self.file} has no such participant; "
                    + suggest(partner, list(named))
                )
        left = [name for name in named if name not in partners]
        if len(left) != 1:
            raise Error(
                f"solver.precice.partners must name every participant of {self.file} but the "
                f"controller; it leaves out {', '.join(left) or 'none'}"
            )
        return named[left[0]]

    def _ask_for_initial_data(self) -> None:
        """Or the first observation, and the controls at time 0, would be zero."""
        for exchange in self._root.iter("exchange"):
            sent = exchange.get("from") == self.name and _field(exchange) not in self._direct
            if sent or exchange.get("to") == self.name:
                exchange.attrib.setdefault("initialize", "true")

    def _sent_late(self) -> Iterator[Field]:
        """What a partner gets only after it has computed the window."""
        for scheme in self._tags("coupling-scheme:"):
            second = any(pair.get("second") == self.name for pair in scheme.findall("participants"))
            kind = scheme.tag.partition(":")[2]
            if kind == "parallel-explicit" or (kind == "serial-explicit" and second):
                exchanges = scheme.findall("exchange")
                yield from (_field(each) for each in exchanges if each.get("from") == self.name)

    def _interval(self, wanted: float | None) -> float:
        windows = []
        for scheme in self._tags("coupling-scheme:"):
            members = [m for m in scheme if m.tag in ("participants", "participant")]
            if any(m.get(key) == self.name for m in members for key in ("first", "second", "name")):
                windows.append(_window(scheme))
        if not windows or not all(window > 0 for window in windows):
            raise Error(
                f"{self.file}: {self.name} needs a coupling scheme, and each of its schemes a "
                'fixed <time-window-size value="…" />'
            )
        interval = wanted or max(windows)
        for window in windows:
            if not math.isclose(round(interval / window) * window, interval, rel_tol=1e-9):
                raise Error(
                    f"solver.precice.interval: {interval:g} is not a whole number of time windows "
                    f"of {window:g}"
                )
        return interval

    def _closing_time(self, partners: int) -> float:
        """From when a partner may have reached preCICE's end. Each can run a window ahead."""
        schemes = list(self._tags("coupling-scheme:"))
        ends = [_value(scheme.find("max-time")) or math.inf for scheme in schemes]
        for scheme in schemes:
            if count := _value(scheme.find("max-time-windows")):
                ends.append(count * _window(scheme))
        return min(ends) - partners * max(map(_window, schemes))

    def write(self, folder: Path, exchange: Path, waiting: Collection[str] = ()) -> None:
        """Replace the file in an episode's folder by one whose connections are its own.

        `waiting` names the partners that will be ready long before the bridge is.
        """
        root = copy.deepcopy(self._root)
        for link in root.iter():
            kind, _, means = link.tag.partition(":")
            if kind not in ("m2n", "intra-comm") or means == "mpi-single":
                continue
            link.set("exchange-directory", str(exchange))
            if means == "sockets":
                link.attrib.pop("port", None)
                link.attrib.pop("network", None)  # preCICE's default is the loopback interface
                link.attrib.update({"network": self._network} if self._network else {})
            # Despite its name, the connector listens, and on every interface, until the other
            # end comes. So that role goes to whichever comes last.
            ends = {link.get("acceptor", ""), link.get("connector", "")}
            if self.name in ends and len(ends) == 2:
                (other,) = ends - {self.name}
                first, last = (other, self.name) if other in waiting else (self.name, other)
                link.attrib.update(acceptor=first, connector=last)
        text = ElementTree.tostring(root, encoding="UTF-8", xml_declaration=True)
        for place in self._places:
            (folder / place).write_bytes(text)


def _field(exchange: Element) -> Field:
    return Field(exchange.get("mesh", ""), exchange.get("data", ""))


def _window(scheme: Element) -> float:
    """Zero unless the size is fixed."""
    size = scheme.find("time-window-size")
    return _value(size) if size is not None and size.get("method", "fixed") == "fixed" else 0.0


def _value(element: Element | None) -> float:
    """Zero unless it is a positive number. preCICE itself says what is wrong with a bad one."""
    try:
        value = 0.0 if element is None else float(element.get("value", 0))
    except ValueError:
        return 0.0
    return value if 0 < value < math.inf else 0.0


def _parse(file: Path) -> Element:
    """preCICE's prefixes are not declared as namespaces, which ElementTree's parser insists on."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(file.read_bytes(), True)
    except expat.ExpatError as error:
        raise Error(f"{file} is not well-formed XML: {error}") from None
    root = builder.close()
    if root.find("solver-interface") is not None:
        raise Error(f"{file} is written for preCICE 2, and the bridge needs preCICE 3")
    return root
