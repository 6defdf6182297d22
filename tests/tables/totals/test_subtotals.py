"""Totals anywhere in a table, subtotals and summary blocks are found, and tidy data is not."""

import re

import numpy as np
import pytest

import truefit
from truefit import DataError
from truefit.tables import open_table


def as_text(rows):
    return "t,g,x,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def members(seed, groups, size):
    random = np.random.default_rng(seed)
    x = random.integers(100, 999, (groups, size))
    y = (1.7 * x + random.normal(0, 50, x.shape)).round().astype(int)
    return [[(f"t{t}", f"g{g}", x[t, g], y[t, g]) for g in range(size)] for t in range(groups)]


def total(rows, label="Total", function=np.sum):
    return rows[0][0], label, *(function([row[i] for row in rows]).round(1) for i in (2, 3))


def joined(groups):
    return [row for group in groups for row in group]


def assert_fits(path, rows, /, **options):
    fit, (_, _, x, y) = truefit.lm("y ~ x", path, **options), zip(*rows, strict=True)
    assert fit.nobs == len(rows)
    assert fit.params == pytest.approx(np.polyfit(x, y, 1)[::-1], rel=1e-9)


def assert_fits_as_advised(path, rows):
    with pytest.raises(DataError, match="as totals do") as error:
        truefit.lm("y ~ x", path)
    option, numbers = re.search(r"(skip|rows)=\[?(\d[\d, ]*)", str(error.value)).groups()
    numbers = [int(number) for number in numbers.split(",")]
    assert_fits(path, rows, **{option: numbers if option == "skip" else numbers[0]})


def closed(groups):
    return joined([*group, total(group)] for group in groups)


def regions(groups):
    return [total(group, f"region {n}") for n, group in enumerate(groups)]


LAYOUTS = {
    "below": closed,
    "above": lambda groups: joined([total(group), *group] for group in groups),
    "within": lambda groups: joined([group[0], total(group), *group[1:]] for group in groups),
    "by label": lambda groups: sorted(closed(groups), key=lambda row: row[1].lower()),
    "shuffled": lambda groups: sorted(closed(groups), key=lambda row: row[2] * 7919 % 101),
    "own labels": lambda g: joined([*a, b] for a, b in zip(g, regions(g), strict=True)),
    "own labels above": lambda g: joined([b, *a] for a, b in zip(g, regions(g), strict=True)),
    "census": lambda groups: [total(joined(groups)), *regions(groups), *joined(groups)],
    "nested": lambda g: [total(joined(g), "All"), *LAYOUTS["own labels above"](g)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("count", "size"), [(10, 2), (3, 10), (4, 5)])
def test_subtotals_are_refused_with_every_line(save, layout, count, size):
    for seed in range(2):
        groups = members(seed, count, size)
        assert_fits_as_advised(save(as_text(LAYOUTS[layout](groups))), joined(groups))


def test_a_group_with_a_withheld_row_does_not_hide_the_later_subtotals(save):
    groups = members(1, 6, 4)
    rows = closed(groups)
    rows.remove(groups[3].pop())
    assert_fits_as_advised(save(as_text(rows)), joined(groups))


def test_levels_of_totals_bear_each_other_out(save):
    (rows,) = members(0, 1, 15)
    for cut in range(3, 13):
        sums = total(rows), total(rows[:cut], "North"), total(rows[cut:], "South")
        assert_fits_as_advised(save(as_text([*sums, *rows])), rows)


def test_subtotals_of_a_long_file(save):
    groups = members(2, 200, 100)
    assert_fits_as_advised(save(as_text(closed(groups))), joined(groups))
    with pytest.raises(DataError, match="5,000 such rows, with 'Total' in 'g'"):
        truefit.lm("y ~ x", save(as_text(closed(members(2, 5000, 2)))))


@pytest.mark.parametrize(
    ("place", "count"), [(1, 40), (5, 40), (20, 40), (37, 40), (39, 40), (2, 30_000)]
)
def test_a_total_among_its_terms_is_left_out(save, place, count):
    (rows,) = members(place, 1, count)
    assert_fits(save(as_text([*rows[:place], total(rows), *rows[place:]])), rows)


@pytest.mark.parametrize(
    "functions",
    [(np.min, np.max, np.mean), (np.mean, np.std), (np.median, np.mean, np.sum), (np.min, np.max)],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_block_of_statistics_is_not_fitted(save, functions, seed):
    (rows,) = members(seed, 1, 15)
    block = [total(rows, f"s{n}", function) for n, function in enumerate(functions)]
    path = save(as_text([*rows, [""] * 4, *block]))
    try:
        assert_fits(path, rows)
    except DataError:
        assert_fits_as_advised(path, rows)


def test_only_the_exact_count_of_rows_keeps_a_doubtful_one(save):
    (rows,) = members(0, 1, 90)
    path = save(as_text([*rows[:70], total(rows, "World")]))
    with pytest.raises(DataError, match="rows=70 .* rows=71 "):
        truefit.lm("y ~ x", path, rows=1000)
    assert truefit.lm("y ~ x", path, rows=71).nobs == 71


@pytest.mark.parametrize(
    ("codes", "y"),
    [
        (["1", "2", "3+"] * 3, [100, 150, 250, 120, 160, 300, 90, 170, 280]),
        (["1", "2", "3", "K"] * 8, [n + n % 2 / 100 for n in range(32)]),
        (["1", "2", "3", "K"] * 2, [0, 1, 2, 3, 4, 5, 6, 7]),
        (["1", "2", "3", "K"], [0, 1, 2, 3]),
        (["1", "2", "3", "K"], [0, 1.01, 2, 3.01]),
        (["1", "2", "3", "K", "5"], [0, 1, 2, 3, 4]),
        (["1", "2", "3", "4+"], [10, 20, 35, 70]),
    ],
)
def test_a_code_among_numbers_is_no_sign_of_a_total(save, codes, y):
    path = save("g,y\n" + "".join(f"{a},{b}\n" for a, b in zip(codes, y, strict=True)))
    assert truefit.lm("y ~ 1", path).params == pytest.approx([np.mean(y)])


def tidy_tables(random):
    for _ in range(25):
        doses = [
            (t, g, random.uniform(5, 50)) for t in range(4) for g in range(random.integers(3, 6))
        ]
        yield [
            (f"t{t}", f"g{g}", 125 * (g + 1), round((g + 1) * 17.3 + b / 99, 1))
            for t, g, b in doses
        ]
        shares = [random.dirichlet(np.ones(size)) for size in random.integers(2, 9, 3)]
        yield [
            (f"t{t}", f"g{g}", round(100 * each, 2), round(24 * each, 4))
            for t, group in enumerate(shares)
            for g, each in enumerate(group)
        ]
        yield [(f"t{n // 3}", f"g{n % 3}", *random.poisson(4, 2)) for n in range(30)]
        yield joined(members(random.integers(999), 4, 3))
    fibonacci = [round(1.618033988749895**n / 5**0.5) for n in range(1, 32)]
    yield [("t", f"g{n}", fibonacci[n], fibonacci[n + 1]) for n in range(30)]


def test_tidy_panels_raise_no_alarm(save):
    for rows in tidy_tables(np.random.default_rng(13)):
        table = open_table(save(as_text(rows)))
        assert sum(batch.frame.height for batch in table.batches(["x", "y"])) == len(rows)
