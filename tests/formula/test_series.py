"""lag, lead and diff, against look-ups in a dictionary of (unit, period)."""

import datetime as dt
import io
import json
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit
from truefit.cli import main
from truefit.formula import cases
from truefit.formula.series import reading
from truefit.tables.frames import memory


def panel(seed=0, units=6, periods=30, share=0.8):
    rng = np.random.default_rng(seed)
    unit, time = np.divmod(rng.permutation(units * periods), periods)
    count = len(unit)
    frame = pl.DataFrame(
        {
            "firm": [f"f{each}" for each in unit],
            "year": 1990 + time,
            "x": rng.uniform(1, 2, count),
            "n": rng.integers(0, 50, count),
            "g": rng.choice(["a", "b", "c"], count),
            "y": rng.normal(size=count),
        }
    )
    return frame.head(int(share * count))


def back(frame, name, k, step=1):
    keys = list(zip(frame["firm"], frame["year"], strict=True))
    values = {key: value for key, value in zip(keys, frame[name], strict=True) if None not in key}
    found = [None if t is None else values.get((u, t - k * step)) for u, t in keys]
    return pl.Series(found, dtype=frame[name].dtype)


def with_shifts(frame):
    shifts = {f"{name}{k}": (name, k) for name in "xyng" for k in (1, 2, 3)} | {"ahead": ("x", -1)}
    return frame.with_columns(**{new: back(frame, *own) for new, own in shifts.items()})


def lm(formula, data, **options):
    return truefit.lm(formula, data, **{"time": "year", "unit": "firm"} | options)


def assert_same(fit, expected):
    assert fit.nobs == expected.nobs
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "by_hand"),
    [
        ("y ~ lag(x)", "y ~ x1"),
        ("y ~ lag(x, 0:2) + lag(y)", "y ~ x + x1 + x2 + y1"),
        ("y ~ lag(x, k = c(1, 3))", "y ~ x1 + x3"),
        ("y ~ lag(x, -1:1)", "y ~ ahead + x + x1"),
        ("y ~ lag(x, 1:3) - lag(x, 2)", "y ~ x1 + x3"),
        ("y ~ lead(x)", "y ~ ahead"),
        ("diff(y) ~ diff(x, 2)", "I(y - y1) ~ I(x - x2)"),
        ("lead(x) ~ y", "ahead ~ y"),
        ("y ~ diff(diff(x))", "y ~ I(x - 2*x1 + x2)"),
        ("y ~ lag(diff(log(x)), 1:2)", "y ~ log(x1/x2) + log(x2/x3)"),
        ("y ~ log(lag(x, 1:2))", "y ~ log(x1) + log(x2)"),
        ("y ~ lag(x * n + pi)", "y ~ I(x1 * n1 + pi)"),
        ("y ~ lag(n) + diff(n, 2)", "y ~ n1 + I(n - n2)"),
        ("y ~ lag(g)", "y ~ g1"),
        ("y ~ lag(factor(g, ref = 'b'), 2)", "y ~ factor(g2, ref = 'b')"),
        ("y ~ factor(lag(g))", "y ~ g1"),
        ("y ~ I(g == lag(g)) + lag(x > 1.5)", "y ~ I(g == g1) + I(x1 > 1.5)"),
        ("y ~ lag(x, 1:2):g", "y ~ x1:g + x2:g"),
        ("y ~ poly(lag(x), 2) + scale(diff(n))", "y ~ poly(x1, 2) + scale(n - n1)"),
        ("y ~ x + offset(lag(y))", "y ~ x + offset(y1)"),
        ("y ~ is.na(lag(x))", "y ~ is.na(x1)"),
        ("y ~ lag(g %in% c('a', 'b'))", "y ~ I(g1 != 'c')"),
        ("y ~ lag(ifelse(is.na(x), 0, x))", "y ~ x1"),
        ("lead(x) ~ lag(y)", "ahead ~ y1"),
    ],
)
def test_shifts_follow_time_within_units(formula, by_hand):
    frame, other = panel(), panel(seed=1)
    fit, expected = lm(formula, frame), truefit.lm(by_hand, with_shifts(frame))
    assert_same(fit, expected)
    assert fit.n_dropped == expected.n_dropped
    np.testing.assert_allclose(fit.predict(other), expected.predict(with_shifts(other)), atol=1e-9)
    residuals = expected.residuals(with_shifts(other))
    np.testing.assert_allclose(fit.residuals(other), residuals, atol=1e-9)


