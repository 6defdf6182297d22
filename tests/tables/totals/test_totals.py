"""Rows that sum the others are told by their values, and ordinary rows are left alone."""

import gzip
import re

import numpy as np
import pytest

import truefit
from truefit import DataError
from truefit.tables import open_table


def columns(count, seed=52, mixed=False):
    random = np.random.default_rng(seed)
    x = (random.normal(0, 10, count) if mixed else random.uniform(5, 50, count)).round(2)
    return x, (20 * (not mixed) + 1.7 * x + random.normal(0, 9, count)).round(2)


def lines(x, y):
    return "".join(f"firm {n},{a},{b}\n" for n, (a, b) in enumerate(zip(x, y, strict=True)))


def summary(label, function, x, y):
    return f"{label},{function(x):.2f},{function(y):.2f}\n"


def assert_fits(data, x, y, **options):
    fit = truefit.lm("y ~ x", data, **options)
    assert (fit.nobs, fit.n_dropped) == (len(x), 0)
    assert fit.params == pytest.approx(np.polyfit(x, y, 1)[::-1], rel=1e-9)
    return fit


def advice(error, option):
    """The first value that a message suggests for an option."""
    found = re.search(rf"{option}=(\d+|\[[\d, ]+\])", str(error.value))[1]
    return [int(n) for n in found[1:-1].split(",")] if "[" in found else int(found)


@pytest.mark.parametrize("count", [30, 50_000])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("label", ["", "Итого"])
@pytest.mark.parametrize("after", ["", "mean", "Source: a survey,,\n"])
def test_totals_at_the_end(save, count, mixed, label, after):
    x, y = columns(count, mixed=mixed)
    after = summary("Medel", np.mean, x, y) if after == "mean" else after
    path = save("g,x,y\n" + lines(x, y) + summary(label, np.sum, x, y) + after)
    fit = assert_fits(path, x, y)
    assert f"totals at line {count + 2} " in str(fit.summary()).replace("\n", " ")
    assert len(fit.predict(path)) == count


@pytest.mark.parametrize("count", [12, 50_000])
def test_a_mean_before_the_totals_and_totals_on_top(save, count):
    x, y = columns(count)
    total, mean = summary("Tous", np.sum, x, y), summary("Moyenne", np.mean, x, y)
    assert_fits(save("g,x,y\n" + lines(x, y) + mean + total), x, y)
    assert_fits(save("g,x,y\n" + total + lines(x, y)), x, y)


def test_a_row_of_means_alone(save):
    x, y = columns(30)
    assert_fits(save("g,x,y\n" + lines(x, y) + f"avg,{x.mean()},{y.mean()}\n"), x, y)


def test_a_mean_among_other_statistics_is_left_out(save):
    x, y = columns(30)
    rows = [summary("", function, x, y) for function in (np.min, np.max, np.mean, np.std)]
    assert_fits(save("g,x,y\n" + lines(x, y) + "".join(rows)), x, y)


def test_totals_of_terms_that_were_rounded_later(save):
    x, y = (100 * each for each in columns(40))
    x, y = x * 1.013, y * 1.007
    text = lines(x.round(), y.round()) + f"all,{x.sum():.0f},{y.sum():.0f}\n"
    assert_fits(save("g,x,y\n" + text), x.round(), y.round())


def test_totals_beside_a_rate_and_under_years(save):
    x, y = columns(20)
    rows = [f"{1990 + n},{a},{b},{b / a:.3f}\n" for n, (a, b) in enumerate(zip(x, y, strict=True))]
    last = f"Razem,{x.sum():.2f},{y.sum():.2f},{y.sum() / x.sum():.3f}\n"
    assert_fits(save("year,x,y,rate\n" + "".join(rows) + last), x, y)


def test_totals_in_each_file_and_across_blocks(save, small_chunks):
    x, y = columns(900)
    paths = []
    for number, (a, b) in enumerate(zip(*(np.split(v, [8, 500]) for v in (x, y)), strict=True)):
        text = "g,x,y\n" + lines(a, b) + summary("?!", np.sum, a, b) + summary("m", np.mean, a, b)
        paths.append(save(gzip.compress(text.encode()), f"{number}.csv"))
    assert_fits(paths, x, y)


@pytest.mark.parametrize("count", [20, 20_000])
@pytest.mark.parametrize("after", ["Source: a survey\n", "sd,1.25,3.5\n", "\ng,x,y\nu,1,2\n"])
def test_the_advice_for_what_follows_totals_leaves_them_out_too(save, count, after):
    x, y = columns(count)
    path = save("g,x,y\n" + lines(x, y) + summary("Summa", np.sum, x, y) + after)
    with pytest.raises(DataError, match=f"line {count + 2}") as error:
        truefit.lm("y ~ x", path)
    assert advice(error, "rows") == count
    assert_fits(path, x, y, rows=count)
    assert_fits(path, x, y, rows=count + 1)


@pytest.mark.parametrize("size", [6, 6000])
def test_subtotals_are_refused_with_their_lines(save, size):
    x, y = columns(3 * size)
    groups = zip(np.split(x, 3), np.split(y, 3), strict=True)
    text = "".join(lines(a, b) + summary("sub", np.sum, a, b) for a, b in groups)
    path = save("g,x,y\n" + text + summary("all", np.sum, x, y))
    with pytest.raises(DataError, match=f"line {size + 2} ") as error:
        truefit.lm("y ~ x", path)
    assert_fits(path, x, y, skip=advice(error, "skip"))


