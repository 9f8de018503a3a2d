"""What changed between two results, and the gates on it."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main


def month(leader, driver):
    """`leader` is the better of two near-copies, and `driver` is the one of c and d that matters."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=[leader, "b", "c", "d"])
    frame["twin" if leader == "a" else "a"] = frame[leader] + 0.25 * rng.normal(size=1500)
    return frame.assign(y=2 * frame[leader] + frame["b"] + frame[driver] > 0)


@pytest.mark.parametrize("recipe", ["screen", "auto"])
def test_a_swap_is_counted_apart(recipe):
    old, new = (ds.select(month(*each), "y", recipe=recipe, k=3, cv=2) for each in [("a", "c"), ("twin", "d")])
    table = ds.diff(old, new)
    changes = {"a": "swapped out", "twin": "swapped in", "b": "shared", "c": "lost", "d": "gained"}
    assert table["change"].to_dict() == changes
    assert table["swapped_with"].dropna().to_dict() == {"a": "twin", "twin": "a"}
    assert table.loc["c", ["auc_old", "auc_new"]].tolist() == [old.table["auc"]["c"], new.table["auc"]["c"]]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    results = {
        name: ds.select(month(*each), "y", recipe="screen", k=3)
        for name, each in {"old": ("a", "c"), "swapped": ("twin", "c"), "changed": ("a", "d")}.items()
    }
    results["unscored"] = ds.select(month("a", "c"), recipe=[ds.DropMissing(0.5)])
    results["empty"] = ds.select(month("a", "c"), "y", recipe=[ds.KeepBest("auc", threshold=0.999)])
    for name, result in results.items():
        (folder / name).mkdir()
        (folder / name / "selection.json").write_text(result.to_json())
    return lambda old, new, *flags: CliRunner().invoke(main, ["diff", str(folder / old), str(folder / new), *flags])


@pytest.mark.parametrize(
    ("old", "new", "flags", "code"),
    [
        ("old", "old", "--max-changed 0 --max-shift 0", 0),
        ("old", "swapped", "--max-changed 0", 0),
        ("old", "changed", "", 0),
        ("old", "changed", "--max-changed 2", 0),
        ("old", "changed", "--max-changed 1", 3),
        ("old", "changed", "--max-shift 0.05", 3),
        ("old", "changed", "--max-shift 0.9", 0),
        ("old", "unscored", "--max-changed 1", 3),
        ("old", "unscored", "--max-shift 0.1", 2),
        ("old", "empty", "--max-changed 2", 3),
        ("empty", "empty", "--max-changed 0 --max-shift 0", 0),
        ("old", "absent", "", 2),
    ],
)
def test_gates(saved, old, new, flags, code):
    result = saved(old, new, *flags.split())
    assert (result.exit_code, "Gate failed" in result.stderr) == (code, code == 3), result.exception


def test_the_counts_and_rows_are_printed(saved):
    assert saved("old", "swapped").stdout.startswith("2 shared, 0 gained, 0 lost, 1 swapped")
    rows = json.loads(saved("old", "changed", "--format", "json", "--max-changed", "0").stdout)
    assert [(row["feature"], row["change"]) for row in rows[:2]] == [("c", "lost"), ("d", "gained")]
