"""Any rectangular table can be picked out of a text file or a sheet, and errors say how."""

import io
import os
import zipfile

import polars as pl
import pytest
import xlsxwriter

import truefit
from truefit import DataError
from truefit.tables import open_table

ROWS = [[f"r{n}", n + 0.5, n * n % 11] for n in range(12)]
HEADER = ["g", "x", "y"]
CLEAN = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))


def as_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def as_sheet(rows, merged=()):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for cells, value in merged:
            sheet.merge_range(cells, value)
        for number, row in enumerate(rows):
            for column, value in enumerate(row):
                if value not in ("", None):
                    sheet.write(number, column, value)
    return content.getvalue()


@pytest.fixture(params=[as_text, as_sheet])
def stored(request, save):
    return lambda rows, name="data": save(request.param(rows), name)


OTHERS = [[n, n + 1.5, "u", 7, 8] for n in range(40)]
SURVEY = [["Your group?", "How far?", "How many?"], ["{id:1}", "{id:2}", "{id:3}"]]
AROUND = {
    "further headers": ([HEADER, *SURVEY, *ROWS], {"skip": [2, 3]}),
    "ticker": ([HEADER, ["Ticker", "ABC", "ABC"], ["Date", "", ""], *ROWS], {"skip": [2, 3]}),
    "plain units": ([HEADER, ["", "m", "kg"], *ROWS], {"skip": [2]}),
    "years": ([HEADER, ["", 2019, 2020], *ROWS], {"skip": [2]}),
    "numbered columns": ([HEADER, [1, 2, 3], *ROWS], {"skip": [2]}),
    "footer": ([HEADER, *ROWS, ["", "Source: a survey", ""]], {"rows": 12}),
    "footer below a gap": ([HEADER, *ROWS, [], ["Note", "provisional"]], {"rows": 12}),
    "like table": ([HEADER, *ROWS, [], HEADER, *ROWS], {"rows": 12}),
    "table of years": ([HEADER, *ROWS, [], ["g", 2019, 2020], *ROWS], {"rows": 12}),
    "table of words": ([HEADER, *ROWS, [], [*"abc"], *[[1, "u", "v"]] * 40], {"rows": 12}),
    "wider table": ([HEADER, *ROWS, [], [*"abcde"], *OTHERS], {"rows": 12}),
}


@pytest.mark.parametrize("form", AROUND)
def test_an_error_names_the_option_that_settles_it(read, stored, form):
    rows, options = AROUND[form]
    ((option, value),) = options.items()
    with pytest.raises(DataError) as error:
        read(stored(rows))
    assert f"{option}={value} " in str(error.value)
    assert read(stored(rows), **options) == CLEAN


def test_a_further_header_may_take_several_lines(read, save):
    path = save('g,x,y\nGroup,"How\nfar?",How many?\n{1},{2},{3}\n' + as_text(ROWS))
    with pytest.raises(DataError, match=r"skip=\[2, 3, 4\]"):
        read(path)
    assert read(path, skip=[2, 3, 4]) == CLEAN


def test_any_of_several_tables(read, stored):
    path = stored([["Title"], [*"abcde"], *OTHERS, [], HEADER, *ROWS, [], [*"abcde"], *OTHERS])
    assert read(path, skip=43, rows=12) == CLEAN
    assert read(path, rows=40)["a"] == read(path, skip=57)["a"] == list(range(40))
    assert read(path, skip=44, rows=2, header=False)["V2"] == [0.5, 1.5]


def test_each_file_of_several_has_its_own_lines_and_rows(read, stored):
    paths = [stored([HEADER, *SURVEY, *ROWS, ["", "end", ""]], name) for name in "ab"]
    assert read(paths, skip=range(2, 5), rows=3)["x"] == [1.5, 2.5, 3.5] * 2


