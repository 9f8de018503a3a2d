"""States as bytes, and back, without pickle: JSON for the structure, then the arrays. Only listed classes are built."""

from __future__ import annotations

import dataclasses
import importlib
import json
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.sources.frames import to_stream

CLASSES = {
    name: module
    for module, names in {
        "stats.summary": "Summary",
        "stats.moments": "Moments",
        "stats.pairs": "PairMoments",
        "stats.hashing": "Content Distinct",
        "stats.sampling": "Glimpse",
        "stats.levels": "Histogram",
        "stats.linear.gram": "Gram",
        "stats.models.elimination": "Path",
        "engine.survey": "BlockCount",
        "engine.close_pairs": "Pairs",
    }.items()
    for name in names.split()
}


def structure(value: Any, buffers: list[Any]) -> Any:
    """The value in JSON's types, as [tag, contents] where that takes more than one. Arrays go to `buffers`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.ndarray):
        buffers.append(value.tobytes())
        return ["array", [value.dtype.str, value.shape]]
    if isinstance(value, pa.Table):
        buffers.append(to_stream(value))
        return ["table", []]
    if dataclasses.is_dataclass(value):
        tag, parts = type(value).__name__, [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        tag, parts = "dict", [each for pair in value.items() for each in pair]
    elif isinstance(value, range):
        tag, parts = "range", [value.start, value.stop]
    else:
        tag, parts = type(value).__name__, sorted(value) if isinstance(value, set | frozenset) else list(value)
    return [tag, [structure(part, buffers) for part in parts]]


def encode(value: Any) -> bytes:
    buffers: list[Any] = []
    head = json.dumps([structure(value, buffers), list(map(len, buffers))]).encode()
    return b"".join([head, b"\n", *buffers])


def _built(node: Any, buffers: list[memoryview]) -> Any:
    if not isinstance(node, list):
        return node
    tag, contents = node
    if tag == "array":
        return np.frombuffer(buffers.pop(), contents[0]).reshape(contents[1]).copy()
    if tag == "table":
        return pa.ipc.open_stream(pa.py_buffer(buffers.pop())).read_all()
    parts = [_built(part, buffers) for part in contents]
    if tag in ("list", "tuple", "dict"):
        return parts if tag == "list" else tuple(parts) if tag == "tuple" else dict(zip(parts[::2], parts[1::2]))
    return getattr(importlib.import_module(f"distsel.{CLASSES[tag]}"), tag)(*parts)


def decode(content: bytes) -> Any:
    start = content.index(b"\n") + 1
    tree, sizes = json.loads(content[:start])
    ends = np.cumsum([start, *sizes]).tolist()
    return _built(tree, [memoryview(content)[a:b] for a, b in zip(ends[-2::-1], ends[:0:-1])])
