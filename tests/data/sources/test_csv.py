"""CSV as people save and type it: the right value, or an error that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

import distsel as ds
from distsel.cli import main
from distsel.data.sources.csv import parsing


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    """The profile of a column with these cells."""

    def profile(cells, delimiter=",", **options):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([("row", "x"), *enumerate(cells)])
        return ds.profile(saved(text.getvalue()), **options).loc["x"]

    return profile


@pytest.fixture
def short_runs(monkeypatch):
    """So that a few thousand rows are typed in several parts."""
    monkeypatch.setattr(parsing, "BLOCK_BYTES", 1)
    monkeypatch.setattr(parsing, "RUN_ROWS", 1)


def test_a_late_fraction_makes_the_column_floats(column):
    row = column([*[1] * 300_000, 2.5])
    assert row[["kind", "max", "n_missing"]].tolist() == ["numeric", 2.5, 0]


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        (["1", "1.0"], "many", ["categorical", 0, 3]),
        (["7"], "007", ["categorical", 0, 2]),
        (["F"], "M", ["categorical", 0, 2]),
        ([""], "3", ["numeric", 2000, 1]),
        (["NA"], "US", ["categorical", 0, 2]),
        (["NA", "US"], "other", ["categorical", 2000, 2]),
        (["01/02/2024"], "01/13/2024", ["datetime", 0, 2]),
        (["2024-01-02"], "2024-01-02 10:00:00", ["datetime", 0, 2]),
    ],
)
def test_the_last_cell_has_a_say_in_the_type(column, early, late, expected):
    assert column([*early * 2000, late])[["kind", "n_missing", "n_distinct"]].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1", " ", " 3 ", "NA", "null", "#N/A", "-"], ",", [1, 3]),
        (["1,234.5", "$2", "(3)", "4e1"], ",", [1234.5, 2, -3, 40]),
        (["1.234,5", "2,25"], ";", [1234.5, 2.25]),
        (["1,5", "2"], ",", [1.5, 2]),
        (["Yes", "no", "NO", ""], ",", [1, 0, 0]),
        (["TRUE", "false"], "\t", [1, 0]),
    ],
)
def test_numbers_and_booleans_as_they_are_typed(column, cells, delimiter, values):
    row = column(cells, delimiter)
    assert row["n_missing"] == len(cells) - len(values)
    assert row["mean"] == pytest.approx(sum(values) / len(values))


def test_na_is_a_level_among_country_codes_alone(column):
    assert column(["US", "DE", "NA"])[["n_missing", "n_distinct"]].tolist() == [0, 3]
    assert column(["Gd", "None", "NA"])[["n_missing", "n_distinct"]].tolist() == [1, 2]


def test_ambiguous_dates_need_day_first(column):
    with pytest.raises(ds.DistselError, match=r"01/02/2024.*day_first"):
        column(["01/02/2024", "03/02/2024"])
    where = [("x", "<", "2024-02-02")]
    assert column(["01/02/2024", "02/01/2024", "01/03/2024"], csv={"day_first": True}, where=where)["n_distinct"] == 2


def test_ambiguous_numbers_need_decimal(column):
    with pytest.raises(ds.DistselError, match=r"1\.234.*decimal"):
        column(["1.234", "2.500"], ";")
    assert column(["1.234", "2.500"], ";", csv={"decimal": ","})["max"] == 2500


def test_stray_words_among_numbers_name_both_remedies(column):
    cells = [*range(100), "unknown"]
    with pytest.raises(ds.DistselError, match=r"'unknown'.*missing.*categorical"):
        column(cells)
    assert column(cells, missing=["unknown"])[["kind", "n_missing"]].tolist() == ["numeric", 1]
    assert column(cells, categorical=["x"])[["kind", "n_distinct"]].tolist() == ["categorical", 101]


def test_stray_words_among_dates(column):
    days = [f"2024-01-{day:02}" for day in range(1, 29)]
    with pytest.raises(ds.DistselError, match=r"'soon'.*missing"):
        column([*days, "soon"])
    assert column([*days, "0000-00-00"])[["kind", "n_missing"]].tolist() == ["datetime", 1]


@pytest.mark.parametrize(
    "content",
    ["a,b\n1,2\na,b\n3,4\n", "# a note, with a comma\na,b\n1,2\n3,4\n", "a,b,\r1,2,\r3,4,\r", "sep=;\na;b\n1;2\n3;4"],
    ids=["joined files", "comment", "trailing commas", "excel"],
)
def test_lines_that_are_not_data(saved, content):
    assert ds.profile(saved(content))["mean"].to_dict() == {"a": 2, "b": 3}


def test_a_file_without_a_header(saved):
    path = saved("1,2.5\n3,4.5\n")
    with pytest.raises(ds.DistselError, match=r"header.*names"):
        ds.profile(path)
    assert ds.profile(path, csv={"header": False, "names": ["a", "b"]})["mean"].to_dict() == {"a": 2, "b": 3.5}
    assert list(ds.profile(saved("country,2020,2021\nUS,1,2\nDE,3,4\n")).index) == ["country", "2020", "2021"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 .* 3 fields"),
        ("a,b\n1,2\n3,4\n6\n", "Row 4 .* 1 field"),
        ("a,b,a\n1,2,3\n", "named 'a'"),
        ("a,b\n1,café\n".encode("cp1252"), "encoding"),
        (b"a,b\n" + b"1,x\n" * 30_000 + b"1,caf\xe9\n", "encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "encoding.*utf-16"),
        ('"a","b"\n' + '1,"x, y"\n' * 9 + '1,"x\n2,y\n3,z\n', "quote"),
        ("a,b\n", "no rows"),
        ("x\n1,5\n2,5\n", "delimiter"),
    ],
    ids=["long", "short", "names", "cp1252", "late byte", "utf-16", "quote", "empty", "one column of decimal commas"],
)
def test_a_broken_file_names_the_cause(saved, content, message):
    with pytest.raises(ds.DistselError, match=message):
        ds.profile(saved(content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(saved, encoding):
    table = ds.profile(saved("año,b\né,1\nè,2\n".encode(encoding)), csv={"encoding": encoding})
    assert table.loc["año", "n_distinct"] == 2


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("data.csv", content)
    return packed.getvalue()


CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed_files(saved, suffix):
    assert ds.profile(saved(CODECS[suffix](b"a,b\n1,2\n3,4\n"), f"data.csv.{suffix}"))["mean"].tolist() == [2, 3]


def test_files_whose_columns_differ(saved, tmp_path):
    saved("a,b\n1,x\n2,y\n", "1.csv")
    saved("c;a\n5;2,5\n6;2,5\n", "2.csv")
    table = ds.profile(tmp_path)
    assert table["n_missing"].to_dict() == {"a": 0, "b": 2, "c": 2}
    assert table.loc["a", "mean"] == 2
    assert ds.profile(tmp_path, columns=["b"])["n_missing"].to_dict() == {"b": 2}


def test_quoted_line_breaks_and_row_labels(saved):
    table = ds.profile(saved(',a,note\n0,1,"two\nlines, ""quoted"""\n1,3,plain\n'))
    assert table["n_distinct"].to_dict() == {"a": 2, "note": 2}