@given(
    st.integers(0, 1000),
    st.sampled_from([1, 5, 10**15]),
    st.sampled_from([0, 1000]),
    st.integers(-3, 3).filter(bool),
)
def test_any_step_gaps_and_missing_cells(seed, step, stagger, k):
    frame, rng = panel(seed, units=12), np.random.default_rng(seed)
    start = pl.col("firm").str.slice(1).cast(int) * stagger if step < 10 else 0
    frame = frame.with_columns(year=(pl.col("year") - 2000 + start) * step + 3)
    frame = frame.with_columns(
        pl.when(pl.Series(rng.random(len(frame)) > 0.03)).then(name)
        for name in ("firm", "year", "x", "y")
    )
    expected = truefit.lm("y ~ shifted", frame.with_columns(shifted=back(frame, "x", k, step)))
    assert_same(lm(f"y ~ lag(x, {k})", frame), expected)


@pytest.mark.parametrize("unit", ["firm", None])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_series_that_are_mostly_gaps(unit, is_sorted):
    frame = panel(units=5 if unit else 1, periods=80)
    frame = frame.with_columns(year=pl.col("year") + pl.col("year") // 10 * 10**6)
    frame = frame.sort("firm", "year") if is_sorted else frame
    expected = truefit.lm("y ~ x1 + x3 + ahead", with_shifts(frame))
    assert_same(lm("y ~ lag(x, c(1, 3)) + lead(x)", frame, unit=unit), expected)
    with pytest.raises(truefit.DataError, match=f"in both row 3 and row {len(frame)}"):
        lm("y ~ lag(x)", pl.concat([frame, frame[3]]), unit=unit)


def test_lags_come_before_a_subset_and_serve_in_options():
    frame = panel()
    fit = lm(
        "y ~ lag(x)",
        frame,
        subset="year > 2000 & diff(n) > -20",
        weights="lag(x, 2)",
        cluster="lag(g)",
    )
    expected = truefit.lm(
        "y ~ x1",
        with_shifts(frame),
        subset="year > 2000 & n - n1 > -20",
        weights="x2",
        cluster="g1",
    )
    assert_same(fit, expected)
    np.testing.assert_allclose(fit.se, expected.se)
    np.testing.assert_allclose(fit.residuals(frame), expected.residuals(with_shifts(frame)))
    np.testing.assert_allclose(
        fit.predict_interval(frame), expected.predict_interval(with_shifts(frame))
    )


def test_names_and_notes():
    fit = lm("diff(y) ~ lag(x, 1:2) + lag(g) + log(lead(x, 1:2))", panel())
    assert fit.names[1:] == [
        *["lag(x, 1)", "lag(x, 2)", "lag(g)[b]", "lag(g)[c]"],
        *["log(lead(x, 1))", "log(lead(x, 2))"],
    ]
    assert fit.formula == "diff(y) ~ lag(x, 1:2) + lag(g) + log(lead(x, 1:2))"
    summary = str(lm("y ~ lag(x)", panel(share=1).filter(pl.col("year") != 2000)).summary())
    assert "Dropped 12 rows with missing values in lag(x, 1) (12)." in summary
    assert "within each 'firm'. A period is 1, and 1 of the 30 periods have no row." in summary


def test_a_dot_leaves_out_time_and_unit():
    assert lm("y ~ . + lag(y)", panel()).formula == "y ~ x + n + g + lag(y)"


def test_without_time_rows_are_in_order_as_they_stand():
    frame = panel()
    expected = truefit.lm("y ~ x1", frame.with_columns(x1=pl.col("x").shift()))
    assert_same(truefit.lm("y ~ lag(x)", frame), expected)
    expected = truefit.lm("y ~ x1", frame.with_columns(x1=pl.col("x").shift().over("firm")))
    assert_same(truefit.lm("y ~ lag(x)", frame, unit="firm"), expected)


def test_a_dropped_or_weightless_row_still_gives_its_lag():
    data = {"y": [1, None, 4, 9, 3, 7], "x": [1, 2, 4, 8, 16, 32], "w": [1, 1, 1, 0, 1, 1]}
    assert_same(truefit.lm("y ~ lag(x)", data, weights="w"), truefit.fit([2, 8, 16], [4, 3, 7]))


def day(text):
    return dt.datetime.fromisoformat(text)


def previous(times, **options):
    """For each time, the position of the one a period earlier."""
    data = {"t": times, "x": np.arange(len(times)), "y": np.arange(len(times)) - 1.0}
    found = truefit.lm("y ~ 0 + lag(x)", data, time="t", **options).predict(data)
    return [None if np.isnan(each) else round(each) for each in found]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ("2020-01-15 2020-02-15 2020-03-15 2020-05-15", [None, 0, 1, None]),
        ("2019-12-31 2020-01-31 2020-02-29 2020-04-30", [None, 0, 1, None]),
        ("2019-12-30 2020-01-30 2020-02-29 2020-04-30", [None, 0, 1, None]),
        ("2020-03-31 2020-06-30 2020-09-30 2021-03-31", [None, 0, 1, None]),
        ("2018-01-01 2019-01-01 2020-01-01 2022-01-01", [None, 0, 1, None]),
        ("2024-01-04 2024-01-05 2024-01-08 2024-01-09", [None, 0, 1, 2]),
        ("2024-01-04T09:00 2024-01-04T10:00 2024-01-04T11:00 2024-01-04T15:00", [None, 0, 1, 2]),
    ],
)
def test_periods_of_dates(times, expected):
    stamps = pl.Series(list(map(day, times.split())))
    assert previous(stamps) == previous(times.split()) == expected
    assert previous(stamps.dt.replace_time_zone("Europe/Paris")) == expected
    assert previous(stamps.to_numpy().astype("M8[ns]")) == expected


