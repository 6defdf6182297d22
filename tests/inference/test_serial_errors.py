"""Newey–West and Driscoll–Kraay errors, against exact arithmetic and against R."""

import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, root

import truefit
from truefit import DriscollKraay, NeweyWest
from truefit.inference import serial


def exact_se(X, y, lags, periods=None, units=None, weights=None, pooled=False):
    """By the definition: a weight for every pair of rows."""
    exact, count = Exact(X, y, weights), len(y)
    periods = list(range(count)) if periods is None else [int(each) for each in periods]
    series = [0] * count if units is None or pooled else units.tolist()
    rows = zip(exact.WA.tolist(), exact.residuals, strict=True)
    scores = fmpq_mat([[value * residual for value in row] for row, residual in rows])
    keys = list(zip(series, periods, strict=True))
    kernel = fmpq_mat(
        [
            [fmpq(max(lags + 1 - abs(s - t), 0) * (u == v), lags + 1) for u, s in keys]
            for v, t in keys
        ]
    )
    n, spanned = exact.nobs, len({t for t, w in zip(periods, exact.w, strict=True) if w})
    factor = fmpq(n) if units is None and not pooled else fmpq(spanned * (n - 1), spanned - 1)
    covariance = exact.inverse * scores.transpose() * kernel * scores * exact.inverse
    return np.array([root(covariance[j, j] * factor / (n - exact.k)) for j in range(exact.k)])


def series(seed, count=60):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2)).cumsum(axis=0)
    return rng, X, X @ [1, -2] + rng.normal(size=count).cumsum()


@given(st.integers(0, 999), st.sampled_from([0, 1, 4, 59, 500]), st.booleans(), st.booleans())
def test_arrays_are_in_order(seed, lags, is_weighted, pooled):
    rng, X, y = series(seed)
    X = X * [1e-90, 1e60] + [0, 1e68]
    weights = rng.uniform(size=60) * (rng.random(60) > 0.2) if is_weighted else None
    fit = truefit.fit(X, y, weights=weights, cov=(DriscollKraay if pooled else NeweyWest)(lags))
    expected = exact_se(X, y, lags, weights=weights, pooled=pooled)
    np.testing.assert_allclose(fit.se, expected, rtol=1e-9)


@given(st.integers(0, 999), st.integers(0, 30), st.sampled_from([0, 7, 1000]), st.booleans())
def test_shuffled_panels_with_gaps(seed, lags, stagger, pooled):
    rng, X, y = series(seed, 70)
    units, periods = np.divmod(np.r_[0, 1, 2 + rng.permutation(118)[:68]], 12)
    periods += stagger * units
    weights, is_kept = rng.uniform(0.5, 2, 70), rng.random(70) > 0.1
    data = {"a": X[:, 0], "b": X[:, 1], "y": np.where(is_kept, y, np.nan), "w": weights}
    data |= {"t": 5 * periods, "u": units}
    cov = (DriscollKraay if pooled else NeweyWest)(lags)
    fit = truefit.lm("y ~ a + b", data, time="t", unit="u", weights="w", cov=cov)
    X, y, periods, units, weights = (each[is_kept] for each in (X, y, periods, units, weights))
    expected = exact_se(X, y, lags, periods, units, weights, pooled)
    np.testing.assert_allclose(fit.se, expected, rtol=1e-9)
    df = len(set(periods)) - 1
    np.testing.assert_allclose(fit.p, 2 * scipy.stats.t.sf(abs(fit.t), df), rtol=1e-9)


def test_lags_follow_time_on_shuffled_rows_and_on_three_of_every_eight_periods():
    rng, X, y = series(0, 90)
    periods = np.flatnonzero(np.arange(240) % 8 < 3)
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "t": periods})
    for data in frame, frame[rng.permutation(90)]:
        fit = truefit.lm("y ~ a + b", data, time="t", cov=NeweyWest(6))
        np.testing.assert_allclose(fit.se, exact_se(X, y, 6, periods), rtol=1e-10)