def test_lines_keep_their_numbers_in_a_long_file(read, save, small_chunks):
    rows = [[line, line % 7] for line in range(302, 900)]
    rows[300] = ['"a remark']
    path = save("preamble\n" * 300 + as_text([["line", "y"], *rows, ["the", "end", "at last"]]))
    skip = [*range(1, 301), 400, 602]
    kept = [line for line in range(302, 900) if line not in skip]
    for count in (1, 150, len(kept)):
        assert read(path, skip=skip, rows=count)["line"] == kept[:count]
    for frame, locate in open_table(path, skip=skip, rows=500).batches(["line"]):
        assert locate(0).startswith(f"line {frame['line'][0]:.0f} ")
    with pytest.raises(DataError, match=f"Line 900 .* rows={len(kept)} "):
        read(path, skip=skip)


def test_a_skipped_line_of_one_column_is_no_missing_value(read, save):
    assert read(save("x\n1\nword\n\n4\n"), skip=[3]) == {"x": [1, None, 4]}


def test_rows_count_records_rather_than_lines(read, save):
    assert read(save('x,g\n1,"a\nb"\n\n2,"c\nd"\n3,e\n'), rows=2)["g"] == ["a\nb", "c\nd"]


@pytest.mark.parametrize(
    "options",
    [{"skip": -1}, {"skip": [0]}, {"skip": "3"}, {"skip": True}, {"rows": 0}, {"rows": 2.0}],
)
def test_bad_counts_are_refused(save, options):
    with pytest.raises(DataError, match=f"{next(iter(options))} must be"):
        open_table(save("x\n1\n"), **options)


COMMENTS = "# run three, by hand\n# made on Monday\n#\n"


@pytest.mark.parametrize(
    ("top", "names"),
    [
        (COMMENTS + "x y z\n", "x y z"),
        ("# x 2 z\n# run 3 of 4\nx y z\n", "x y z"),
        (COMMENTS + "# x y z\n", "x y z"),
        (COMMENTS + "#x y z\n# - - -\n\n", "x y z"),
        (COMMENTS + "## x y z\n# (m) (s) [kg]\n", "x y z"),
        ("# a, b, c\n" * 150 + "# x y z\n", "x y z"),
        (COMMENTS + "# values follow\n", "V1 V2 V3"),
        (COMMENTS + "# gain 2.5 dB\n", "V1 V2 V3"),
        ("# gain 2.5\n# 7 2 3\n", "V1 V2 V3"),
    ],
)
def test_a_whitespace_table_under_comments(read, save, top, names):
    expected = dict(zip(names.split(), [[1, 4, 8], [2.5, 5, 7], [3, 6, 2]], strict=True))
    assert read(save(top + "1 2.5 3\n4  5   6\n8\t7 2\n")) == expected


def test_a_hash_may_start_a_name_or_a_value(read, save):
    assert read(save("#,y\n1,5\n2,7\n")) == {"#": [1, 2], "y": [5, 7]}
    assert read(save("# of rooms,y\n1,5\n2,7\n")) == {"# of rooms": [1, 2], "y": [5, 7]}
    assert read(save("#N/A,5\n2,7\n3,8\n")) == {"V1": [None, 2, 3], "V2": [5, 7, 8]}


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("count", [30, 3000])
def test_two_stray_quotes_do_not_take_in_the_rows_between(read, save, position, count):
    rows = [[n, n % 7] for n in range(count)]
    for n, row in enumerate(rows):
        row.insert(position, {5: '"big', 25: 'size 12"'}.get(n, "u"))
    rows.insert(12, [])
    with pytest.raises(DataError, match="Line 7 .* quote .* line 28"):
        read(save(as_text([[*"abc"], *rows])))


def test_an_address_on_two_lines_is_one_field(read, save):
    address = "12, Main St\nSpringfield, 4, USA, Earth"
    path = save("x,y,address,z\n" + f'1,2,"{address}",3\n' * 3000)
    assert read(path)["address"] == [address] * 3000


@pytest.mark.parametrize(
    ("heading", "label"),
    [("", "{odd}"), (",", "g{odd},{n}"), ("Unnamed: 0", "{odd}"), ("", "2024-01-1{n}")],
)
def test_an_index_is_no_predictor_though_it_repeats(save, heading, label):
    rows = [f"{label.format(n=n, odd=n % 2)},{n * n % 7},{n % 4}\n" for n in range(9)]
    path = save(f"{heading},x,y\n" + "".join(rows))
    assert truefit.lm("y ~ .", path).names == ["Intercept", "x"]
    assert len(truefit.lm(f"y ~ `{heading.strip(',') or 'V1'}`", path).names) == 2