@pytest.mark.parametrize("is_first", [False, True])
def test_a_total_of_more_rows_than_are_listed_is_refused(save, is_first):
    x, y = columns(30)
    total, listed = summary("World", np.sum, x, y), lines(x[:22], y[:22])
    with pytest.raises(DataError, match=f"line {2 if is_first else 24} "):
        truefit.lm("y ~ x", save("g,x,y\n" + (total + listed if is_first else listed + total)))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("times", [1.1, 1.4, 1.8])
def test_an_outlier_with_no_name_is_data(save, step, times):
    x, y = (np.append(each, round(times * each.sum(), 2))[::step] for each in columns(15))
    assert_fits(save("x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))), x, y)


@pytest.mark.parametrize(
    "quantities",
    [
        [4, 2, 7, 1, 3, 3],
        [5, 7, 6, 1, 5, 6],
        [4, 2, 3, 4, 1, 1],
        [2, 1, 2, 1, 6, 2],
        [6, 10, 1, 2, 2, 7, 3, 6, 10, 3, 6, 4, 8, 2, 5, 5, 1, 19, 5, 3],
    ],
)
@pytest.mark.parametrize("cost", [1, 3.17])
def test_a_price_adds_no_evidence_to_its_quantities(save, quantities, cost):
    x, y = np.outer([cost, 4.99], quantities).round(2)
    assert_fits(save("g,x,y\n" + lines(x, y)), x, y)


def test_the_mean_of_quantities_and_their_price_is_left_out(save):
    x = np.array([4, 2, 7, 1, 3, 3, 5])
    y = (4.99 * x).round(2)
    assert_fits(save("g,x,y\n" + lines(x, y) + summary("", np.mean, x, y)), x, y)


def test_a_subtotal_above_its_group_is_refused(save):
    x, y = columns(24)
    groups = zip(np.split(x, 3), np.split(y, 3), strict=True)
    text = "".join(summary("region", np.sum, a, b) + lines(a, b) for a, b in groups)
    with pytest.raises(DataError, match="line 2 .*skip="):
        truefit.lm("y ~ x", save("g,x,y\n" + text))


def test_a_firm_named_total_is_kept_though_an_unused_column_reaches_its_sum(save):
    x, y = columns(12)
    staff = np.random.default_rng(53).integers(1000, 90_000, 12)
    staff[-1] = staff[:-1].sum()
    names = [*"ABCDEFGHIJK", "Total"]
    rows = [",".join(map(str, row)) + "\n" for row in zip(names, x, y, staff, strict=True)]
    path = save("firm,x,y,staff\n" + "".join(rows))
    assert_fits(path, x, y)
    with pytest.raises(DataError, match="line 13 .*'staff'.* rows=11 .* rows=12 "):
        truefit.lm("y ~ staff", path)
    assert truefit.lm("y ~ staff", path, rows=12).nobs == 12


def test_asking_for_every_row_keeps_one_that_is_a_sum(save):
    x, y = columns(9)
    path = save("g,x,y\n" + lines(x, y) + summary("big", np.sum, x, y))
    assert truefit.lm("y ~ x", path, rows=10).nobs == 10
    assert truefit.lm("y ~ x", path, rows=11).nobs == 9


@pytest.mark.parametrize(
    "x",
    [[1, 2, 3], [0, 1, 2, 3], [0.5, 1, 1.5], 2.0 ** np.arange(20), 2.0 ** -np.arange(12)]
    + [[1, 1, 2, 3, 5, 8], [10, 20, 30, 60], [-1, 1, -1, 1, 0, 0], np.arange(-3, 8), [0, 1, 0, 1]],
)
def test_series_in_which_a_value_is_the_sum_of_others_are_data(save, x):
    rows = "".join(f"{v!r},{2 * v!r},{3 * v!r}\n" for v in map(float, x))
    table = open_table(save("a,b,c\n" + rows))
    assert sum(batch.frame.height for batch in table.batches(["a", "b", "c"])) == len(x)
    assert not table.notes


@pytest.mark.parametrize("text", ["1,2\n2,4\n3,oops\n", "0,1\n1,2\n2,3\n3,oops\n4,1\n"])
def test_a_stray_word_makes_no_total_of_its_row(read, save, text):
    with pytest.raises(DataError, match="'oops'"):
        read(save("x,y\n" + text))


def test_ordinary_tables_raise_no_alarm(read, save):
    random = np.random.default_rng(0)
    kinds = [
        lambda n: random.integers(0, 2, n),
        lambda n: random.integers(-5, 6, n),
        lambda n: random.poisson(0.5, n),
        lambda n: random.normal(size=n).round(1),
        lambda n: np.sort(random.lognormal(3, 2, n).round()),
        lambda n: random.choice([0, 5, 10, 25, 50, 100], n),
    ]
    for _ in range(300):
        count = random.choice([3, 5, 8, 20, 100])
        values = np.array([kinds[k](count) for k in random.integers(0, len(kinds), 3)]).T
        text = "".join(",".join(map(str, row)) + "\n" for row in values.tolist())
        assert read(save("a,b,c\n" + text))["a"] == values[:, 0].tolist()