def test_dropped_rows_leave_gaps_without_time():
    rng, X, y = series(1)
    kept = np.flatnonzero(is_kept := rng.random(60) > 0.3)
    data = {"a": X[:, 0], "b": X[:, 1], "y": np.where(is_kept, y, np.nan)}
    fit = truefit.lm("y ~ a + b", data, cov=NeweyWest(3))
    np.testing.assert_allclose(fit.se, exact_se(X[kept], y[kept], 3, kept), rtol=1e-10)


@pytest.mark.parametrize("lags", [3, 700])
@pytest.mark.parametrize("kind", [NeweyWest, DriscollKraay])
def test_long_series_are_summed_in_parts(kind, lags, monkeypatch):
    monkeypatch.setattr(serial, "_PART_VALUES", 1)
    rng, X, y = series(2, 5000)
    periods, design = np.sort(rng.permutation(7000)[:5000]), np.c_[np.ones(5000), X]
    scores = np.zeros((7000, 3))
    scores[periods] = design * (y - design @ np.linalg.lstsq(design, y)[0])[:, None]
    meat = scores.T @ scores
    for k in range(1, lags + 1):
        products = scores[k:].T @ scores[:-k]
        meat += (1 - k / (lags + 1)) * (products + products.T)
    bread = np.linalg.inv(design.T @ design)
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "t": periods})[rng.permutation(5000)]
    fit = truefit.lm("y ~ a + b", frame, time="t", cov=kind(lags))
    np.testing.assert_allclose(fit.vcov, bread @ meat @ bread * 5000 / 4997, rtol=1e-9)


def test_nearly_collinear_columns_and_very_uneven_noise():
    rng, X, _ = series(3)
    X[:, 1] = X[:, 0] + 1e-8 * X[:, 1]
    y = X[:, 0] + rng.normal(size=60)
    np.testing.assert_allclose(truefit.fit(X, y, cov=NeweyWest(5)).se, exact_se(X, y, 5), rtol=1e-8)
    is_late = (np.arange(60) >= 30) * 1.0
    y = rng.normal(size=60) * np.where(is_late, 1e6, 1.0)
    fit = truefit.fit(is_late, y, cov=NeweyWest(5))
    np.testing.assert_allclose(fit.se, exact_se(is_late, y, 5), rtol=1e-8)


def test_sparse_columns_and_several_responses():
    rng, X, y = series(4, 90)
    X = np.c_[X, np.eye(30)[np.arange(90) % 30, 1:]]
    expected = exact_se(X, y, 2)
    fit = truefit.fit(scipy.sparse.csr_array(X), y, cov=NeweyWest(2))
    np.testing.assert_allclose(fit.se, expected, rtol=1e-9)
    fits = truefit.fit_many(X, np.c_[rng.normal(size=90), y], cov=NeweyWest(2))
    np.testing.assert_allclose(fits[1].se, expected, rtol=1e-9)