def test_odd_names_stay_text(saved, tmp_path):
    names = ["a.b", "=1+1", "<b>x</b>", "名前", "LOR "]
    frame = pd.DataFrame({name: [row % (at + 3) for row in range(60)] for at, name in enumerate(names)})
    path = saved(frame.assign(y=[0, 1] * 30).to_csv(index=False))
    result = ds.select(path, "y", recipe="screen", k=5)
    assert result.selected == names
    assert "<b>x</b>" not in result.to_html()
    assert "&lt;b&gt;x&lt;/b&gt;" in result.to_html()
    assert "<b>x</b>" in repr(result)
    printed = CliRunner().invoke(main, ["profile", str(path), "--format", "csv"]).stdout
    assert [row[0] for row in csv.reader(io.StringIO(printed))][1:] == ["a.b", "'=1+1", *names[2:], "y"]
    assert ds.apply(result, path, tmp_path / "out") == (60, [*names, "y"])


def written(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def respelt(rows, spell):
    return [rows[0], *([spell(cell) for cell in row] for row in rows[1:])]


FORMS = {
    "semicolons": lambda rows: written(
        respelt(rows, lambda cell: cell.replace(".", ",") if cell.replace(".", "").isdigit() else cell), ";"
    ),
    "tabs and CRLF": lambda rows: written(rows, "\t", lineterminator="\r\n"),
    "bars and quotes": lambda rows: written(rows, "|", quoting=csv.QUOTE_ALL),
    "mark and title": lambda rows: "\ufeffExport of 1 October, all regions\n\n" + written(rows),
    "empty rows": lambda rows: written([*rows[:9], [], [""] * len(rows[0]), *rows[9:], [], []]),
    "padding": lambda rows: written([f" {cell} " for cell in row] for row in rows),
    "other gaps": lambda rows: written(respelt(rows, lambda cell: "NULL" if cell in ("NA", " ") else cell)),
}


@pytest.fixture(scope="module", params=[("telco", "Churn"), ("ames", "SalePrice")], ids=lambda pair: pair[0])
def clean(request, shared_data):
    name, target = request.param
    path = shared_data / f"{name}.csv"
    return list(csv.reader(path.read_text().splitlines())), ds.select(path, target, recipe="screen")


@pytest.mark.parametrize("form", FORMS)
def test_real_data_in_each_form_gives_the_same_result(clean, saved, form):
    rows, expected = clean
    result = ds.select(saved(FORMS[form](rows)), expected.target.upper(), recipe="screen")
    pd.testing.assert_frame_equal(result.table, expected.table)
    assert (result.target, result.positive) == (expected.target, expected.positive)


def test_real_data_as_it_stands(shared_data):
    telco = ds.select(shared_data / "telco.csv", "Churn", recipe="screen")
    assert telco.table.loc["TotalCharges", ["kind", "n_missing"]].tolist() == ["numeric", 11]
    assert telco.positive == "Yes"
    assert ds.profile(shared_data / "ames.csv")["n_missing"].sum() == 6965


def test_the_result_records_what_was_assumed(saved):
    result = ds.select(saved("Title\nx;day\n1,5;13/01/2024\n2,5;14/01/2024\n"), recipe=[ds.DropConstant()])
    assumed = result.facts["input"]["assumed"]
    assert [assumed[key] for key in ("delimiter", "decimal", "skip_rows")] == [";", ",", 1]
    assert assumed["date_formats"] == {"day": "%d/%m/%Y"}