def test_other_kinds_of_times():
    expected = [None, 0, 1, None]
    assert previous([2000.0, 2005.0, 2010.0, 2020.0]) == expected
    assert previous(np.array([-120, -60, 0, 120], np.int8)) == expected
    assert previous([dt.timedelta(minutes=each) for each in (0, 5, 10, 20)]) == expected
    quarters = pd.PeriodIndex(["2020Q3", "2020Q4", "2021Q1", "2021Q3"], freq="Q")
    assert previous(pd.Series(quarters)) == expected
    assert previous(["31/01/2020", "29/02/2020", "31/03/2020", "31/05/2020"]) == expected


@pytest.mark.parametrize(
    "times",
    [
        "2020Q3,2020Q4,2021Q1,2021Q3",
        "Q3 2020,Q4 2020,Q1 2021,Q3 2021",
        "2020-11,2020-12,2021-01,2021-03",
        "2020m11,2020m12,2021m1,2021m3",
        "Nov 2020,Dec 2020,Jan 2021,March 2021",
        "11/2020,12/2020,1/2021,3/2021",
    ],
)
def test_months_and_quarters_as_text(times, tmp_path):
    assert previous(times.split(",")) == [None, 0, 1, None]
    frame = pl.DataFrame(
        {"t": [*times.split(","), None], "x": [1, 2, 4, 8, 9], "y": [0, 1, 2, 0, 0]}
    )
    frame.reverse().write_csv(path := tmp_path / "series.csv")
    fit = truefit.lm("y ~ 0 + lag(x)", path, time="t")
    assert (fit.nobs, *fit.params) == pytest.approx((2, 1))


