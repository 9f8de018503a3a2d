"""Buffers and cached properties, made cheap enough for the hot paths."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

Value = TypeVar("Value")


def _new_with_dict(cls: type, *_: Any, **__: Any) -> Any:
    """Python 3.11 makes an object's `__dict__` when it is first asked for, and two threads that ask at once can each
    get one over the same memory, which crashes. So it is made here, before the object can be shared."""
    instance: Any = object.__new__(cls)
    vars(instance)
    return instance


class cached_property(Generic[Value]):
    """`functools.cached_property` without Python 3.11's lock, which is shared by all instances and all threads."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: Any, _name: str) -> None:
        owner.__new__ = staticmethod(_new_with_dict)

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def blank(length: int, dtype: Any) -> np.ndarray:
    """As `np.empty`, but from Arrow's pool, which reuses memory where malloc would fault in new pages each time."""
    return np.frombuffer(pa.allocate_buffer(length * np.dtype(dtype).itemsize), dtype)


def joined(arrays: Sequence[np.ndarray], dtype: Any = None) -> np.ndarray:
    return np.concatenate(arrays, out=blank(sum(map(len, arrays)), dtype or arrays[0].dtype))


@functools.lru_cache(maxsize=4)
def all_true(length: int) -> np.ndarray:
    """A read-only mask that columns without gaps share."""
    mask = np.ones(length, bool)
    mask.flags.writeable = False
    return mask
