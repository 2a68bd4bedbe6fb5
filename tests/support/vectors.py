"""tests/vectors.json as frames and arrays."""

import json
from pathlib import Path

import numpy as np

_VECTORS = json.loads((Path(__file__).parents[1] / "vectors.json").read_text(encoding="utf-8"))

HEADERS = {name: message["header"] for name, message in _VECTORS["messages"].items()}
ARRAYS = {
    name: {
        array["name"]: np.array(array["values"], "<" + array["dtype"]).reshape(array["shape"])
        for array in message["arrays"]
    }
    for name, message in _VECTORS["messages"].items()
}
FRAMES = {name: bytes.fromhex(message["hex"]) for name, message in _VECTORS["messages"].items()}
MALFORMED = {name: bytes.fromhex(frame) for name, frame in _VECTORS["malformed"].items()}