@pytest.mark.parametrize(
    ("times", "meaning", "expected"),
    [
        ([202311, 202312, 202401, 202403], "months", [None, 0, 1, None]),
        ([202309, 202312, 202403, 202409], "months", [None, 0, 1, None]),
        ([20231130, 20231231, 20240131, 20240331], "dates", [None, 0, 1, None]),
        ([20240130, 20240131, 20240201, 20240205], "dates", [None, 0, 1, 2]),
        ([20233, 20234, 20241, 20242], "quarters", None),
        ([202351, 202352, 202401, 202402], "weeks", None),
        ([2023364, 2023365, 2024001, 2024002], "days of the year", None),
        ([2024013022, 2024013023, 2024013100, 2024013101], "dates and times", None),
    ],
)
def test_calendar_codes_leave_no_false_gaps(times, meaning, expected):
    table = {"t": times, "x": [1, 2, 4, 8], "y": [0, 1, 2, 4]}
    with pytest.raises(truefit.DataError, match=f"'t' look like {meaning}, but as whole numbers"):
        truefit.lm("y ~ x", table, time="t", cov=truefit.NeweyWest(1))
    if expected:
        fit = truefit.lm("y ~ 0 + lag(x)", table, time="t", text=["t"])
        lagged = [np.nan if row is None else table["x"][row] for row in expected]
        np.testing.assert_allclose(fit.predict(table), lagged)


@pytest.mark.parametrize(
    "times",
    [
        [202401, 202402, 202403, 202405],
        [202012, 202112, 202212, 202412],
        [20240101, 20240201, 20240301, 20240501],
        [20008, 20009, 20010, 20012],
        [1_704_067_140, 1_704_067_200, 1_704_067_260, 1_704_067_380],
        pd.Categorical([1990, 1991, 1992, 1994]),
    ],
)
def test_whole_numbers_that_count_periods_rightly(times):
    assert previous(times) == [None, 0, 1, None]


def test_quarters_with_no_letter_are_not_taken_for_months():
    with pytest.raises(truefit.DataError, match="'2023:3', could be quarters or months"):
        previous(["2023:3", "2023:4", "2024:1", "2024:2"])


def test_one_series_in_order():
    frame = panel(units=1, periods=60, share=1).sort("year").with_columns(firm=0)
    frame = frame.with_columns(pl.when(pl.col("year") != 2000).then(name) for name in "xng")
    expected = truefit.lm("y ~ x1 + x3 + ahead + n2 + g1", with_shifts(frame))
    for time in "year", None:
        formula = "y ~ lag(x, c(1, 3)) + lead(x) + lag(n, 2) + lag(g)"
        assert_same(lm(formula, frame, time=time, unit=None), expected)
    with pytest.raises(truefit.DataError, match="no rows to fit"):
        truefit.lm("y ~ lag(x, 1000000000) + lead(x, 61)", frame)


def test_new_times_between_the_periods_of_the_fit():
    table = {"t": [0, 10, 20, 30], "x": [1, 2, 4, 8], "y": [0, 1, 2, 4]}
    fit = truefit.lm("y ~ 0 + lag(x)", table, time="t")
    found = fit.predict({"t": [0, 4, 10, 14, 16], "x": [1, 2, 3, 4, 5]})
    np.testing.assert_allclose(found, [np.nan, np.nan, 1, 2, np.nan])


def test_a_lead_on_the_left_side_can_be_undone():
    frame = panel()
    fit = lm("log(lead(x)) ~ y", frame)
    np.testing.assert_allclose(fit.predict(frame, scale="response"), np.exp(fit.predict(frame)))


