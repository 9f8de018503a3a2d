"""Delimiters, quotes, escapes and headers as other programs write them."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import distsel as ds

LATE = 20_000  # rows; past the lines from which the dialect is guessed


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The columns that distsel reads from a file with this content."""

    def columns(content, name="data.csv", **options):
        folder = tmp_path_factory.mktemp("csv")
        (folder / name).write_bytes(content.encode())
        ds.apply(ds.select(folder / name, recipe=[], **options), folder / name, folder / "out")
        return pq.read_table(folder / "out").to_pydict()

    return columns


def lines(*columns, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns))


@pytest.mark.parametrize("before", [3, LATE])
@pytest.mark.parametrize("delimiter", ["\t", "|", ","])
@pytest.mark.parametrize("stray", ['"so he said', '"'])
@pytest.mark.parametrize("place", [1, 2])
def test_quotes_in_a_file_without_quoting_swallow_no_row(read, before, delimiter, stray, place):
    notes = ["plain"] * before + [stray, "a", "b", stray, "c"]
    columns = [("n", *range(len(notes))), ("m", *[7] * len(notes))]
    columns.insert(place, ("note", *notes))
    found = read(lines(*columns, delimiter=delimiter))
    assert (found["n"], found["note"]) == (list(range(len(notes))), notes)


@pytest.mark.parametrize("before", [3, LATE])
@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_a_quoted_line_break_is_still_one_cell(read, before, delimiter):
    notes = ["plain"] * before + [f"one{delimiter} two\nthree{delimiter} four", "last"]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("n", "note"), *enumerate(notes)])
    assert read(text.getvalue())["note"] == notes


@pytest.mark.parametrize("before", [3, LATE])
@pytest.mark.parametrize("note", ['say "hi" now', 'a "b", c', '5" pipe', 'ends in "', '{"a":1,"b":"x"}'])
def test_sparks_escaped_quotes(read, before, note):
    cells = ["plain"] * before + ['"' + note.replace('"', '\\"') + '"', "last"]
    found = read(lines(("n", *range(len(cells))), ("note", *cells), ("m", *[7] * len(cells))))
    assert found["note"] == ["plain"] * before + [note, "last"]


def test_quote_and_escape_can_be_given(read):
    assert read("a,b\n1,~x, y~\n2,~z^~~\n", csv={"quote": "~", "escape": "^"})["b"] == ["x, y", "z~"]
    assert read('a,b\n1,"x"\n2,"y"\n', csv={"quote": "none"})["b"] == ['"x"', '"y"']
    with pytest.raises(ds.DistselError, match="quote must be one character"):
        read("a,b\n1,2\n", csv={"quote": "double"})


CELLS = st.lists(st.sampled_from(["word", "x", " ", ",", ";", '"', "'", "\\", "\n", "|", "\t", "7"]), max_size=5)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    notes=st.lists(CELLS.map(lambda parts: "a" + "".join(parts) + "z"), min_size=8, max_size=20),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_pythons_writer_writes_is_read_back(read, notes, delimiter, quoting):
    text = io.StringIO()
    rows = [("n", "note", "half"), *((at, note, at + 0.5) for at, note in enumerate(notes))]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert read(text.getvalue())["note"] == notes


TABLE = {"size": [1.5, 20.25, 3.0], "city": ["Oslo", "La Paz", "Lima"], "n": [7, None, 9]}
FORMS = {
    "aligned": '  size city       n\n  1.50 Oslo       7\n 20.25 "La Paz"  NA\n  3.00 Lima       9\n',
    "write.table": '"size" "city" "n"\n"1" 1.5 "Oslo" 7\n"2" 20.25 "La Paz" NA\n"3" 3 "Lima" 9\n',
    "write.table, commas": '"size","city","n"\n"a",1.5,"Oslo",7\n"b",20.25,"La Paz",NA\n"c",3,"Lima",9\n',
    "write.table, tabs": "size\tcity\tn\nr1\t1.5\tOslo\t7\nr2\t20.25\tLa Paz\tNA\nr3\t3\tLima\t9\n",
    "ends the header": "size,city,n,\n1.5,Oslo,7\n20.25,La Paz,\n3,Lima,9\n",
    "ends the rows": "size,city,n\n1.5,Oslo,7,\n20.25,La Paz,,\n3,Lima,9,\n",
    "title, ends the rows": "Sales\n\nsize;city;n\n1,5;Oslo;7;\n20,25;La Paz;;\n3;Lima;9;\n",
    "apostrophes": "'size','city','n'\n1.5,'Oslo',7\n20.25,'La Paz',\n3,'Lima',9\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_table(read, form):
    assert read(FORMS[form]) == TABLE


@pytest.mark.parametrize("content", ["a,b\nr,x,u\ns,y,v\nt,z,w\n", "a,b\nx,u,\ny,v,\nz,w,\n", "a,b,\nx,u\ny,v\nz,w\n"])
def test_a_header_of_another_width_above_nothing_but_words(read, content):
    assert read(content) == {"a": ["x", "y", "z"], "b": ["u", "v", "w"]}


def test_one_column_with_spaces_stays_one(read):
    assert read("address\n12 Main\n7 High\n9 Low\n") == {"address": ["12 Main", "7 High", "9 Low"]}


def test_a_short_header_is_no_ending_delimiter_once_the_last_field_fills(read):
    with pytest.raises(ds.DistselError, match="one name too few"):
        read("a,b\n" + "".join(f"{row},1,\n" for row in range(LATE)) + "0,1,5\n")


@pytest.mark.parametrize(
    "extra", [["How old are you?,Your rating,Town"], ["years,,"], ["Age?,Rating?,Town?", "{id1},{id2},{id3}"]]
)
def test_a_second_header_is_named_with_the_way_to_skip_it(read, extra):
    content = "\n".join(["age,q,town", *extra, *(f"{20 + row},{row % 5 + 1},Oslo" for row in range(12))])
    with pytest.raises(ds.DistselError, match=f"second header.*'header_rows': {len(extra) + 1}"):
        read(content)
    assert read(content, csv={"header_rows": len(extra) + 1})["age"] == list(range(20, 32))


def test_a_first_row_of_gaps_is_no_header(read):
    assert read("a,b\n?,unknown\n1,2\n3,4\n5,6\n", missing=["unknown"])["b"] == [None, 2, 4, 6]


def test_seven_thousand_columns(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 7000))).add_prefix("x")
    frame.to_csv(tmp_path / "wide.csv", index=False)
    table = ds.profile(tmp_path / "wide.csv", columns=["x0", "x6999"])
    assert table["mean"].tolist() == pytest.approx(frame[["x0", "x6999"]].mean().tolist())


def test_a_very_long_cell(read):
    assert read(f'a,b\n1,"{"x, " * 100_000}y"\n2,z\n')["a"] == [1, 2]
