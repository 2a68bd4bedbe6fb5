"""Messages as bytes, as docs/protocol.md specifies them."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import ArrayLike, NDArray

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 30
MAX_HEADER_BYTES = 1 << 24
MAX_ARRAYS = 4096
MAX_RANK = 15
HEARTBEAT_MS = 5_000
HEARTBEAT_TIMEOUT_MS = 60_000

_MAGIC = b"DRL"
_PREFIX = struct.Struct("<3sBI")
_DTYPES = {code: np.dtype("<" + code) for code in ("f8", "f4", "i8", "i4", "u1")}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_CACHED_HEADER_BYTES = 4096

Array = NDArray[Any]
Arrays = dict[str, Array]
_Placement = tuple[str, np.dtype[Any], tuple[int, ...], int]


class MalformedError(ValueError):
    """Bytes that are not a message of this protocol version."""


class Message(NamedTuple):
    """Headers are shared between equal messages, and arrays are views of the frame."""

    header: Mapping[str, Any]
    arrays: Arrays


def encode(header: Mapping[str, Any], arrays: Mapping[str, ArrayLike] | None = None) -> bytes:
    listed = []
    body: list[bytes | memoryview] = []
    for name, value in (arrays or {}).items():
        array = _wire_array(name, value)
        listed.append((name, _CODES[array.dtype], array.shape))
        body += [array.data, bytes(-array.nbytes % 8)]
    packed = msgpack.packb({**header, "arrays": listed} if listed else header)
    prefix = _PREFIX.pack(_MAGIC, VERSION, len(packed))
    frame = b"".join([prefix, packed, bytes(-len(packed) % 8), *body])
    if len(frame) > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {len(frame)} bytes is over the limit of 1 GiB")
    return frame


def _wire_array(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value, order="C")
    except ValueError:  # a ragged list, which is refused below like any other object
        array = np.asarray(None)
    if array.dtype in _CODES:
        return array
    if array.dtype.kind not in "biuf":
        raise TypeError(f"signal {name!r} must hold real numbers; got {value!r:.80}")
    return array.astype({"b": "u1", "f": "<f8"}.get(array.dtype.kind, "<i8"))


def decode(frame: bytes | memoryview) -> Message:
    if len(frame) < _PREFIX.size or frame[:3] != _MAGIC:
        raise MalformedError("not a drlcouple message")
    _, version, length = _PREFIX.unpack_from(frame)
    if version != VERSION:
        raise MalformedError(f"protocol version {version}, where {VERSION} is spoken")
    if length > min(MAX_HEADER_BYTES, len(frame) - _PREFIX.size):
        raise MalformedError(f"a header of {length} bytes is cut short or over the limit")
    packed = bytes(frame[_PREFIX.size : _PREFIX.size + length])
    parse = _parse_cached if length <= _CACHED_HEADER_BYTES else _parse
    header, placements, size = parse(packed)
    if size != len(frame):
        raise MalformedError(f"the header describes {size} bytes, but {len(frame)} came")
    arrays: Arrays = {
        name: np.ndarray(shape, dtype, frame, offset) for name, dtype, shape, offset in placements
    }
    return Message(header, arrays)


def checked_shape(shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, list) or not all(type(n) is int and n >= 0 for n in shape):
        raise MalformedError(f"a shape is a list of sizes; got {shape!r:.80}")
    if len(shape) > MAX_RANK:
        raise MalformedError(f"an array has {len(shape)} axes; the limit is {MAX_RANK}")
    if math.prod(n or 1 for n in shape) > MAX_MESSAGE_BYTES:
        raise MalformedError(f"an array of shape {shape} is over the limit of 1 GiB")
    return tuple(shape)


def _parse(packed: bytes) -> tuple[dict[str, Any], list[_Placement], int]:
    try:
        header = msgpack.unpackb(packed)
    except (ValueError, msgpack.UnpackException) as error:
        raise MalformedError(f"the header is not msgpack: {error!r:.80}") from None
    if not isinstance(header, dict) or not isinstance(header.get("type"), str):
        raise MalformedError("the header is not a map with a type")
    listed = header.pop("arrays", [])
    if not isinstance(listed, list) or len(listed) > MAX_ARRAYS:
        raise MalformedError(f"a message lists at most {MAX_ARRAYS} arrays")
    placements: dict[str, _Placement] = {}
    offset = _PREFIX.size + len(packed) + -len(packed) % 8
    for entry in listed:
        match entry:
            case [str(name), str(code), sizes] if code in _DTYPES and name not in placements:
                shape = checked_shape(sizes)
            case _:
                raise MalformedError(f"not a new [name, dtype, shape]: {entry!r:.80}")
        placements[name] = (name, _DTYPES[code], shape, offset)
        size = math.prod(shape) * _DTYPES[code].itemsize
        offset += size + -size % 8
    return header, list(placements.values()), offset


# From step to step a solver repeats its header, so it is parsed and checked only once.
_parse_cached = lru_cache(maxsize=256)(_parse)
