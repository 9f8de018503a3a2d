"""A small dataset with planted signal, noise, copies and gaps."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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


def write_demo(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for part in range(FILES):
        pq.write_table(_customers(part * ROWS_PER_FILE, rng), folder / f"demo-{part}.parquet")
