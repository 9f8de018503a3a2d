"""Values as bytes, and back, without pickle: JSON for the structure, then the arrays, compressed."""

from __future__ import annotations

import json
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


def _structure(value: Any, buffers: list[Any]) -> Any:
    """The value in JSON's types, as [tag, contents] where that takes more than one. Arrays go to `buffers`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.ndarray):
        stored = _narrowest(value)
        buffers.append(stored.tobytes())
        return ["array", [stored.dtype.str, value.dtype.str, value.shape]]
    if isinstance(value, pa.Table):
        buffers.append(to_stream(value))
        return ["table", []]
    if isinstance(value, Serialisable):
        tag, parts = value.tag(), value.parts()
    elif isinstance(value, dict):
        tag, parts = "dict", [each for pair in value.items() for each in pair]
    else:
        tag, parts = "tuple" if isinstance(value, tuple) else "list", value
    return [tag, [_structure(part, buffers) for part in parts]]


def encode(value: Any) -> bytes:
    buffers: list[Any] = []
    head = json.dumps([_structure(value, buffers), list(map(len, buffers))]).encode()
    content = b"".join([head, b"\n", *buffers])
    return len(content).to_bytes(SIZE_BYTES) + pa.compress(content, "zstd", asbytes=True)


def _built(node: Any, buffers: list[memoryview]) -> Any:
    if not isinstance(node, list):
        return node
    tag, contents = node
    if tag == "array":
        stored, dtype, shape = contents
        return np.frombuffer(buffers.pop(), stored).astype(dtype).reshape(shape)
    if tag == "table":
        return pa.ipc.open_stream(pa.py_buffer(buffers.pop())).read_all()
    parts = [_built(part, buffers) for part in contents]
    if tag == "dict":
        return dict(zip(parts[::2], parts[1::2]))
    if tag in ("list", "tuple"):
        return parts if tag == "list" else tuple(parts)
    return CLASSES[tag].from_parts(parts)


def decode(stored: bytes) -> Any:
    size = int.from_bytes(stored[:SIZE_BYTES])
    content = pa.decompress(memoryview(stored)[SIZE_BYTES:], size, "zstd", asbytes=True)
    start = content.index(b"\n") + 1
    tree, sizes = json.loads(content[:start])
    ends = np.cumsum([start, *sizes]).tolist()
    whole = memoryview(content)
    return _built(tree, [whole[a:b] for a, b in zip(ends[-2::-1], ends[:0:-1])])
