"""What the page's charts share.

No chart holds any text of a user's. Names go in the page around it, where the template escapes
them and the browser has fonts for them.
"""

from __future__ import annotations

import base64
import contextlib
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

GREY = "#7b8490"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "drlcouple",
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#a9b0b9",
    "axes.labelcolor": "#39414b",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.xmargin": 0,
    "axes.formatter.limits": (-4, 6),
    "grid.color": "#eceef1",
    "xtick.color": "#a9b0b9",
    "ytick.color": "#a9b0b9",
    "xtick.labelcolor": "#39414b",
    "ytick.labelcolor": "#39414b",
    "lines.linewidth": 1.5,
}
_WIDTH = 5.4  # inches
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.72, 0.2, 0.45, 0.2


class Chart(NamedTuple):
    title: str
    image: str  # a data URL
    note: str = ""


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """The same look whatever the user's matplotlibrc, which is left as it was."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def new_axes(height: float, rows: int = 1, right: float = _RIGHT) -> Any:
    """Margins are fixed, so that the axes of neighbouring charts line up."""
    figure = Figure((_WIDTH, height))
    figure.subplots_adjust(
        _LEFT / _WIDTH, _BOTTOM / height, 1 - right / _WIDTH, 1 - _TOP / height, hspace=0.12
    )
    return figure.subplots(rows, sharex=True)


def image(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", dpi=110, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
