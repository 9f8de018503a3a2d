"""Tables and values as strict JSON, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def plain(value: Any) -> Any:
    """A value made of JSON's own types. NaN becomes None; infinities and unknown objects become their text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | np.ndarray):
        return list(map(plain, value))
    return " ".join(str(value).split())


def _column_to_json(values: pd.Series | pd.Index) -> dict[str, Any]:
    return {"name": values.name, "dtype": str(values.dtype), "values": plain(values.tolist())}


def _column_from_json(column: Mapping[str, Any]) -> pd.Series:
    values = pd.Series(column["values"], name=column["name"], dtype=object)
    return (
        values.astype(column["dtype"]).where(values.notna(), None)
        if column["dtype"] == "str"
        else values.astype(column["dtype"])
    )


def table_to_json(table: pd.DataFrame) -> dict[str, Any]:
    return {"index": _column_to_json(table.index), "columns": [_column_to_json(values) for _, values in table.items()]}


def table_from_json(table: Mapping[str, Any]) -> pd.DataFrame:
    index = _column_from_json(table["index"])
    columns = {column["name"]: _column_from_json(column) for column in table["columns"]}
    return pd.DataFrame(columns, index.index).set_axis(pd.Index(index, dtype=index.dtype))
