"""Files longer than their sample, read in many chunks."""

import bz2
import csv
import gzip
import io
import lzma
from datetime import date, datetime
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit
from truefit import DataError
from truefit.tables import open_table
from truefit.tables.grid.layout import GridLayout
from truefit.tables.text import table as text_file
from truefit.tables.text.lines import Chunk
from truefit.tables.text.records import RecordSplitter

pytestmark = pytest.mark.usefixtures("small_chunks")


def with_late(rows, separator=","):
    """A file with `rows` from line 302 on."""
    ordinary = "".join(f"{n},{n % 7},1,2,u\n" for n in range(300)).replace(",", separator)
    return "a,b,c,d,g\n".replace(",", separator) + ordinary + rows + "\n" + ordinary


@pytest.mark.parametrize(
    ("separator", "cell", "expected"),
    [
        (",", "2.5", 2.5),
        (",", "?", None),
        (",", "#DIV/0!", None),
        (",", " 4 ", 4),
        (",", '"1,234.5"', 1234.5),
        (";", "2,5", 2.5),
        (" ", "NA", None),
    ],
)
def test_a_spelling_first_met_late(read, save, separator, cell, expected):
    row = separator.join([cell, "1", "1", "2", "u"])
    assert read(save(with_late(row, separator)))["a"] == [*range(300), expected, *range(300)]


def test_a_late_large_integer_is_exact(save):
    table = open_table(save(with_late("9007199254740993,1,1,2,u")))
    assert 2**53 + 1 in [value for batch in table.batches(["a"]) for value in batch.frame["a"]]


@pytest.mark.parametrize("columns", [["a"], ["a", "b", "c", "d", "g"]])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2,3,4", "Line 302 .* 4 fields"),
        ("1,2,3,4,u,v", "Line 302 .* 6 fields"),
        ("1,2,3,4,u,", "Line 302 .* 6 fields"),
        ("1,2,3,4\n1,2,3,4,u,v", "Line 302 .* 4 fields"),
        ('1,2,3,4,"u,v"\n1,2,3,4', "Line 303 .* 4 fields"),
        ('1,2,3,4,"u', "Line 302 .* quote"),
        ('\n1,2,3,4,"u\nv"\nx,2,3,4,u', "'x' at line 305 "),
        ('"1,234",2,3,4,u', "line 302 .* ambiguous"),
        ('1, "2,3",4,u', "Line 302 .* 4 fields"),
        ('1,2,3,"a"b",4,"a"b"', "Line 302 .* 6 fields"),
        ('1,2,3,"4,u"', "Line 302 .* 4 fields"),
        ("1,2,3,4,\n1,2,3,4\n1,2,3,4,,", "Line 303 .* 4 fields"),
    ],
)
def test_a_late_fault_is_placed(read, save, rows, message, columns):
    with pytest.raises(DataError, match=message):
        read(save(with_late(rows)), columns)


@pytest.mark.parametrize(
    ("separator", "text", "lines", "words"),
    [
        (",", '1,"a\n\nb",2\n\n3,"c,d",\n5,"e\n', [1, 5], ["a\n\nb", "c,d"]),
        (",", '1,5" nail,\n2,u,3\n', [1, 2], ['5" nail', "u"]),
        (" ", '  1\t"a  b"   2 \n \n3 c\t\t4\n', [1, 3], ["a  b", "c"]),
    ],
)
def test_untidy_lines_need_no_splitting_in_python(separator, text, lines, words):
    splitter = RecordSplitter(separator, GridLayout({}, 3, 3, 1), "the file", [1])
    records = splitter.split_quickly(Chunk(text.encode(), 1, text.count("\n")))
    assert (list(records.lines), records.fields[1].to_list()) == (lines, words)


def test_a_late_quote_that_takes_in_rows_is_refused(read, save):
    with pytest.raises(DataError, match="Line 302 .* quote .* down to line 304"):
        read(save(with_late('1,2,3,4,"u\n\n1,2,3,4,v"')))


def test_a_mark_learnt_from_one_column_takes_no_level_from_another(read, save):
    values = read(save(with_late("NA,1,1,2,u\n-,1,1,2,u\n" * 99 + "NA,1,1,2,-")))
    assert values["a"] == [*range(300), *[None] * 199, *range(300)]
    assert values["g"][497:499] == ["u", "-"]


