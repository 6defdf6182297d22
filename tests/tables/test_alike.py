"""Small files with one header must mean together what each means alone."""

from datetime import datetime

import pytest

from truefit import DataError
from truefit.tables import open_table

FIRST = "g,x\nu,0.5\nv,1.5\n"


@pytest.fixture
def files(save):
    return lambda *texts: [save(text, f"{number}.csv") for number, text in enumerate(texts)]


def test_they_share_a_batch_and_keep_their_lines(files):
    paths = files(FIRST, "g,x\nw,2\n\nu,NA", 'g,x\n"v, w",4\n')
    table = open_table(paths)
    _, (frame, locate) = table.batches(["g", "x"])
    assert frame.rows() == [("w", 2), ("u", None), ("v, w", 4)]
    places = [(2, paths[1]), (4, paths[1]), (2, paths[2])]
    assert [locate(row) for row in range(3)] == [f"line {n} of {str(p)!r}" for n, p in places]
    assert table.sample()["x"].to_list() == [0.5, 1.5, 2, None, 4]


@pytest.mark.parametrize(
    ("later", "g", "x", "note"),
    [
        ("g,x\nu,2\nu,3\nTotal,5\n", ["u", "u"], [2, 3], "totals at line 4"),
        ("g,x\nu,2\n,\n\n", ["u"], [2], ""),
        ("g,x\nu,2\n\x1a", ["u"], [2], ""),
        ("g,x\n,(kg)\nu,2\nu,3\n", ["u", "u"], [2, 3], "holds units"),
        ('g,x\nu,"2,5"\nu,"1,234"\n', ["u", "u"], [2.5, 1.234], "decimal marks"),
        ("g,x\nZürich,2\n".encode("cp1252"), ["Zürich"], [2], "cp1252"),
    ],
)
def test_each_may_have_ways_of_its_own(read, files, later, g, x, note):
    table = open_table(files(FIRST, later, FIRST))
    assert read(table) == {"g": ["u", "v", *g, "u", "v"], "x": [0.5, 1.5, *x, 0.5, 1.5]}
    assert note in " ".join(table.notes)


def test_a_later_file_may_have_times_where_the_first_has_days(read, files):
    paths = files("t,x\n2024-01-01,1\n", "t,x\n2024-01-02 06:00,2\n")
    assert read(paths)["t"] == [datetime(2024, 1, 1), datetime(2024, 1, 2, 6)]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ("g,x\nu,1\nu,2\nu,oops\n", r"'oops' at line 4 of .*1\.csv"),
        ("g,x\nu,1\nu,2\nu,3\nu\n", r"Line 5 of .*1\.csv.* 1 field"),
        ('g,x\nu,1\n"u,2\n', r"Line 3 of .*1\.csv.* quote"),
    ],
)
def test_a_fault_is_placed_in_its_own_file(read, files, later, message):
    with pytest.raises(DataError, match=message):
        read(files(FIRST, later, later))


def test_a_doubtful_point_is_refused_as_it_is_alone(files):
    paths = files("g;x\nu;100.5\nv;200\n", "g;x\nu;1.234\nv;2.000\n")
    with pytest.raises(DataError, match="ambiguous"):
        list(open_table(paths).batches(["x"]))