def test_rows_of_a_parquet_file(read, tmp_path):
    pl.DataFrame(CLEAN).write_parquet(path := tmp_path / "a.parquet")
    assert read([path, path], rows=2)["x"] == [0.5, 1.5] * 2


def test_an_unnamed_column_that_starts_late_is_kept(read, stored, small_chunks):
    rows = [[n, "", 1] for n in range(1500)] + [[0, 7, 1]]
    assert read(stored([["a", "", "c"], *rows]))["V2"][-2:] == [None, 7]


def test_a_sheet_column_may_start_late_at_either_side(read, save):
    rows = [["", n, 1] for n in range(1500)] + [[0.5, 0, 1, 7]]
    values = read(save(as_sheet([["", "a", "b"], *rows])))
    assert (values["V1"][-2:], values["V4"][-2:]) == ([None, 0.5], [None, 7])


def test_a_merged_label_holds_for_each_of_its_rows(read, save):
    rows = [[], ["", *HEADER], *[["", "", *row[1:]] for row in ROWS]]
    merged = [("B1:D1", "Title"), ("B3:B6", "north"), ("B7:B10", "east"), ("B11:B14", "south")]
    groups = [group for _, group in merged[1:] for _ in range(4)]
    assert read(save(as_sheet(rows, merged))) == CLEAN | {"g": groups}


def test_rows_that_are_merged_whole_are_not_repeated(read, save):
    merged = [("A2:A3", 1), ("B2:B3", 2)]
    assert read(save(as_sheet([["x", "y"], [], [], [5, 3]], merged)))["x"] == [1, None, 5]


def test_a_merged_label_in_an_open_document(read, save):
    def row(first, number):
        cell = f'<table:table-cell office:value-type="float" office:value="{number}"/>'
        return f"<table:table-row>{first}{cell}</table:table-row>"

    label = (
        '<table:table-cell table:number-rows-spanned="2" office:value-type="string">'
        "<text:p>u</text:p></table:table-cell>"
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    rows = row(label, 1.5) + row("<table:covered-table-cell/>", 4)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="s">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read(save(content.getvalue())) == {"V1": ["u", "u"], "V2": [1.5, 4]}


def test_a_sheet_whose_checksum_fails_is_refused(save):
    original = zipfile.ZipFile(io.BytesIO(as_sheet([HEADER, *ROWS])))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name))
    with pytest.raises(DataError, match="damaged.* checksum"):
        open_table(save(content.getvalue().replace(b"<v>3.5</v>", b"<v>9.5</v>")))


def parquet(rows):
    frame = pl.DataFrame(rows[1:], schema=rows[0], orient="row")
    frame.write_parquet(content := io.BytesIO(), compression="uncompressed", statistics=False)
    return content.getvalue()