@pytest.mark.parametrize(("usual", "value"), [("2024-01-31", date(2024, 1, 31)), ("TRUE", True)])
def test_repeated_spellings_keep_their_rows(read, save, usual, value):
    text = "v,n\n" + f"{usual},1\n" * 300 + f",1\nNA,1\n {usual} ,1\n"
    assert read(save(text))["v"] == [value] * 300 + [None, None, value]
    with pytest.raises(DataError, match="'soon' at line 305 "):
        read(save(f"{text}soon,1\n{usual},1\n"))


def test_a_bad_byte_in_a_large_chunk_is_placed(read, save, monkeypatch):
    monkeypatch.setattr(text_file, "CHUNK_BYTES", 2**20)
    with pytest.raises(DataError, match="Line 100002 .* not utf-8"):
        read(save(("g,n\n" + "é,1\n" * 100_000).encode() + b"\xe9,1\n"))


def test_a_fraction_of_a_second_first_met_late(read, save):
    values = read(save("t,n\n" + "2024-01-31 14:30:05,1\n" * 300 + "2024-01-31 14:30:05.25,1\n"))
    assert values["t"][-2:] == [datetime(2024, 1, 31, 14, 30, 5, part) for part in (0, 250_000)]


def test_later_rows_settle_a_column_that_starts_empty_or_ambiguous(read, save):
    values = read(save("n,g,day\n" + "1,,01/02/2024\n" * 200 + "2,u,13/02/2024\n"))
    assert values["g"] == [None] * 200 + ["u"]
    assert values["day"] == [date(2024, 2, 1)] * 200 + [date(2024, 2, 13)]


def test_totals_and_blank_rows_at_the_end_of_a_long_file(read, save):
    text = "g,y\n" + "u,2\n" * 500 + "\nTotal,1000\n" + ",\n" * 600
    assert read(save(text)) == {"g": ["u"] * 500, "y": [2] * 500}


def test_rows_are_counted_when_no_column_is_read(save):
    table = open_table(save(with_late("1,2,3,4,u")))
    assert sum(batch.frame.height for batch in table.batches([])) == 601


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *[("utf-8", word) for word in ("é", "°C", "€", "北京")],
        *[("cp1252", word) for word in ("Zürich", "São Paulo", "°C", "Größe", "€")],
        *[("gbk", word) for word in ("北京", "男", "面积", "身高 体重")],
        *[("cp1251", word) for word in ("Москва", "Площадь")],
        *[("cp932", word) for word in ("東京", "おおさか", "売上")],
        *[(name, "Zürich") for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")],
    ],
)
def test_encodings(read, save, encoding, word):
    assert read(save(with_late(f"1,2,3,4,{word}").encode(encoding)))["g"][300] == word
    assert read(save(f"{word},y\r\n1,2\r\n".encode(encoding))) == {word: [1], "y": [2]}


def test_a_named_encoding(read, save):
    path = save(with_late("1,2,3,4,Москва").encode("cp1251"))
    assert read(path, encoding="cp1251")["g"][300] == "Москва"
    with pytest.raises(DataError, match="Line 302 .* not utf-8.*--encoding"):
        read(path, encoding="utf-8")


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compressed_files(read, save, library):
    packed = library.compress(with_late("5,2,3,4,u").encode("utf-16"))
    assert read(save(packed))["a"] == [*range(300), 5, *range(300)]
    with pytest.raises(DataError, match="Cannot read"):
        read(save(packed[:-20]))


words = st.text('ab,;" \né', max_size=6).map(lambda middle: f"w{middle}w")
records = st.tuples(st.floats(allow_nan=False), st.none() | words, st.integers(-99, 99))


@given(
    st.lists(records, min_size=1, max_size=25),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(8, 300),
)
def test_what_the_csv_module_writes_is_read_back_with_its_lines(rows, separator, end, block_bytes):
    rows = [(0.5, "w", 1), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end)
    writer.writerow("xgn")
    lines = []
    for row in rows:
        lines.append(f"line {text.getvalue().count(chr(10)) + 1} of the stream")
        writer.writerow(row)
    with mock.patch.object(text_file, "CHUNK_BYTES", block_bytes):
        # Some row may well be the sum of others, and the count says that it is wanted.
        table = open_table(io.BytesIO(text.getvalue().encode()), rows=len(rows))
        batches = list(table.batches(["x", "g", "n"]))
    assert [(float(x), g, n) for batch in batches for x, g, n in batch.frame.rows()] == rows
    assert [locate(row) for frame, locate in batches for row in range(len(frame))] == lines