def test_frequencies_repeat_a_row_within_its_period():
    rng, X, y = series(5)
    frame = pl.DataFrame(
        {"x": X[:, 0], "y": y, "t": np.arange(60) // 4, "f": rng.integers(1, 4, 60)}
    )
    repeated = frame[np.repeat(np.arange(60), frame["f"])]
    fit = truefit.lm("y ~ x", frame, time="t", frequencies="f", cov=DriscollKraay(2))
    expected = exact_se(repeated["x"], repeated["y"], 2, repeated["t"], pooled=True)
    np.testing.assert_allclose(fit.se, expected, rtol=1e-10)
    with pytest.raises(truefit.Error, match="cannot honour frequencies"):
        truefit.lm("y ~ x", frame, frequencies="f", cov=NeweyWest(2))


def test_the_rule_of_thumb_is_stated():
    _, X, y = series(6, 1000)
    fit = truefit.fit(X, y, cov=NeweyWest())
    np.testing.assert_array_equal(fit.se, truefit.fit(X, y, cov=NeweyWest(6)).se)
    assert fit.cov == "NeweyWest" and "with 6 lags by the rule" in str(fit.summary())
    assert fit.summary().isascii()


def test_dask_arrays_are_refused():
    arrays, (_, X, y) = pytest.importorskip("dask.array"), series(7)
    with pytest.raises(truefit.Error, match="each row's neighbours"):
        truefit.fit(arrays.from_array(X, 20), arrays.from_array(y, 20), cov=NeweyWest(1))


def test_mistakes_are_named():
    _, X, y = series(7)
    for lags in -1, 2.5, "4", True, 10**12:
        with pytest.raises(truefit.Error, match="lags"):
            NeweyWest(lags)
    for cov in NeweyWest, "NeweyWest":
        with pytest.raises(truefit.Error, match=r"truefit.NeweyWest\(4\)"):
            truefit.fit(X, y, cov=cov)
    with pytest.raises(truefit.Error, match="Clustered errors take"):
        truefit.fit(X, y, cov=NeweyWest(1), cluster=np.arange(60) % 5)
    with pytest.raises(truefit.DataError, match="two periods or more"):
        truefit.lm("y ~ x", {"x": X[:, 0], "y": y, "t": [1] * 60}, time="t", cov=DriscollKraay(1))


@pytest.mark.parametrize("kind", [NeweyWest, DriscollKraay])
@pytest.mark.parametrize("order", [{"time": "t", "unit": "u"}, {}])
def test_absorbed_effects_are_as_dummies(kind, order):
    rng, X, y = series(8, 80)
    units, periods = np.divmod(rng.permutation(96)[:80], 12)
    frame = pl.DataFrame(
        {"x": X[:, 0], "y": y, "u": units, "t": periods, "w": rng.uniform(1, 2, 80)}
    )
    options = {"weights": "w", "cov": kind(2), **order}
    fit = truefit.lm("y ~ lag(x) | u + t", frame, **options)
    expected = truefit.lm("y ~ lag(x) + factor(u) + factor(t)", frame, **options)
    assert fit.nobs == expected.nobs
    np.testing.assert_allclose([fit.se[0], fit.p[0]], [expected.se[1], expected.p[1]], rtol=1e-9)


def test_instruments_take_the_first_stage_and_the_structural_residuals():
    rng, X, y = series(9)
    x, periods = X @ [1, 1] + rng.normal(size=60), np.sort(rng.permutation(80)[:60])
    frame = pl.DataFrame({"x": x, "a": X[:, 0], "b": X[:, 1], "y": y, "t": periods})
    fit = truefit.lm("y ~ 1 | x ~ a + b", frame[rng.permutation(60)], time="t", cov=NeweyWest(3))
    Z = np.c_[np.ones(60), X]
    projected = Z @ np.linalg.lstsq(Z, x)[0]
    # On the projected column, this response has the same slopes and the structural residuals.
    expected = exact_se(projected, y - fit.params[1] * (x - projected), 3, periods)
    np.testing.assert_allclose(fit.se, expected, rtol=1e-9)


def test_panels_against_fixest(reference):
    answers = json.loads((reference / "applied/answers.json").read_text())["effects"]
    (answer,) = (each for each in answers if each["panel"])
    path, panel = reference / f"applied/{answer['data']}.csv", answer["panel"]
    for key, kind in ("newey_west", NeweyWest), ("driscoll_kraay", DriscollKraay):
        order = {"time": panel["time"], "unit": panel["unit"]}
        fit = truefit.lm(answer["formula"], path, cov=kind(panel["lags"]), **order)
        np.testing.assert_allclose(fit.se, [panel[key][name] for name in fit.names], rtol=1e-9)


def test_against_r(reference):
    answer = json.loads((reference / "applied/answers.json").read_text())["newey_west"]
    path = reference / f"applied/{answer['data']}.csv"
    fit = truefit.lm(answer["formula"], path, cov=NeweyWest(answer["lags"]))
    assert fit.nobs == answer["nobs"]
    np.testing.assert_allclose(fit.params, answer["coef"], rtol=1e-10)
    np.testing.assert_allclose(fit.se, answer["se"], rtol=1e-10)
