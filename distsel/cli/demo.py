"""A small dataset with planted signal, noise, copies and gaps."""

from __future__ import annotations

import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.failures import writing
from ..data.inputs import Inputs
from ..data.places import Place
from ..errors import few, require
from ..results.publishing import Output, publish

TARGET = "churn"
ROWS_PER_FILE = 10_000
FILES = 4


def _customers(first: int, rng: np.random.Generator) -> pa.Table:
    n = ROWS_PER_FILE
    tenure = rng.integers(1, 73, n)
    bill = rng.gamma(9, 7, n).round(2)
    usage_change = rng.normal(size=n)
    calls = rng.poisson(1.2, n)
    contract = rng.choice(["monthly", "one year", "two years"], n, p=[0.55, 0.25, 0.2])
    skipped_survey = rng.random(n) < 0.3
    risk = -3 - 0.03 * tenure + 0.015 * bill + 0.9 * np.abs(usage_change) + 0.35 * calls
    risk += 0.9 * (contract == "monthly") + 0.8 * skipped_survey
    columns = {
        "customer_id": np.arange(first, first + n),
        "email": [f"customer{number}@example.com" for number in range(first, first + n)],
        "joined": np.datetime64("2026-12-31") - rng.integers(0, 2000, n),
        "country": ["NZ"] * n,
        "tenure_months": tenure,
        "tenure_copy": tenure.astype(float),
        "monthly_bill": bill,
        "bill_estimate": bill + rng.normal(0, 5, n),
        "usage_change": usage_change,  # matters in both directions, so a linear test misses it
        "support_calls": calls,
        "contract": contract,
        "survey_score": pa.array(rng.integers(1, 11, n), mask=skipped_survey),  # only its gaps matter
        "fax_number": pa.nulls(n, pa.string()),
        "browser": rng.choice(["a", "b", "c", "d"], n),
    }
    columns |= {f"noise_{index:02}": rng.normal(size=n).astype(np.float32) for index in range(1, 17)}
    return pa.table(columns | {TARGET: rng.random(n) < 1 / (1 + np.exp(-risk))})


@dataclass(frozen=True)
class DemoFolder(Output):
    tables: dict[str, pa.Table]

    def is_own_name(self, name: str) -> bool:
        return name in self.tables

    def _is_own(self, name: str) -> bool:
        """The demo's rows are always the same, so they are their own proof."""
        file = self.folder / name
        if name not in self.tables or file.is_link():
            return False
        try:
            return bool(pq.read_table(io.BytesIO(file.read())).equals(self.tables[name]))
        except (OSError, pa.ArrowException):
            return False

    def earlier(self) -> list[str]:
        present = [name for name in self.folder.entries() if not name.startswith((".", "_"))]
        foreign = [name for name in present if not self._is_own(name)]
        require(
            not foreign,
            f"{self.folder} holds files that the demo did not write ({few(foreign, 3)}); choose another --out.",
        )
        return present


def write_demo(folder: str) -> None:
    rng = np.random.default_rng(0)
    tables = {f"demo-{part}.parquet": _customers(part * ROWS_PER_FILE, rng) for part in range(FILES)}

    def write(draft: Place) -> list[str]:
        for name, table in tables.items():
            pq.write_table(table, (draft / name).path, filesystem=draft.system)
        return list(tables)

    with writing(folder):
        output = DemoFolder(Place.of(folder, None), Inputs(), tables)
        output.check()
        publish(output, write)
