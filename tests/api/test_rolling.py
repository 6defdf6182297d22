import datetime
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from many_fits import assert_same, awkward, problems, quietly, single
from oracle import Exact, conditioned

import truefit
from truefit import CollinearityWarning, DataError, Error


@pytest.fixture
def prices():
    rng, n = np.random.default_rng(1), 120
    days = np.datetime64("2024-01-01") + rng.integers(1, 5, n).cumsum()
    x = rng.normal(size=n)
    return pl.DataFrame({"day": days, "x": x, "y": 1 + 2 * x + rng.normal(size=n)})


def test_the_answers_of_r(reference):
    case = json.loads((reference / "applied/answers.json").read_text())["rolling"]
    fits = truefit.rolling(case["formula"], reference / "applied/Capm.csv", window=case["window"])
    for window in case["windows"]:
        row = window["last_row"]
        np.testing.assert_allclose(fits.params[row], window["coef"], rtol=1e-12)
        np.testing.assert_allclose(fits.se[row], window["se"], rtol=1e-12)
        assert fits.r2[row] == pytest.approx(window["r2"], rel=1e-12)
    assert np.isnan(fits.params[:59]).all()


@settings(max_examples=150)
@given(
    problems(),
    st.sampled_from(
        [{"window": size, "min_rows": 1} for size in (1, 2, 5, 33, 300)]
        + [{}, {"half_life": 1.5}, {"half_life": 60}]
    ),
)
def test_each_window_is_the_single_fit(problem, windowing):
    X, y, options = problem
    fits, n = quietly(truefit.rolling, X, y, **windowing, **options), len(y)

    def expected(row):
        rows = slice(max(row + 1 - windowing.get("window", n), 0), row + 1)
        decay = 0.5 ** (np.arange(row, -1, -1) / h) if (h := windowing.get("half_life")) else None
        return single(X, y, options, rows, decay)

    for row in {*range(5), *np.linspace(0, n - 2, 9).astype(int).tolist()}:
        assert_same(fits, row, own := expected(row))
        if own is not None and own.condition < 1e5:
            prediction = quietly(own.predict, X[row + 1 : row + 2])[0]
            assert fits.forecast[row + 1] == pytest.approx(prediction, rel=1e-7, abs=0, nan_ok=True)


@pytest.mark.parametrize("condition", [1e2, 1e5, 1e9])
def test_ten_digits_against_exact_arithmetic(condition):
    rng = np.random.default_rng(2)
    X = conditioned(rng, 200, 3, condition) + 100
    y = X @ [1, -2, 3] + rng.normal(size=200)
    fits, exact = truefit.rolling(X, y, window=80), Exact(X[90:170], y[90:170])
    np.testing.assert_allclose(fits.params[169], exact.params, rtol=1e-10)


def test_an_outlier_that_has_left_spoils_nothing():
    x = np.random.default_rng(3).integers(-99, 99, 200) / 8
    y = 1 + 3 * x
    for outlier in 1e9, 1e300:
        x[30] = outlier
        fits = truefit.rolling(x, y, window=20)
        np.testing.assert_allclose(fits.params[50:], [[1, 3]] * 150, rtol=1e-13)
        assert (fits.se[50:] < 1e-13).all()


def test_a_constant_stretch_is_nan_and_then_exact_again():
    x = np.r_[np.arange(20.0), [0.1] * 30, np.arange(20.0)]
    with pytest.warns(CollinearityWarning, match="In 21 of 70 windows .* 'x0'.* row 29") as found:
        fits = truefit.rolling(x, 1 + 3 * x, window=10)
    assert len(found) == 1
    assert np.flatnonzero(np.isnan(fits.params[9:, 1])).tolist() == list(range(20, 41))
    np.testing.assert_allclose(fits.params[50:], [[1, 3]] * 20, rtol=1e-13)
    assert np.isnan(fits.forecast[50])
    assert fits.forecast[49] == pytest.approx(1.3)


def test_weights_do_not_underflow_in_a_long_gap():
    X, y = awkward("plain", np.random.default_rng(4), 20, 1)
    gap = np.full(1480, np.nan)
    data = {"x": np.r_[X[:, 0], gap], "y": np.r_[y, gap]}
    expected = truefit.fit(X, y, weights=0.5 ** (np.arange(19, -1, -1) / 1.1))
    for arguments in ("y ~ x", data), (data["x"], data["y"]):
        fits = truefit.rolling(*arguments, half_life=1.1, min_rows=3)
        np.testing.assert_allclose(fits.params[19:], [expected.params] * 1481, rtol=1e-11)
        np.testing.assert_allclose(fits.se[19:], [expected.se] * 1481, rtol=1e-9)
        assert (fits.nobs[-1], fits.n_dropped) == (20, 1480)


