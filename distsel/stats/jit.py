"""How inner loops are compiled, and the scalar operations that they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from ..kernel_cache import KernelCache

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def kernel(function: Callable[..., Any], nogil: bool = True) -> Callable[..., Any]:
    """Compile a loop on first use. Sums may be reordered, so that they vectorise; NaN keeps its meaning."""
    compiled = numba.njit(nogil=nogil, error_model="numpy", fastmath={"reassoc"}, no_cfunc_wrapper=True)(function)
    compiled._cache = KernelCache(function)  # as `enable_caching` sets numba's own
    return compiled


def brief_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a loop that ends in microseconds. It keeps Python's lock, which would take longer to win back."""
    return kernel(function, nogil=False)


def scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an operation that only kernels call. Its arithmetic is never reordered."""
    return numba.njit(fastmath=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


@scalar
def mix(bits: Any) -> Any:
    """Scramble 64 bits, one to one (the SplitMix64 finaliser)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def offset(value: Any, origin: float) -> float:
    """`value - origin` as a float, with no loss on integers past 2^53. For kernels only."""
    raise NotImplementedError


@overload(offset, jit_options={"fastmath": False})
def _offset(value, origin):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Float):
        return lambda value, origin: np.float64(value) - origin
    low = np.dtype(str(value)).type(2047)
    return lambda value, origin: (np.float64(value & ~low) - origin) + np.float64(value & low)


def order_key(value: Any) -> int:
    """An int64 that sorts as the values do, the same for 0.0 and -0.0. For kernels only."""
    raise NotImplementedError


@overload(order_key)
def _order_key(value):  # type: ignore[no-untyped-def]
    if value == types.uint64:
        return lambda value: np.int64(value ^ np.uint64(1 << 63))
    if isinstance(value, types.Integer):
        return lambda value: np.int64(value)
    real, whole = (np.float32, np.int32) if value == types.float32 else (np.float64, np.int64)
    magnitude = np.iinfo(whole).max

    def signed_magnitude(value):  # type: ignore[no-untyped-def]
        bits = np.int64(real(value).view(whole))
        return -(bits & magnitude) if bits < 0 else bits

    return signed_magnitude


def identity(value: Any) -> np.uint64:
    """64 bits that are the same for equal numbers of any type. For kernels only."""
    raise NotImplementedError


@overload(identity)
def _identity(value):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Float):
        return lambda value: np.uint64(order_key(np.float64(value)))

    def with_what_rounding_loses(value):  # type: ignore[no-untyped-def]
        rounded = np.float64(value)
        return np.uint64(order_key(rounded)) ^ (np.float64(offset(value, rounded)).view(np.uint64) >> np.uint64(7))

    return with_what_rounding_loses


def values_of(keys: np.ndarray, dtype: str) -> np.ndarray:
    """The values whose `order_key`s these are."""
    held = np.dtype(dtype)
    if held.kind != "f":
        return keys if held.kind == "i" else keys.view(np.uint64) ^ np.uint64(1 << 63)
    magnitudes = np.abs(keys).astype(f"i{held.itemsize}").view(held)
    return np.where(keys < 0, -magnitudes, magnitudes)