@pytest.mark.parametrize("form", [as_text, as_sheet, parquet])
@pytest.mark.parametrize("files", [1, 2])
def test_a_file_rewritten_between_passes_is_refused(read, save, form, files):
    paths = [save(form([HEADER, *ROWS]), str(number)) for number in range(files)]
    table, before = open_table(paths), paths[-1].stat()
    assert read(table)["x"] == CLEAN["x"] * files
    while paths[-1].stat().st_ctime_ns == before.st_ctime_ns:  # until the clock has ticked
        save(form([HEADER, *ROWS[::-1]]), paths[-1].name)
        os.utime(paths[-1], ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(DataError, match="changed while it was being read"):
        truefit.lm("y ~ x", table, cov="HC1")


LARGE = [[label, 100 * x, 50 + y] for label, x, y in ROWS]


@pytest.mark.parametrize("numbers", [["(1)", "(2)", "(3)"], ["", "(1)", "(2)"], ["A", 1, 2]])
def test_a_row_of_column_numbers_is_refused(read, stored, numbers):
    path = stored([HEADER, numbers, *LARGE])
    with pytest.raises(DataError, match=r"skip=\[2\]"):
        read(path)
    assert read(path, skip=[2])["x"] == [row[1] for row in LARGE]


def test_a_first_row_of_one_and_two_is_data_among_small_numbers(read, stored):
    assert len(read(stored([HEADER, ["A", 1, 2], *ROWS]))["x"]) == 13


@pytest.mark.parametrize("first", [range(100, 112), [f"R_{n}" for n in range(12)]])
def test_further_headers_are_refused_though_only_text_is_used(read, stored, first):
    rows = [[each, "MF"[n % 2], ["Yes", "No", "No"][n % 3]] for n, each in enumerate(first)]
    path = stored([HEADER, *SURVEY, *rows])
    with pytest.raises(DataError, match=r"skip=\[2, 3\]"):
        read(path, ["y"])
    assert truefit.lm("I(y == 'Yes') ~ 1", path, skip=[2, 3]).params == pytest.approx([1 / 3])
    assert len(read(stored([HEADER, ["unknown", "M", "Perhaps"], *rows]), ["y"])["y"]) == 13


@pytest.mark.parametrize(
    "between", [[[], ["Table 2", 2021, 2022]], [[""] * 3, ["Percent change", "", ""]]]
)
def test_a_second_table_with_no_names_is_refused(read, stored, between):
    path = stored([["g", 2019, 2020], *ROWS, *between, *ROWS[:3]])
    with pytest.raises(DataError, match="Another table .* rows=12 "):
        read(path)
    assert read(path, rows=12)["2019"] == CLEAN["x"]


def test_headings_of_groups_make_no_second_table(read, stored):
    rows = [HEADER, ["East", "", ""], *ROWS[:6], [""] * 3, ["West", "", ""], *ROWS[6:]]
    assert [x for x in read(stored(rows))["x"] if x] == CLEAN["x"]


def test_names_below_merged_headings_are_offered(read, save):
    path = save(as_sheet([[], ["", 2019, 2020], *ROWS], [("A1:A2", "g"), ("B1:C1", "Pop")]))
    with pytest.raises(DataError, match="skip=1 "):
        read(path)
    assert list(read(path, skip=1)) == ["g", "2019", "2020"]


def test_a_label_that_starts_with_a_hash_is_in_doubt(read, save):
    path = save(as_text([HEADER, *ROWS[:3], ["#c", 3, 70], *ROWS[3:]]))
    with pytest.raises(DataError, match=r"Line 5 .* skip=\[5\] .* text=\['g'\]"):
        read(path)
    assert read(path, skip=[5]) == CLEAN
    assert read(path, text=["g"])["g"][3] == "#c"


def test_a_commented_row_does_not_hide_a_commented_header(read, save):
    assert read(save("# t x y\n#1 1 20\n2 2 4\n4 4 7\n5 5 9\n"))["y"] == [4, 7, 9]


@pytest.mark.parametrize("separator", " ,")
@pytest.mark.parametrize("count", [5, 3000])
def test_a_row_that_is_commented_out_is_not_fitted(read, save, small_chunks, separator, count):
    rows = [f"{n} {n % 7} {n % 5}\n" for n in range(count)]
    rows[-2:-2] = ["#3 3 70\n", "# a remark\n", "#N/A 1 1\n"]
    path = save(("t x y\n" + "".join(rows)).replace(" ", separator))
    expected = [n % 5 for n in range(count)]
    assert read(path, ["y"])["y"] == [*expected[:-2], 1, *expected[-2:]]


def test_several_files_keep_a_doubtful_row_if_rows_is_enough_for_each(read, save):
    rows = [HEADER, *LARGE, ["World", 7300, 665]]
    paths = [save(as_text(rows), "a"), save(as_text([HEADER, *LARGE, *LARGE]), "b")]
    with pytest.raises(DataError, match="as totals do"):
        read(paths)
    assert len(read(paths, rows=24)["x"]) == 37
