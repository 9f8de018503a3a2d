"""A CSV file that is cut among tasks gives the rows that one task gives."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import distsel as ds
from distsel.data.sources.csv import parts
from distsel.engine.executor.runner import Runner

NOTES = {
    "plain": ["a", "b c"],
    "quoted line breaks": ["a", 'one\ntwo, "three"\r\nfour', "\n\n"],
    "cells that look like rows": ["a", "".join(f"{at},0.5,x\n" for at in range(40))],
}


@pytest.fixture
def stages(monkeypatch):
    """The number of tasks, by label."""
    counts, usual = {}, Runner.run
    monkeypatch.setattr(parts, "PART_BYTES", 4000)
    monkeypatch.setattr(parts, "MARGIN_BYTES", 2000)
    monkeypatch.setattr(Runner, "run", lambda *given: counts.update({given[1]: len(given[2])}) or usual(*given))
    return counts


def table(notes, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"row": np.arange(3000), "x": rng.integers(1000, size=3000) / 8, "note": rng.choice(notes, 3000)}
    )


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("kind", NOTES)
def test_every_row_is_read_once(tmp_path, stages, kind, line_end):
    frame = table(NOTES[kind])
    text = frame.to_csv(index=False, lineterminator=line_end, quoting=2)
    (tmp_path / "t.csv").write_bytes(f"\ufeffAn export{line_end}{line_end}{text}Total,,".encode())
    ds.apply(ds.select(frame, recipe=[]), tmp_path / "t.csv", tmp_path / "out", csv={"quote": '"'})
    found = pq.read_table(tmp_path / "out").to_pandas()
    pd.testing.assert_frame_equal(found[["row", "x"]], frame[["row", "x"]])
    assert found["note"].fillna("").str.strip().tolist() == frame["note"].str.strip().tolist()
    assert stages["Parsing CSV"] > 8
    assert stages["Parsing CSV in one piece"] == (line_end == "\r" or kind == "cells that look like rows")


def test_a_type_that_only_the_last_part_shows_holds_for_all(tmp_path, stages):
    (tmp_path / "t.csv").write_text("code,x\n" + "".join(f"{at % 3},1\n" for at in range(9000)) + "007,1\n")
    assert ds.profile(tmp_path / "t.csv").loc["code", ["kind", "n_distinct"]].tolist() == ["categorical", 4]


def test_a_ragged_row_is_named_by_its_place_in_the_file(tmp_path, stages):
    lines = table(["a"]).to_csv(index=False).splitlines()
    lines[2500] += ",extra"
    (tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.raises(ds.DistselError, match="Row 2501 of"):
        ds.profile(tmp_path / "t.csv")