def test_new_data_has_the_periods_of_the_fit():
    fit = truefit.lm(
        "y ~ lag(x)", {"t": range(5), "x": [0, 1, 4, 9, 0], "y": [0, 0, 1, 4, 9]}, time="t"
    )
    np.testing.assert_allclose(fit.predict({"t": [6, 7], "x": [5, None]}), [np.nan, 5])
    assert np.isnan(fit.predict({"t": [6, 8, 10], "x": [5, 6, 7]})).all()
    np.testing.assert_allclose(fit.predict({"lag(x, 1)": [3]}), [3])
    assert fit.predict(pl.DataFrame(schema={"t": pl.Int64, "x": pl.Float64})).shape == (0,)
    with pytest.raises(truefit.DataError, match="no column 't'"):
        fit.predict({"x": [1, 2]})
    with pytest.raises(truefit.DataError, match="'t' is 6 in both row 0 and row 1"):
        fit.predict({"t": [6, 6], "x": [1, 2]})


def test_a_prediction_without_lags_needs_no_time():
    assert lm("diff(y) ~ x", panel()).predict({"x": [1.0]}).shape == (1,)


@pytest.mark.parametrize("errors", [truefit.NeweyWest(3), truefit.DriscollKraay(3)])
def test_files_and_blocks(errors, tmp_path, monkeypatch):
    frame = panel(periods=200).with_columns(year=pl.date(pl.col("year"), 12, 31))
    formula = "diff(y) ~ lag(x, 1:2) + lag(g) + lead(n)"
    expected = lm(formula, frame, cov=errors)
    for k, part in enumerate(frame.iter_slices(300)):
        part.write_csv(tmp_path / f"{k}.csv", separator=";", decimal_comma=True)
        part.write_parquet(tmp_path / f"{k}.parquet")
    monkeypatch.setattr(cases, "_MOST_MADE_VALUES", 1)
    monkeypatch.setattr(reading, "_MOST_SHIFTED_VALUES", 1)
    monkeypatch.setattr(memory, "BATCH_ROWS", 100)
    stream = io.StringIO(frame.write_csv())
    sources = [
        str(tmp_path / "*.csv"),
        str(tmp_path / "*.parquet"),
        frame.lazy(),
        frame.to_pandas(),
    ]
    for data in [stream, *sources]:
        fit = lm(formula, data, cov=errors)
        assert_same(fit, expected)
        np.testing.assert_allclose(fit.se, expected.se, rtol=1e-10)
    for data in sources:
        np.testing.assert_allclose(fit.predict(data), expected.predict(frame), atol=1e-12)


def test_differences_of_large_integers_are_exact():
    steps = np.array([3, 1, 4, 1, 5, 9, 2, 6])
    fit = truefit.lm("y ~ diff(stamp)", {"stamp": 2**61 + np.cumsum(steps), "y": 2.0 * steps})
    np.testing.assert_allclose(fit.params, [0, 2], atol=1e-12)


def test_saved_models_keep_their_time(tmp_path):
    frame = panel().with_columns(year=2 * pl.col("year"))
    fit = lm("diff(y) ~ lag(x, 1:2) + lag(g)", frame, cov=truefit.DriscollKraay(2))
    fit.save(path := tmp_path / "model.json")
    thinned = frame.filter(pl.col("year") % 4 == 0)
    for copy in truefit.load(path), pickle.loads(pickle.dumps(fit)):
        assert str(copy.summary()) == str(fit.summary())
        np.testing.assert_array_equal(copy.residuals(frame), fit.residuals(frame))
        assert np.isnan(copy.predict(thinned)).all()
    path.write_text(json.dumps(json.loads(path.read_text())).replace('"step": 2', '"step": 0'))
    with pytest.raises(truefit.Error):
        truefit.load(path)


def test_compare_follows_time():
    runs = truefit.compare("y ~ lag(x)", panel(), ["direct"], time="year", unit="firm")
    assert_same(runs.exact, truefit.lm("y ~ x1", with_shifts(panel())))
    with pytest.raises(truefit.Error, match="time can only go with a formula"):
        truefit.compare([1, 2, 3], [1, 3, 2], time="year")