def test_a_half_life_forgets_a_huge_outlier_and_an_old_dummy():
    X, y = awkward("plain", np.random.default_rng(5), 6000, 3)
    X[5, 0], X[:, 2] = 1e200, np.arange(6000) < 10
    fits = quietly(truefit.rolling, X, y, half_life=2)
    recent = truefit.fit(X[-400:, :2], y[-400:], weights=0.5 ** (np.arange(399, -1, -1) / 2))
    np.testing.assert_allclose(fits.params[-1], [*recent.params, np.nan], rtol=1e-10)


@pytest.mark.parametrize("windowing", [{"window": 252}, {"window": 50_000}, {}, {"half_life": 300}])
def test_rows_that_threads_share(windowing):
    n = 150_000
    X, y = awkward("plain", np.random.default_rng(6), n, 3)
    fits = truefit.rolling(X, y, min_rows=4, **windowing)
    assert not np.isnan(fits.params[3:]).any()
    for row in 60_000, 77_777, 90_000, n - 1:
        rows = slice(max(row + 1 - windowing.get("window", n), 0), row + 1)
        decay = 0.5 ** (np.arange(row, -1, -1) / 300) if "half_life" in windowing else None
        assert_same(fits, row, single(X, y, {}, rows, decay))


@pytest.mark.parametrize("span", ["30d", datetime.timedelta(days=30), "4w2d", "708h", "1mo"])
def test_a_span_is_open_at_its_start_in_any_order(prices, span):
    shuffled = prices.sample(fraction=1, shuffle=True, seed=0)
    fits = truefit.rolling("y ~ x", shuffled, window=span, time="day", min_rows=3)
    opens = shuffled["day"].dt.offset_by("-1mo" if span == "1mo" else "-30d")
    for row in np.flatnonzero(shuffled["day"] > datetime.date(2024, 2, 1)).tolist()[::5]:
        rows = pl.col("day").is_between(opens[row], shuffled["day"][row], "right")
        assert_same(fits, row, truefit.lm("y ~ x", prices.filter(rows)))
    assert fits.keys.columns == ["row", "day"]


@pytest.mark.parametrize("zone", ["Europe/Paris", datetime.timezone(datetime.timedelta(hours=5.5))])
def test_months_follow_the_local_calendar(zone):
    days = pd.date_range("2024-01-01", "2024-05-01", tz=zone)
    frame = pd.DataFrame({"day": days, "y": np.arange(len(days))})
    fits = truefit.rolling("y ~ 1", frame, window="1mo", time="day")
    assert fits.nobs[(days.day == 1) & (days.month > 1)].tolist() == [31, 29, 31, 30]
    assert truefit.by_group("y ~ 1", frame, by="day")[days[3]].intercept == 3


def test_times_that_are_text(prices):
    expected = truefit.rolling("y ~ x", prices, window="30d", time="day", min_rows=3)
    for spelling in "%Y-%m-%d", "%d/%m/%Y":
        data = prices.with_columns(pl.col("day").dt.to_string(spelling))
        for fits in (
            truefit.rolling("y ~ x", data, window="30d", time="day", min_rows=3),
            truefit.rolling(data["x"], data["y"], window="30d", time=data["day"], min_rows=3),
        ):
            np.testing.assert_array_equal(fits.params, expected.params)
    quarters = {"y": [4, 1, 2], "quarter": ["2024Q1", "2023Q3", "2023Q4"]}
    fits = truefit.rolling("y ~ 1", quarters, window="2q", time="quarter")
    assert fits.params[:, 0].tolist() == [3, 1, 1.5]


def test_daily_times_stay_a_day_apart_when_the_clocks_change():
    days = pd.date_range("2024-03-01", "2024-11-30", tz="America/New_York")
    fits = truefit.rolling("y ~ 1", pd.DataFrame({"day": days, "y": 1.0}), window="7d", time="day")
    assert (fits.nobs[6:] == 7).all()


def test_a_window_that_no_series_fills_is_explained(prices):
    with pytest.warns(UserWarning, match="Every fit is NaN: .* 252 rows.* 120. Give a shorter"):
        truefit.rolling("y ~ x", prices, window=252)


