"""Messages as bytes, as docs/protocol.md specifies them."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import ArrayLike

from drlcouple.system.arrays import Array, Arrays

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 30
MAX_HEADER_BYTES = 1 << 24
MAX_ARRAYS = 4096
MAX_RANK = 15
MAX_NAME = 1024
MAX_NESTING = 16
MAX_CONTAINERS = 1 << 16
HEARTBEAT_MS = 5_000
HEARTBEAT_TIMEOUT_MS = 60_000

_MAGIC = b"DRL"
_PREFIX = struct.Struct("<3sBI")
_DTYPES = {
    code: np.dtype("<" + code)
    for code in ("f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1")
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_CACHED_HEADER_BYTES = 4096
_SHORT_HEADER_BYTES = 256

_Entry = tuple[str, np.dtype[Any], tuple[int, ...]]
_Placement = tuple[str, np.dtype[Any], tuple[int, ...], int]


class MalformedError(ValueError):
    """Bytes that are not a message of this protocol version."""


class Message(NamedTuple):
    """Headers are shared between equal messages, and arrays are views of the frame."""

    header: Mapping[str, Any]
    arrays: Arrays


def encode(header: Mapping[str, Any], arrays: Mapping[str, ArrayLike] | None = None) -> bytes:
    listed = []
    parts: list[Any] = [b""]
    for name, value in arrays.items() if arrays else ():
        array = _wire_array(name, value)
        listed.append((name, array.dtype, array.shape))
        parts.append(array)
        if array.nbytes % 8:
            parts.append(bytes(-array.nbytes % 8))
    kind = header.get("type")
    plain = len(header) == 1 and type(kind) is str
    parts[0] = _plain_head(kind, *listed) if plain else _head(header, listed)
    return b"".join(parts)


def _head(header: Mapping[str, Any], listed: Sequence[_Entry]) -> bytes:
    """All that comes before the arrays."""
    entries = [(name, _CODES[dtype], shape) for name, dtype, shape in listed]
    packed = msgpack.packb({**header, "arrays": entries} if entries else header)
    head: bytes = _PREFIX.pack(_MAGIC, VERSION, len(packed)) + packed + bytes(-len(packed) % 8)
    size = len(head) + sum(_room(dtype, shape) for _, dtype, shape in listed)
    if size > MAX_MESSAGE_BYTES:
        raise ValueError(f"a message of {size} bytes is over the limit of 1 GiB")
    return head


@lru_cache(maxsize=256)
def _plain_head(kind: str, *listed: _Entry) -> bytes:
    """A step's header has only a type, and is the same from step to step."""
    return _head({"type": kind}, listed)


def _room(dtype: np.dtype[Any], shape: tuple[int, ...]) -> int:
    size = math.prod(shape) * dtype.itemsize
    return size + -size % 8


def _wire_array(name: str, value: ArrayLike) -> Array:
    try:
        array = np.asarray(value, order="C")
    except ValueError:  # a ragged list, which is refused below like any other object
        array = np.asarray(None)
    # NumPy would drop the mask, and send whatever lies under it.
    if array is not value and getattr(value, "mask", None) is not None and np.ma.is_masked(value):
        raise ValueError(f"signal {name!r} has masked values; say what they are with .filled()")
    if array.dtype in _CODES:
        return array
    if array.dtype.kind not in "biuf":
        raise TypeError(f"signal {name!r} must hold real numbers; got {value!r:.80}")
    # What is left is big-endian, or a long double, whose layout depends on the processor.
    return array.astype(f"<{array.dtype.kind}{min(array.itemsize, 8)}")


def decode(frame: bytes | bytearray | memoryview) -> Message:
    came, start = len(frame), _PREFIX.size
    magic, version, length = _PREFIX.unpack_from(frame) if came >= start else (b"", 0, 0)
    if magic != _MAGIC:
        raise MalformedError("not a drlcouple message")
    if version != VERSION:
        raise MalformedError(f"protocol version {version}, where {VERSION} is spoken")
    if length > MAX_HEADER_BYTES or length > came - start:
        raise MalformedError(f"a header of {length} bytes is cut short or over the limit of 16 MiB")
    parse = _parse_cached if length <= _CACHED_HEADER_BYTES else _parse
    header, placements, size = parse(bytes(frame[start : start + length]))
    if size != came:
        raise MalformedError(f"the header describes {size} bytes, but {came} came")
    arrays: Arrays = {}
    for name, dtype, shape, offset in placements:
        arrays[name] = np.ndarray(shape, dtype, frame, offset)
    return Message(header, arrays)


def checked_shape(shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, list) or not all(type(n) is int and n >= 0 for n in shape):
        raise MalformedError(f"a shape is a list of sizes; got {shape!r:.80}")
    if len(shape) > MAX_RANK:
        raise MalformedError(f"an array has {len(shape)} axes; the limit is {MAX_RANK}")
    if math.prod(n or 1 for n in shape) > MAX_MESSAGE_BYTES:
        raise MalformedError(f"an array of shape {shape} is over the limit of 1 GiB")
    return tuple(shape)


def _unpack(packed: bytes) -> Any:
    """Unpack with memory in proportion to the bytes, into values that are safe to print."""
    containers = 0

    def counted(container: Any) -> Any:
        nonlocal containers
        containers += 1
        if containers > MAX_CONTAINERS:
            raise MalformedError(f"a header holds at most {MAX_CONTAINERS} lists and maps")
        return container

    try:
        if len(packed) > _SHORT_HEADER_BYTES:
            # Room for a list is made as soon as its length is read. Skipping makes none, and
            # fails unless the items are really there.
            reader = msgpack.Unpacker(max_buffer_size=len(packed))
            reader.feed(packed)
            reader.skip()
        value = msgpack.unpackb(packed, list_hook=counted, object_hook=counted, ext_hook=_no_ext)
    except MalformedError:
        raise
    except (ValueError, msgpack.UnpackException) as error:
        raise MalformedError(f"the header is not msgpack: {type(error).__name__}") from None
    level = [[value]] if containers > MAX_NESTING else []
    for _ in range(MAX_NESTING + 1):
        if not level:
            return value
        items = (item for c in level for item in (c.values() if isinstance(c, dict) else c))
        level = [item for item in items if type(item) in (list, dict)]
    if level:
        raise MalformedError(f"a header's lists and maps nest at most {MAX_NESTING} deep")
    return value


def _no_ext(code: int, data: bytes) -> None:
    """No key takes an extension type, and an unknown key is ignored."""


def _parse(packed: bytes) -> tuple[dict[str, Any], list[_Placement], int]:
    header = _unpack(packed)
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
        if len(name) > MAX_NAME:
            raise MalformedError(f"a name has {len(name)} characters; the limit is {MAX_NAME}")
        placements[name] = (name, _DTYPES[code], shape, offset)
        offset += _room(_DTYPES[code], shape)
    if offset > MAX_MESSAGE_BYTES:
        raise MalformedError(f"a message of {offset} bytes is over the limit of 1 GiB")
    return header, list(placements.values()), offset


# From step to step a solver repeats its header, so it is parsed and checked only once.
_parse_cached = lru_cache(maxsize=256)(_parse)
