"""Applies a selection to a frame of any kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..errors import few, require


def _labels(frame: Any) -> list[Any]:
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return list(frame.schema.names)
    if hasattr(frame, "collect_schema"):
        return list(frame.collect_schema())
    require(hasattr(frame, "columns"), f"transform takes a data frame, not a {type(frame).__name__}.")
    return list(frame.columns)


def transform(frame: Any, names: Sequence[str]) -> Any:
    labels = {str(label): label for label in _labels(frame)}
    absent = [name for name in names if name not in labels]
    require(not absent, f"The frame lacks {few(absent)}; pass one with the columns that the selection was made on.")
    wanted = [labels[name] for name in names]
    return frame[wanted] if hasattr(frame, "iloc") else frame.select(wanted)
