"""Files that are read as one stream must give the rows, notes and errors that each gives alone."""

import numpy as np
import pytest

import truefit
from truefit import DataError
from truefit.tables import open_table, opening

STYLES = ["{:.6f}", "{:.3f}", "{:.2f}", "{:.0f}", "{:.0f}0"]


def total(rows, label="Total", combine=np.sum):
    return [label, *(f"{combine([float(row[j]) for row in rows]):.9g}" for j in (1, 2, 3))]


def respelt(spell, column=1):
    return lambda rows: [[*r[:column], spell(i), *r[column + 1 :]] for i, r in enumerate(rows)]


WAYS = {
    "total": lambda rows: [*rows, total(rows)],
    "total first": lambda rows: [total(rows), *rows],
    "total within": lambda rows: [*rows[:3], total(rows), *rows[3:]],
    "total and mean": lambda rows: [*rows, total(rows), total(rows, "Mean", np.mean)],
    "mean": lambda rows: [*rows, total(rows, "", np.mean)],
    "summary": lambda rows: [*rows, total(rows, "Min", np.min), total(rows, "Max", np.max)],
    "total and remark": lambda rows: [*rows, total(rows, ""), ["Source", "", "", ""]],
    "subtotals": lambda r: [*r[:5], total(r[:5]), *r[5:], total(r[5:])],
    "subtotals first": lambda r: [total(r[:5]), *r[:5], total(r[5:]), *r[5:]],
    "units": lambda rows: [["", "(kg)", "(m)", "(s)"], *rows],
    "years": lambda rows: [["", "2019", "2020", "2021"], *rows],
    "column numbers": lambda rows: [["1", "2", "3", "4"], *rows],
    "bracketed numbers": lambda rows: [["", "(1)", "(2)", "(3)"], *rows],
    "header again": lambda rows: [*rows[:4], ["g", "x", "y", "z"], *rows[4:]],
    "second table": lambda r: [*r[:6], [""] * 4, ["Changes", "", "", ""], *r[6:]],
    "second table of years": lambda r: [*r[:6], [], ["Table 2", "2020", "2021", "2022"], *r[6:]],
    "comment": lambda r: [*r[:4], [f"#{r[4][0]}", *r[4][1:]], *r[5:]],
    "blank line": lambda rows: [*rows[:2], [], *rows[2:], []],
    "blank rows": lambda rows: [*rows, [""] * 4, [""] * 4],
    "no rows": lambda rows: [],
    "short row": lambda rows: [*rows, ["u", "1"]],
    "open quote": lambda rows: [*rows[:-1], ['"u', *rows[-1][1:]]],
    "two lines": respelt(lambda i: '"u\nv"' if i == 2 else "w", column=0),
    "accents": respelt(lambda i: "uév"[i % 3], column=0),
    "numbers for words": respelt(lambda i: f"{i % 3}.0", column=0),
    "North America": respelt(lambda i: ["NA", "EU"][i % 2], column=0),
    "missing": respelt(lambda i: ["NA", "", "1.5", "-"][i % 4]),
    "word": respelt(lambda i: "oops" if i == 3 else f"{i}.5"),
    "thousands points": respelt(lambda i: ["920", "1.060", "1.130"][i % 3]),
    "three decimals": respelt(lambda i: f"{i % 7 + 1}.{i * 37 % 900 + 100}"),
    "decimal commas": respelt(lambda i: f'"{i % 7},5"'),
    "doubtful commas": respelt(lambda i: f'"{i % 7 + 1},500"'),
    "dollars": respelt(lambda i: f"${i % 7}.50"),
    "codes": respelt(lambda i: ["011", "11", "12"][i % 3]),
}


def outcome(paths):
    try:
        fit, table = truefit.lm("y ~ x + z + g", paths), open_table(paths)
        rows = [
            (locate(i), *row)
            for frame, locate in table.batches(["g", "x", "y"])
            for i, row in enumerate(frame.iter_rows())
        ]
    except DataError as error:
        return str(error)
    return rows, fit.nobs, set(table.notes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", WAYS)
def test_a_file_means_what_it_does_alone(save, monkeypatch, way, seed):
    random = np.random.default_rng([seed, *way.encode()])
    style = random.choice(STYLES)
    separator = random.choice(list(",\t" if style == "{:.3f}" else ",;\t"))  # 1.234;5 is in doubt
    paths, odd = [], random.integers(1, 4)
    for number in range(4):
        values = random.normal(random.choice([0, 300]), 90, (random.choice([10, 14, 60]), 3))
        rows = [["uvw"[i % 3], *map(style.format, row)] for i, row in enumerate(values)]
        rows = [["g", "x", "y", "z"], *(WAYS[way](rows) if number == odd else rows)]
        paths.append(save("".join(f"{separator.join(row)}\n" for row in rows), f"{number}.csv"))
    together = outcome(paths)
    monkeypatch.setattr(opening, "with_continuations", lambda files, alone: map(alone, files))
    alone = outcome(paths)
    # A conflict between files may be reported from either side.
    is_conflict = any(cause in together and cause in alone for cause in ("one unit", "ambiguous"))
    assert together == alone or is_conflict


@pytest.mark.parametrize(("separator", "end"), [(",", "\n"), (";", "\r\n"), ("\t", "\n")])
def test_ordinary_files_are_not_opened_one_by_one(save, monkeypatch, separator, end):
    random, paths, opened = np.random.default_rng(0), [], []
    for day in range(1, 29):
        rows = [
            [f"2024-01-{day:02}", "äö"[i % 2], str(random.integers(500)), f"{x:.2f}", f"{y:.6f}"]
            for i, (x, y) in enumerate(random.normal(50, 9, (40, 2)))
        ]
        rows[7][3] = "NA"
        lines = map(separator.join, [["t", "g", "n", "x", "y"], *rows])
        paths.append(save(end.join(lines), f"{day}.csv"))
    open_file = opening.open_file
    monkeypatch.setattr(
        opening, "open_file", lambda file, **rest: opened.append(file) or open_file(file, **rest)
    )
    assert truefit.lm("y ~ .", paths).nobs == 28 * 39
    assert len(opened) == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["13/01/2024", "01/02/2024", "01/13/2024"],
        ["1.234", "1.567", "2,5"],
        ["2.5", "920", "1.060"],
        ["1.234", "1.567", "1,500"],
    ],
)
def test_a_later_file_can_put_an_earlier_one_in_doubt(save, cells):
    paths = [save(f"x\ty\n{cell}\t{n}\n", f"{n}.tsv") for n, cell in enumerate(cells)]
    assert truefit.lm("y ~ x", paths[:2]).nobs == 2
    with pytest.raises(DataError, match="ambiguous"):
        truefit.lm("y ~ x", paths)


def test_a_later_file_can_settle_the_first(save, read):
    days = ["01/03/2024", "13/03/2024", "02/03/2024"]
    paths = [save(f"t,y\n{day},{n}\n", f"{n}.csv") for n, day in enumerate(days)]
    assert [(day.month, day.day) for day in read(paths)["t"]] == [(3, 1), (3, 13), (3, 2)]


def test_a_file_that_changes_is_refused(save):
    paths = [save("x,y\n1,2\n3,5\n", f"{number}.csv") for number in range(3)]
    table = open_table(paths)
    paths[2].write_text("x,y\n1,2\n3,5\n4,9\n")
    with pytest.raises(DataError, match=r"2\.csv.* changed"):
        list(table.batches(["x"]))