fields = st.sampled_from(
    ["a", "", '"a"', '"a,b"', '""', 'a"', '"', ' "a"', '"a" ', '"a""b"', '"a"b"']
    + ['"a\nb"', '"\n\n"', '"a,,\n,,"', '"a  \tb"', "a" * 70]
)
field_lists = st.lists(fields, min_size=3, max_size=3) | st.lists(fields, max_size=4)


@given(
    st.lists(field_lists, min_size=1, max_size=4),
    st.sampled_from([[0], [1], [0, 1, 2]]),
    st.sampled_from([",", ",", " ", " \t "]),
)
def test_the_quick_splitter_agrees_with_the_careful_one(rows, positions, gap):
    text = "".join(gap.join(row) + "\n" for row in rows).encode()
    block = Chunk(text, 1, text.count(b"\n"))
    splitter = RecordSplitter(gap[0], GridLayout({}, 3, 3, 1), "the file", positions)

    def outcome(split):
        try:
            found, lines, *others = split(block)
        except DataError as error:
            return str(error)
        cells = [[(cell or "").strip() for cell in field] for field in found.values()]
        return cells, list(lines), others

    assert outcome(splitter.split) == outcome(splitter.split_carefully)


@given(st.text('1a,;.\t" \n\r-#/:', max_size=40).map(str.encode) | st.binary(max_size=40))
def test_any_bytes_are_read_or_refused_plainly(read, content):
    try:
        table = open_table(io.BytesIO(content))
        assert table.sample().columns == list(table.kinds)
        read(table)
    except DataError as error:
        assert str(error).isprintable()


@pytest.mark.parametrize("other", ["u", "St. Gallen", "31.01.2024"])
def test_late_thousands_points_in_a_file_of_decimal_commas(read, save, other):
    ordinary = f"0,5;{other};2;u\n" * 300
    path = save(f"a;other;b;g\n{ordinary}1.234;{other};1,234;u\n{ordinary}")
    values = read(path, ["a", "b"])
    assert (values["a"][299:301], values["b"][299:301]) == ([0.5, 1234], [2, 1.234])


def test_labels_are_tidied_and_keep_their_meaning_from_block_to_block(save):
    spellings = {"b": 5, " b ": 5, "caf\u00e9": 9, "cafe\u0301": 9, "NA": 99, '""': 99, "a": 2}
    rows = [f"{label},{y}\n" for label, y in spellings.items()]
    text = "".join(rows[n * n // 50 % 7] for n in range(900))
    fit = truefit.lm("y ~ g", save("g,y\n" + text))
    assert dict(zip(fit.names, fit.params, strict=True)) == pytest.approx(
        {"Intercept": 2, "g[b]": 3, "g[caf\u00e9]": 7}
    )
    assert fit.n_dropped == text.count(",99")


def test_rows_keep_their_lines_between_blank_ones(save):
    table = open_table(save("line,b\n" + "".join(f"\n{n},1\n" for n in range(3, 600, 2))))
    for frame, locate in table.batches(["line"]):
        for row, line in enumerate(frame["line"]):
            assert locate(row).startswith(f"line {line:.0f} ")


def test_a_wide_table_has_several_blocks_in_a_batch(save, read, small_chunks, monkeypatch):
    monkeypatch.setattr(text_file, "CHUNK_CELLS", 128)  # so three columns are many
    x = [str(row) for row in range(600)]
    x[300], x[301] = "-", "1 000"  # which make one block come as text
    lines = [f"{cell}, g{row % 3},{row}.5\n" for row, cell in enumerate(x)]
    path = save("x,g,y\n" + "".join(lines))
    assert read(path) == {
        "x": [*range(300), None, 1000, *range(302, 600)],
        "g": ["g0", "g1", "g2"] * 200,
        "y": [row + 0.5 for row in range(600)],
    }
    assert max(batch.frame.height for batch in open_table(path).batches(["y"])) > 128
    lines[500] = "\n" + "oops,g0,1\n"
    with pytest.raises(DataError, match="'oops' at line 503 "):
        read(save("x,g,y\n" + "".join(lines)))