def test_months_that_would_open_out_of_order_are_refused():
    hours = np.arange("2023-02-27", "2023-04-01", dtype="M8[h]").astype("M8[us]")
    x = np.arange(len(hours))
    with pytest.raises(Error, match="times of day.*in days"):
        truefit.rolling(x, x, window="1mo", time=hours)


def test_a_half_life_in_time(prices):
    times = prices["day"].cast(pl.Datetime("ns"))
    fits = truefit.rolling(prices["x"], prices["y"], half_life="36h", time=times, min_rows=2)
    ages = (prices["day"][-1] - prices["day"]).dt.total_days().to_numpy()
    assert_same(fits, 119, truefit.fit(prices["x"], prices["y"], weights=0.5 ** (ages / 1.5)))


def test_rows_with_one_time_share_a_fit_and_see_only_earlier_times():
    rng = np.random.default_rng(7)
    year, (X, y) = rng.integers(2000, 2012, 90), awkward("plain", rng, 90, 1)
    fits = truefit.rolling(X, y, window="3i", time=year)
    for row in range(0, 90, 4):
        assert_same(fits, row, single(X, y, {}, (year <= year[row]) & (year > year[row] - 3)))
        before = single(X, y, {}, (year < year[row]) & (year > year[row] - 4))
        expected = before.predict(X[row : row + 1])[0] if before else np.nan
        assert fits.forecast[row] == pytest.approx(expected, nan_ok=True)
    with pytest.raises(DataError, match="'time' is 2000 in both rows .* span"):
        truefit.rolling(X, y, window=3, time=year)


@pytest.mark.parametrize("windowing", [{"window": 12}, {"min_rows": 4}, {"half_life": 3.0}])
def test_groups_are_series_of_their_own(prices, windowing):
    data = prices.with_columns(firm=pl.Series(np.resize(["b", "a", "a", "c"], 120)))
    data = data.sample(fraction=1, shuffle=True, seed=1).with_row_index("place")
    data[5, "firm"], data[6, "day"], data[7, "y"] = None, None, None
    fits = quietly(truefit.rolling, "y ~ x", data, by="firm", time="day", **windowing)
    for firm in "abc":
        own = data.filter(firm=firm).drop_nulls("day").sort("day")
        alone = quietly(truefit.rolling, "y ~ x", own, **windowing)
        np.testing.assert_allclose(fits.params[own["place"]], alone.params, rtol=1e-9)
        np.testing.assert_allclose(fits.forecast[own["place"]], alone.forecast, rtol=1e-9)
    assert np.isnan(fits.params[5:7]).all()
    assert fits.keys.select("firm", "day").equals(data.select("firm", "day"))


