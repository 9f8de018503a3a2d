"""A result saved by a released version opens, whole, in every later one."""

import json
from pathlib import Path

import pandas as pd
import pytest

import distsel as ds
from distsel.results.selection import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_and_works(version, tmp_path):
    result = ds.load(SAVED / str(version))
    assert result.selected == ["size", "colour_red"]
    assert result.table.loc["size_again", "replaced_by"] == "size"
    assert result.evidence["score_chosen"] > 0.8
    assert "BoostedTrees curve" in result.details
    rebuilt = result.transform(pd.DataFrame({"size": [1.5, 2.5], "colour": ["red", "blue"]}))
    assert rebuilt.to_dict("list") == {"size": [1.5, 2.5], "colour_red": [True, False]}
    result.save(tmp_path)
    pd.testing.assert_frame_equal(ds.load(tmp_path).table, result.table)


def test_a_later_format_is_refused(tmp_path):
    entries = json.loads((SAVED / "1" / "selection.json").read_text()) | {"format_version": FORMAT_VERSION + 1}
    (tmp_path / "selection.json").write_text(json.dumps(entries))
    with pytest.raises(ds.DistselError, match="upgrade distsel"):
        ds.load(tmp_path)
