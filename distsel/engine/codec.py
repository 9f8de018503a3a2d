"""Values as bytes, and back, without pickle: JSON for the structure, then the arrays, compressed."""

from __future__ import annotations

import json
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.sources.frames import to_stream
from ..stats.serialising import CLASSES, Serialisable

SIZE_BYTES = 8


def _narrowest(array: np.ndarray) -> np.ndarray:
    """Most counts fit in a byte."""
    if array.dtype != np.int64 or not array.size or array.min() < 0:
        return array
    return array.astype(np.min_scalar_type(array.max()))


def _structure(value: Any, buffers: bytearray) -> Any:
    """The value in JSON's types, as {tag: contents} where they have none for it. Arrays are added to `buffers`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    start = len(buffers)
    if isinstance(value, np.ndarray):
        stored = _narrowest(value)
        buffers += stored.tobytes()
        return {"array": [value.shape, stored.dtype.str, start, value.dtype.str]}
    if isinstance(value, pa.Table):
        buffers += memoryview(to_stream(value))
        return {"table": [start, len(buffers)]}
    if isinstance(value, Serialisable):
        return {value.tag(): _structure(value.parts(), buffers)}
    if isinstance(value, dict):
        return {"dict": _structure([list(pair) for pair in value.items()], buffers)}
    parts = [_structure(part, buffers) for part in value]
    return {"tuple": parts} if isinstance(value, tuple) else parts


def encode(value: Any) -> bytes:
    buffers = bytearray()
    content = json.dumps(_structure(value, buffers)).encode() + b"\n" + buffers
    return len(content).to_bytes(SIZE_BYTES) + pa.compress(content, "zstd", asbytes=True)


@cache
def _numbers(name: str) -> np.dtype:
    dtype = np.dtype(name)
    if dtype.hasobject:
        raise TypeError("An entry of the cache cannot hold objects.")
    return dtype


def _built(buffers: memoryview, node: dict[str, Any]) -> Any:
    tag, contents = node.popitem()
    if tag == "array":
        shape, stored, start, dtype = contents
        return np.ndarray(shape, _numbers(stored), buffers, start).astype(_numbers(dtype))
    if tag == "dict":
        return dict(contents)
    if tag == "tuple":
        return tuple(contents)
    if tag == "table":
        return pa.ipc.open_stream(pa.py_buffer(buffers[slice(*contents)])).read_all()
    return CLASSES[tag].from_parts(contents)


def decode(stored: bytes) -> Any:
    size = int.from_bytes(stored[:SIZE_BYTES])
    content = pa.decompress(memoryview(stored)[SIZE_BYTES:], size, "zstd", asbytes=True)
    end = content.index(b"\n")
    return json.loads(content[:end], object_hook=partial(_built, memoryview(content)[end + 1 :]))