def test_lags_stay_within_a_group(prices):
    data = prices.with_columns(firm=pl.int_range(120) % 2, t=pl.int_range(120) // 2).reverse()
    fits = truefit.rolling("y ~ lag(x)", data, window=20, by="firm", time="t")
    own = data.filter(firm=1).reverse().with_columns(pl.col("x").shift())
    assert_same(fits, 0, truefit.lm("y ~ x", own.tail(20)))


def test_an_incomplete_row_takes_its_place_and_has_a_forecast(prices):
    prices[[100, 119], "y"], prices[105, "x"] = None, None
    formula = "y ~ x + offset(2 * x)"
    fits = truefit.rolling(formula, prices, window=25)
    assert_same(fits, 118, before := truefit.lm(formula, prices[94:119]))
    assert fits.nobs[118] == 23
    assert fits.forecast[119] == pytest.approx(before.predict(prices[119:])[0])
    assert np.isnan(fits.forecast[105])


def test_a_level_that_only_an_incomplete_row_has_costs_only_such_forecasts(prices):
    data = prices.with_columns(g=pl.Series(["a", "b"] * 59 + ["a", "new"]))
    data[119, "y"] = None
    with pytest.warns(UserWarning, match="Only the rows that were fitted have a forecast.*'new'"):
        fits = truefit.rolling("y ~ x + g", data, window=25)
    assert np.isfinite(fits.forecast[25:119]).all()


def test_categories_are_aliased_as_in_a_single_fit():
    rng, n = np.random.default_rng(8), 200
    level = np.r_[np.arange(100) % 30, 1 + np.arange(100) % 3]
    data = pl.DataFrame({"g": level, "size": level**2 / 7, "x": rng.normal(size=n)})
    data = data.with_columns(y=pl.col("g") + pl.col("x") + rng.normal(size=n))
    fits = quietly(truefit.rolling, "y ~ size + C(g) + x", data, window=90)
    assert_same(fits, 95, quietly(truefit.lm, "y ~ size + C(g) + x", data[6:96]))
    assert np.isnan(fits.params[95, 1])
    assert fits.params[199, -1] == pytest.approx(truefit.lm("y ~ C(g) + x", data[110:]).slopes[-1])


def test_a_smooth_family_of_columns_is_pivoted_as_in_a_single_fit():
    x = np.random.default_rng(9).random(90)
    X = np.exp(-((x[:, None] - np.linspace(0, 1, 40)) ** 2) / 0.08)
    fits = quietly(truefit.rolling, X, y := np.sin(9 * x), window=88)
    expected = single(X, y, {}, slice(1, 89))
    assert fits.sigma[88] == pytest.approx(expected.sigma, abs=1e-9)
    assert abs(np.isnan(fits.params[88]).sum() - len(expected.aliased)) <= 1


def test_the_result_is_its_own(prices, tmp_path):
    prices.write_csv(tmp_path / "prices.csv")
    fits = truefit.rolling("y ~ .", tmp_path / "prices.csv", window=30, time="day")
    table, last = pickle.loads(pickle.dumps(fits)).table(), truefit.lm("y ~ x", prices[-30:])
    assert table.columns[:6] == ["row", "day", "Intercept", "x", "se_Intercept", "se_x"]
    assert table["day"].equals(prices["day"])
    assert table["p_x"][-1] == pytest.approx(last.p[1], rel=1e-9, abs=0)
    np.testing.assert_allclose(fits.conf_int(0.9)[-1], last.conf_int(0.9))
    assert repr(fits) == "<120 rolling fits of 'y ~ x': window of 30 rows>"
    with pytest.raises(ValueError, match="read-only"):
        fits.params[0] = 0
    with pytest.raises(AttributeError, match="ridge fit has no standard errors"):
        _ = truefit.rolling("y ~ x", prices, window=30, ridge=1).se


def test_arrays_need_no_polars():
    call = "import sys, truefit; truefit.rolling([1, 2, 4], [1, 3, 2], window=2)"
    subprocess.run(
        [sys.executable, "-c", f"{call}; assert 'polars' not in sys.modules"], check=True
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"window": x}, "window must be a positive") for x in (0, -3, 2.5, True, "0d", "1M", "")),
        *(({"half_life": x}, "half_life must be a positive") for x in (0, np.nan, np.inf)),
        ({"window": datetime.timedelta(-1), "time": "day"}, "window must be a positive"),
        ({"window": "90d"}, "window='90d' is a span of time, so it needs time="),
        ({"half_life": "9d"}, "half_life='9d' is a span"),
        ({"half_life": "1mo", "time": "day"}, "fixed length"),
        ({"window": 5, "half_life": 5}, "not both"),
        ({"window": 5, "min_rows": 6}, "at most the window's 5 rows"),
        ({"window": "5i", "time": "day"}, "'day' holds dates"),
        ({"window": "5d", "time": "x"}, "'x' holds fractions"),
        ({"time": "dy"}, "'dy'"),
        ({"by": [1, 2]}, "by is the name of a column"),
        ({"ridge": "auto"}, "ridge must be one finite number"),
        ({"cov": "HC1"}, "rolling has no option 'cov'"),
        ({"intercept": False}, "- 1"),
    ],
)
def test_bad_options_are_named(prices, options, message):
    with pytest.raises(Error, match=message):
        truefit.rolling("y ~ x", prices, **options)


def test_bad_data_is_named(prices):
    with pytest.raises(DataError, match="'x0' is infinite at row 2"):
        truefit.rolling([1, np.nan, np.inf], [1, 2, 3])
    with pytest.raises(DataError, match="weight at row 1 is -1"):
        truefit.rolling([1, 2, 3], [1, 2, 3], weights=[0, -1, 1])
    with pytest.raises(DataError, match="no rows to fit"):
        truefit.rolling([1, 2], [np.nan] * 2)
    with pytest.raises(DataError, match="1,000,000,000 windows would take 64.0 GB"):
        truefit.rolling(*[np.broadcast_to(1.0, 10**9)] * 2, window=5)
    with pytest.raises(DataError, match="at most 256"):
        truefit.rolling(np.ones((3, 300)), [1, 2, 3])
    for formula in "y ~ x | day", "y ~ 1 | x ~ day":
        with pytest.raises(Error, match="neither absorbed effects nor instruments"):
            truefit.rolling(formula, prices)
