"""Each step at its boundaries, the shared keywords, and what a result can do."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from statsmodels.stats.multitest import multipletests

import distsel as ds

FEATURES = ["weak", "strong", "noise", "medium"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    y = (rng.random(1200) < 0.3).astype(int)
    shifts = {"weak": 0.6, "strong": -2.5, "noise": 0, "medium": 1.3}
    return pd.DataFrame({name: rng.normal(size=1200) + shift * y for name, shift in shifts.items()}).assign(y=y)


def run(data, *steps, **options):
    return ds.select(data, recipe=list(steps), **options)


def replacements(result):
    return result.table["replaced_by"].dropna().to_dict()


def orthogonal(count):
    """Columns of ±1 with mean 0 and no correlation at all."""
    return linalg.hadamard(64, dtype=float)[1 : count + 1]


def test_drop_missing_goes_only_above_the_limit(source):
    frame = pd.DataFrame({f"gaps{n}": [np.nan] * n + list(range(10 - n)) for n in [0, 3, 4]})
    assert run(source(frame), ds.DropMissing(0.3)).selected == ["gaps0", "gaps3"]
    assert run(source(frame), ds.DropMissing(0)).selected == ["gaps0"]


def test_drop_constant_goes_at_its_share(source):
    frame = pd.DataFrame(
        {
            "below": [0] * 8 + [1, 2],
            "at": [0] * 9 + [1],
            "text": ["a"] * 9 + ["b"],
            "gaps": [np.nan] * 9 + [1],
            "constant": [True] * 10,
        }
    )
    assert run(source(frame), ds.DropConstant(share=0.9)).selected == ["below"]
    assert run(source(frame), ds.DropConstant()).selected == ["below", "at", "text", "gaps"]


def test_a_tiny_variance_is_not_constant():
    frame = pd.DataFrame({"tiny": [0, 1e-200, 0], "last_bit": [1, np.nextafter(1, 2), 1]})
    assert run(frame, ds.DropConstant()).selected == ["tiny", "last_bit"]


def test_drop_low_variance_goes_at_the_threshold_and_spares_categories():
    frame = pd.DataFrame({"below": [0, 1] * 4, "at": [0, 2] * 4, "above": [0, 2.01] * 4, "word": ["a", "b"] * 4})
    assert run(frame, ds.DropLowVariance(1.0)).selected == ["above", "word"]


def test_identifiers(rng, source):
    frame = pd.DataFrame(
        {
            "text": [f"u{i}" for i in range(200)],
            "customer_id": rng.choice(10**9, 200, replace=False),
            "dense": rng.permutation(200) + 1000,
            "amount": rng.choice(10**9, 200, replace=False),
            "float_id": np.arange(200) + 0.5,
            "store_id": np.arange(200) % 20,
        }
    )
    assert run(source(frame), ds.DropIdentifiers()).selected == ["amount", "float_id", "store_id"]


@pytest.mark.parametrize(("rows", "selected"), [(49, ["id", "name", "x"]), (50, ["x"])])
def test_a_table_under_fifty_rows_has_no_identifiers(rows, selected):
    frame = pd.DataFrame({"id": np.arange(rows), "name": [f"u{i}" for i in range(rows)], "x": np.arange(rows) % 3})
    assert run(frame, ds.DropIdentifiers()).selected == selected


def test_an_identifier_that_predicts_the_target_gets_a_warning(frame):
    result = ds.select(frame.sort_values("y").assign(row_id=np.arange(len(frame))), target="y", recipe="screen")
    assert result.table.loc["row_id", "dropped_by"] == "DropIdentifiers"
    assert any("row_id" in warning for warning in result.warnings)


def test_drop_duplicates_names_the_column_that_stays(frame):
    result = run(frame.assign(again=frame["weak"]), ds.DropDuplicates(), target="y")
    assert result.selected == FEATURES
    assert replacements(result) == {"again": "weak"}
    assert "weak" in result.table.loc["again", "reason"]


@pytest.mark.parametrize("method", ["greedy", "cluster"])
class TestDropCorrelated:
    @pytest.mark.parametrize("sign", [1, -1])
    def test_goes_only_above_the_limit(self, method, sign):
        u, v = orthogonal(2)
        frame = pd.DataFrame({"a": u, "b": sign * (4 * u + 3 * v)})  # |r| = 0.8
        assert run(frame, ds.DropCorrelated(0.8 - 1e-6, method=method)).selected == ["a"]
        assert run(frame, ds.DropCorrelated(0.8 + 1e-6, method=method)).selected == ["a", "b"]

    def test_nothing_is_above_one(self, frame, method):
        copies = pd.DataFrame({f"x{i}": frame["weak"] * (i + 0.1) for i in range(8)})
        assert run(copies, ds.DropCorrelated(1.0, method=method)).selected == list(copies.columns)

    def test_the_column_closer_to_the_target_stays(self, rng, method):
        x, blur, error = rng.normal(size=(3, 2000))
        frame = pd.DataFrame({"blurred": x + 0.35 * blur, "sharp": x, "y": x + 0.2 * error})
        frame.loc[:19, "sharp"] = np.nan  # the target outranks both gaps and position
        result = run(frame, ds.DropCorrelated(0.9, method=method), target="y")
        assert replacements(result) == {"blurred": "sharp"}
        assert "sharp" in result.table.loc["blurred", "reason"]

    def test_then_the_one_with_fewer_gaps(self, frame, method):
        pair = pd.DataFrame({"gappy": frame["weak"].mask(frame.index < 10), "full": 2 * frame["weak"]})
        assert replacements(run(pair, ds.DropCorrelated(0.9, method=method))) == {"gappy": "full"}

    def test_then_the_earlier_one(self, frame, source, method):
        pair = pd.DataFrame({"z": frame["medium"], "a": 1.8 * frame["medium"] + 32, "y": frame["y"]})
        assert replacements(run(source(pair), ds.DropCorrelated(0.9, method=method), target="y")) == {"a": "z"}

    def test_each_group_keeps_one(self, rng, method):
        bases = dict(zip("ab", rng.normal(size=(2, 500)), strict=True))
        frame = pd.DataFrame({f"{g}{i}": x + 0.05 * rng.normal(size=500) for i in range(3) for g, x in bases.items()})
        result = run(frame, ds.DropCorrelated(0.9, method=method))
        assert replacements(result) == {"a1": "a0", "b1": "b0", "a2": "a0", "b2": "b0"}


@pytest.mark.parametrize("names", ["uvw", "wvu", "bca"])
def test_drop_correlated_ignores_names(names):
    u, v = orthogonal(2)
    result = run(pd.DataFrame(dict(zip(names, [u, v, u + v], strict=True))), ds.DropCorrelated(0.7))
    assert result.selected == list(names[:2])
    assert replacements(result)[names[2]] in result.selected


def test_a_dropped_column_replaces_no_other():
    u, v = orthogonal(2)
    assert run(pd.DataFrame({"u": u, "sum": u + v, "v": v}), ds.DropCorrelated(0.7)).selected == ["u", "v"]


@pytest.mark.parametrize(("gaps", "selected"), [(100, ["gappy"]), (101, ["gappy", "full"])])
def test_a_replacement_must_be_present_on_nine_rows_in_ten(rng, gaps, selected):
    x = rng.normal(size=1000)
    frame = pd.DataFrame({"gappy": np.where(np.arange(1000) < gaps, np.nan, x), "full": x})
    assert run(frame, ds.DropCorrelated(0.9), keep=["gappy"]).selected == selected


@pytest.mark.parametrize("metric", ["auc", "mse", "mi", "test", "dependence", "r", "iv", "ks"])
def test_keep_best_by_every_metric(frame, metric):
    assert run(frame, ds.KeepBest(metric, k=2), target="y").selected == ["strong", "medium"]


@pytest.mark.parametrize(
    ("metric", "limit", "selected"),
    [
        ("auc", {"k": 99}, FEATURES),
        ("auc", {"percentile": 25}, ["strong"]),
        ("auc", {"percentile": 100}, FEATURES),
        ("auc", {"threshold": 0.75}, ["strong", "medium"]),
        ("r", {"threshold": 0.65}, ["strong"]),  # negative, and so judged by magnitude
        ("mse", {"threshold": 0.12}, ["strong"]),  # lower is better
    ],
)
def test_keep_best_limits(frame, metric, limit, selected):
    assert run(frame, ds.KeepBest(metric, **limit), target="y").selected == selected


@pytest.mark.parametrize("metric", ["auc", "r", "test", "mse"])
def test_keep_best_gives_a_tie_to_the_earlier_column(frame, metric):
    tied = pd.DataFrame({"z": frame["weak"], "a": 1.8 * frame["weak"] + 32, "y": frame["y"]})
    assert run(tied, ds.KeepBest(metric, k=1), target="y").selected == ["z"]


@pytest.mark.parametrize("correction", [None, "fdr_bh", "bonferroni", "holm"])
@pytest.mark.parametrize(("metric", "column"), [("test", "p_value"), ("dependence", "dependence_p")])
def test_keep_significant_agrees_with_statsmodels(rng, metric, column, correction):
    y = rng.normal(size=400)
    frame = pd.DataFrame({f"x{i}": i / 130 * y + rng.normal(size=400) for i in range(40)}).assign(y=y)
    p = ds.score(frame, target="y", metrics=[metric])[column]
    significant = p < 0.05 if correction is None else multipletests(p, 0.05, correction)[0]
    result = run(frame, ds.KeepSignificant(0.05, metric=metric, correction=correction), target="y")
    assert result.selected == list(p.index[significant])
    assert 0 < len(result.selected) < 40


def test_a_step_judges_only_what_earlier_steps_left(frame):
    frame.loc[:599, "strong"] = np.nan
    result = run(frame, ds.DropMissing(0.2), ds.KeepBest("r", k=2), target="y")
    assert result.selected == ["weak", "medium"]
    assert result.table["dropped_by"].dropna().to_dict() == {"strong": "DropMissing", "noise": "KeepBest"}


def test_steps_are_frozen_values():
    step = ds.DropMissing(0.2)
    assert step == ds.DropMissing(max_rate=0.2) != ds.DropMissing(0.3)
    with pytest.raises(AttributeError):
        step.max_rate = 0.5


def test_screen_gives_every_column_a_verdict_and_a_reason(frame, rng, source):
    frame = frame.assign(
        row_id=np.arange(len(frame)),
        constant=7,
        copy=frame["weak"],
        rescaled=frame["strong"] * 1.8 + 32,
        day=pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(0, 30, len(frame)), unit="D"),
    )
    result = ds.select(source(frame), target="y", recipe="screen")
    table = result.table
    assert (result.task, result.positive, result.exact) == ("classification", 1, True)
    assert list(table.index) == [name for name in frame if name != "y"]
    assert result.selected == list(table.index[table["kept"]]) == ["weak", "strong", "medium"]
    assert table["dropped_by"].isna().tolist() == table["kept"].tolist()
    assert table.loc[["row_id", "constant", "copy", "rescaled"], "dropped_by"].tolist() == [
        "DropIdentifiers",
        "DropConstant",
        "DropDuplicates",
        "DropCorrelated",
    ]
    assert replacements(result) == {"copy": "weak", "rescaled": "strong"}
    assert all(reason.strip() for reason in table["reason"])
    assert table.loc[result.selected, ["auc", "mi", "p_value", "dependence_p"]].notna().all(axis=None)
    assert isinstance(result.warnings, list)
    assert all(isinstance(warning, str) for warning in result.warnings)


def test_screen_keeps_the_best_k(frame):
    assert ds.select(frame, target="y", recipe="screen", k=2).selected == ["strong", "medium"]


def test_a_nested_column_is_listed_as_unsupported(frame, write_parquet):
    result = ds.select(write_parquet(frame.assign(tags=[[1, 2]] * len(frame))), target="y", recipe="screen")
    assert result.table.loc["tags", ["kind", "kept"]].tolist() == ["unsupported", False]
    assert result.table.loc["tags", "reason"].strip()
    assert "strong" in result.selected


def test_kept_columns_count_toward_k(frame):
    assert run(frame, ds.KeepBest("auc", k=2), target="y", keep=["noise"]).selected == ["strong", "noise"]


def test_no_step_drops_a_kept_column(frame):
    frame = frame.assign(row_id=np.arange(len(frame)), constant=1, copy=frame["weak"], rescaled=2 * frame["strong"])
    keep = ["noise", "row_id", "constant", "copy", "rescaled"]
    assert set(keep) <= set(ds.select(frame, target="y", recipe="screen", keep=keep).selected)


def test_columns_and_exclude_set_the_candidates_in_input_order(frame, source):
    data = source(frame)
    assert list(ds.profile(data, columns=["medium", "weak"]).index) == ["weak", "medium"]
    assert list(ds.correlation(data, exclude=["y", "noise"]).index) == ["weak", "strong", "medium"]
    result = run(data, ds.KeepBest("auc", k=1), target="y", exclude=["strong"])
    assert list(result.table.index) == ["weak", "noise", "medium"]
    assert result.selected == ["medium"]


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ([("noise", ">", 0)], "noise > 0"),
        ([("noise", ">", 0), ("site", "in", ["a", "b"])], "noise > 0 and site != 'c'"),
        ([[("site", "==", "a")], [("noise", "<=", -1)]], "site == 'a' or noise <= -1"),
    ],
)
def test_where_uses_only_the_matching_rows(frame, source, where, query):
    frame["site"] = np.tile(["a", "b", "c"], 400)
    options = {"target": "y", "metrics": ["auc", "r"], "columns": ["weak", "strong"]}
    actual, expected = ds.score(source(frame), where=where, **options), ds.score(frame.query(query), **options)
    np.testing.assert_allclose(actual[["auc", "r"]], expected[["auc", "r"]], rtol=1e-9)


def test_missing_as_a_list_and_by_column(source):
    data = source(pd.DataFrame({"a": [1, -999, 3], "b": [-999.0, -999, 5], "word": ["?", "x", "y"]}))
    everywhere = ds.profile(data, missing=[-999, "?"])
    assert everywhere["n_missing"].tolist() == [1, 2, 1]
    assert everywhere.loc["a", "mean"] == 2
    assert ds.profile(data, missing={"b": [-999]})["n_missing"].tolist() == [0, 2, 0]


def test_the_callers_frame_is_left_alone(frame):
    frame.loc[:9, "weak"] = -999
    frame.loc[:9, "noise"] = np.inf
    before = frame.copy(deep=True)
    ds.select(frame, target="y", recipe="screen", missing=[-999])
    pd.testing.assert_frame_equal(frame, before)


def test_categorical_treats_numbers_as_levels(source):
    code = np.tile([10, 20, 30], 50)
    data = source(pd.DataFrame({"code": code, "y": code == 20}))
    options = {"target": "y", "metrics": ["auc", "test"]}
    assert ds.score(data, **options).loc["code", ["test", "auc"]].tolist() == ["anova", 0.5]
    assert ds.score(data, categorical=["code"], **options).loc["code", ["test", "auc"]].tolist() == ["chi2", 1]
    assert ds.profile(data, categorical=["code"]).loc["code", "kind"] == "categorical"


@pytest.mark.parametrize(
    ("values", "positive"), [(["stay", "stay", "go"], "go"), ([True, True, False], False), ([2.5, 7.0, 2.5], 7.0)]
)
def test_the_rarer_of_two_values_is_the_positive_class(frame, values, positive):
    result = run(frame.assign(y=values * 400), ds.KeepBest("auc", k=1), target="y")
    assert (result.task, result.positive) == ("classification", positive)


def test_task_and_positive_can_be_set(frame):
    three = frame.assign(y=[0, 1, 2] * 400)
    assert run(three, ds.KeepBest("mi", k=1), target="y").task == "regression"
    assert run(three, ds.KeepBest("mi", k=1), target="y", task="classification").task == "classification"
    directions = [ds.score(frame, target="y", metrics=["auc"], positive=p).loc["strong", "direction"] for p in [1, 0]]
    assert directions == [-1, 1]


def test_validation_changes_only_held_out_scores(frame, source):
    other = frame.assign(strong=-frame["strong"])
    options = {"target": "y", "metrics": ["mse", "auc", "r"]}
    plain, checked = ds.score(frame, **options), ds.score(source(frame), validation=source(other), **options)
    np.testing.assert_allclose(checked[["auc", "r"]], plain[["auc", "r"]], rtol=1e-9)
    predicted = np.polyval(np.polyfit(frame["strong"], frame["y"], 1), other["strong"])
    assert checked.loc["strong", "mse"] == pytest.approx(np.mean((predicted - other["y"]) ** 2), rel=1e-9)


def test_folds_follow_cv_and_the_seed(frame):
    def errors(**options):
        return ds.score(frame, target="y", metrics=["mse"], **options)["mse"].tolist()

    assert errors() == errors(cv=5, random_state=0)
    assert errors() != errors(random_state=1)
    assert errors() != errors(cv=3)


@pytest.mark.parametrize("keyword", ["cv", "groups", "time"])
def test_a_column_that_defines_folds_is_not_a_candidate(frame, keyword):
    frame["part"] = np.arange(len(frame)) // 60
    assert list(ds.score(frame, target="y", metrics=["mse"], **{keyword: "part"}).index) == FEATURES


@pytest.mark.parametrize("keyword", ["groups", "time"])
def test_groups_and_time_stop_a_level_from_leaking_its_label(rng, source, keyword):
    # Rows are shuffled, so that folds cut by position would still leak.
    part = rng.permutation(np.repeat(np.arange(150), 10))
    data = source(pd.DataFrame({"level": [f"p{i}" for i in part], "part": part, "y": part % 3 == 0}))
    assert ds.score(data, target="y", metrics=["auc"]).loc["level", "auc"] > 0.99
    assert ds.score(data, target="y", metrics=["auc"], **{keyword: "part"}).loc["level", "auc"] < 0.55


def test_time_trains_on_the_past_only(rng):
    # The line is exact except on the last day, so only training on that day could bend it.
    day = rng.permutation(np.repeat(np.arange(60), 10))
    x = np.where(day == 59, 1000, rng.normal(size=600))
    frame = pd.DataFrame({"x": x, "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(day, unit="D")})
    errors = [
        ds.score(frame.assign(y=x + jump * (day == 59)), target="y", metrics=["mse"], time="day").loc["x", "mse"]
        for jump in [0, 1000]
    ]
    assert errors[0] == pytest.approx(0, abs=1e-6)
    assert errors[1] > 1000
    # Moving the last day's x along the line leaves its error alone, unless that day was trained on.
    moved = frame.assign(x=np.where(day == 59, 2, x))
    moved["y"] = moved["x"] + 1000 * (day == 59)
    assert ds.score(moved, target="y", metrics=["mse"], time="day").loc["x", "mse"] == pytest.approx(errors[1])


def write_hive(folder, key, parts):
    for value, part in parts.items():
        (folder / f"{key}={value}").mkdir()
        part.to_parquet(folder / f"{key}={value}" / "part.parquet", index=False)
    return folder


def test_a_hive_key_is_a_column_with_nulls(frame, tmp_path):
    write_hive(tmp_path, "k", {1: frame[:500], 2: frame[500:900], "__HIVE_DEFAULT_PARTITION__": frame[900:]})
    assert ds.profile(tmp_path).loc["k", ["n_missing", "n_distinct"]].tolist() == [300, 2]


def test_the_target_can_be_the_hive_key(frame, tmp_path):
    write_hive(tmp_path, "y", {label: part[FEATURES] for label, part in frame.groupby("y")})
    actual, expected = (ds.score(data, target="y", metrics=["auc"])["auc"] for data in [tmp_path, frame])
    assert actual.to_dict() == pytest.approx(expected.to_dict(), rel=1e-12)


def test_where_prunes_partitions_before_reading_a_footer(frame, tmp_path):
    write_hive(tmp_path, "day", {"2026-09-30": frame[:600], "2026-10-01": frame[600:]})
    (tmp_path / "day=2026-09-30" / "part.parquet").write_bytes(b"not parquet")
    table = ds.profile(tmp_path, where=[("day", ">=", "2026-10-01")])
    assert table.loc["weak", "mean"] == pytest.approx(frame["weak"][600:].mean())


def test_files_globs_and_lists(write_parquet):
    folder = write_parquet(pd.DataFrame({"x": [1.0, 2, 4, 8]}), [[1], [1], [1], [1]])
    first, *_, last = sorted(folder.iterdir())

    def mean(data):
        return ds.profile(data).loc["x", "mean"]

    assert mean(str(last)) == 8
    assert mean(str(folder)) == mean(str(folder / "*.parquet")) == 3.75
    assert mean(str(folder / "part-00[12].parquet")) == 3
    assert mean([str(first), last]) == 4.5


def test_writers_leftovers_are_ignored(write_parquet):
    folder = write_parquet(pd.DataFrame({"x": [1.0, 3]}))
    (folder / "_SUCCESS").touch()
    (folder / ".part-000.parquet.crc").write_bytes(b"crc")
    (folder / "_temporary").mkdir()
    pd.DataFrame({"x": [100.0]}).to_parquet(folder / "_temporary" / "part.parquet")
    assert ds.profile(folder).loc["x", "mean"] == 2


def test_transform_returns_the_selected_columns_on_the_same_index(frame):
    result = run(frame, ds.KeepBest("auc", k=2), target="y")
    new = frame.iloc[::-7, ::-1].assign(extra=1)
    pd.testing.assert_frame_equal(result.transform(new), new[["strong", "medium"]])
    passed = result.transform(new, passthrough=["y"])
    pd.testing.assert_frame_equal(passed, new[["strong", "medium", "y"]], check_like=True)


def test_a_saved_result_loads_as_it_was(frame, tmp_path):
    names = {"strong": "名前", "medium": "a.b", "weak": "LOR ", "noise": "=1+1"}
    frame = frame.assign(copy=frame["weak"]).sort_values("y").assign(row_id=np.arange(len(frame))).rename(columns=names)
    result = ds.select(frame, target="y", recipe="screen", k=2)
    result.save(tmp_path / "out")
    loaded = ds.load(tmp_path / "out")
    assert loaded.selected == ["名前", "a.b"]
    for name in ["selected", "warnings", "task", "positive", "exact"]:
        assert getattr(loaded, name) == getattr(result, name), name
    pd.testing.assert_frame_equal(loaded.table, result.table)
    pd.testing.assert_frame_equal(loaded.transform(frame), frame[loaded.selected])


def test_a_saved_result_is_readable_without_distsel(frame, tmp_path):
    result = run(frame, ds.KeepBest("auc", k=2), target="y")
    result.save(str(tmp_path))
    assert json.loads((tmp_path / "selection.json").read_text(encoding="utf-8"))["selected"] == result.selected
    assert pd.read_parquet(tmp_path / "table.parquet")["kept"].tolist() == [False, True, False, True]
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} <= {".json", ".parquet", ".html"}