def test_the_command(tmp_path, monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["truefit", *map(str, words)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capfd.readouterr()

    panel().write_csv(path := tmp_path / "panel.csv")
    model, flags = tmp_path / "model.json", ["--time", "year", "--unit", "firm", "--lags", 2]
    assert run("fit", path, "y ~ lag(x)", *flags, "--cov", "DriscollKraay", "--save", model)[0] == 0
    expected = lm("y ~ lag(x)", panel(), cov=truefit.DriscollKraay(2))
    np.testing.assert_allclose(truefit.load(model).se, expected.se)
    predictions = pd.read_csv(io.StringIO(run("predict", model, path)[1]))["prediction"]
    np.testing.assert_allclose(predictions, expected.predict(panel()))
    assert "--lags applies to --cov NeweyWest" in run("fit", path, "y ~ x", *flags)[2]


def test_a_repeated_time_is_named(tmp_path):
    data = {"firm": list("abab"), "year": [1, 1, 2, 1], "x": [1, 2, 3, 5], "y": [1, 3, 2, 5]}
    with pytest.raises(
        truefit.DataError, match="'year' is 1 in both row 1 and row 3, where 'firm' is 'b'"
    ):
        lm("y ~ x", data)
    pl.DataFrame(data).write_csv(path := tmp_path / "panel.csv")
    with pytest.raises(truefit.DataError, match="is 1 in both line 2 .* and line 3 .*give unit"):
        lm("y ~ x", path, unit=None, cov=truefit.NeweyWest(1))
    assert lm("y ~ x", data, cov=truefit.DriscollKraay(0)).nobs == 4
    with pytest.raises(truefit.DataError, match="'year' is 1 in both"):
        lm("y ~ lag(x)", data, cov=truefit.DriscollKraay(0))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(x, 1.5)", {}, "whole number"),
        ("y ~ lag(x, n)", {}, "whole number"),
        ("y ~ lag(x, 1, year)", {}, "too many arguments"),
        ("y ~ lag(x, 1:99999)", {}, "at most 10,000"),
        ("y ~ lag(z)", {}, "no column 'z'"),
        ("y ~ lag(3)", {}, "uses no column"),
        ("y ~ diff(g)", {}, "'g'"),
        ("lag(y, 1:2) ~ x", {}, "several terms"),
        ("y ~ I(lag(x, 1:2) * lag(n, 1:2))", {}, "only one range"),
        ("y ~ lag(scale(x))", {}, r"scale\(lag\(x\)\)"),
        ("y ~ lag(x, 40)", {}, r"no rows to fit: 'lag\(x, 40\)' is missing"),
        ("y ~ x", {"time": "x"}, "whole numbers or dates, but 'x' holds 1.0"),
        ("y ~ x", {"time": "g"}, "'g'"),
        ("y ~ x", {"time": "yaer"}, "Did you mean 'year'"),
        ("y ~ x", {"time": "firm"}, "both cannot be 'firm'"),
        ("y ~ x", {"unit": [1, 2]}, "unit is the name of a column"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(truefit.Error, match=message):
        lm(formula, panel(), **options)


def test_dask_is_refused():
    frame = pytest.importorskip("dask.dataframe").from_pandas(panel().to_pandas(), npartitions=2)
    with pytest.raises(truefit.Error, match="other partitions"):
        truefit.lm("y ~ lag(x)", frame)
    with pytest.raises(truefit.Error, match="other partitions"):
        truefit.lm("y ~ x", frame, cov=truefit.NeweyWest(1))
    with pytest.raises(truefit.Error, match="other partitions"):
        lm("y ~ lag(x)", panel()).predict(frame)
    fit = lm("diff(y) ~ x", panel())
    np.testing.assert_allclose(fit.predict(frame).compute(), fit.predict(panel()))
