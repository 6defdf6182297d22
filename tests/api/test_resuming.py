"""An Accumulator goes on from a fit with honest digits, and a refusal changes nothing."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from oracle import Exact

import truefit
from truefit.sklearn import LinearRegression

DISTINCT, COPIES, MORE = 100, 2000, 30


def years(first, others=0, noise=1.0):
    """A few rows, those repeated to 200,000, and each one's count once some are added again."""
    rng = np.random.default_rng(51)
    year = rng.integers(first, 2025, DISTINCT).astype(float)
    X = np.c_[year, year**2, rng.normal(size=(DISTINCT, others))]
    y = 0.01 * (year - 2000) ** 2 + noise * rng.normal(size=DISTINCT)
    many = np.tile(X, (COPIES, 1)), np.tile(y, COPIES)
    return X, y, many, COPIES + (np.arange(DISTINCT) < MORE)


@pytest.mark.parametrize("first", [1950, 1990, 2010, 2021])
@pytest.mark.parametrize("others", [0, 14])
@pytest.mark.parametrize("noise", [1, 1e-6])
def test_years_and_their_squares(first, others, noise, tmp_path):
    X, y, many, counts = years(first, others, noise)
    fit, exact = truefit.fit(*many), Exact(X, y, counts)
    fit.save(tmp_path / "model.json")
    se = exact.se * np.sqrt((DISTINCT - exact.k) / (counts.sum() - exact.k))
    for start in fit, truefit.load(tmp_path / "model.json"):
        resumed = truefit.Accumulator.resume(start).add(X[:MORE], y[:MORE]).fit()
        assert exact.error(resumed.slopes) < min(10**-resumed.digits, 1e-10)
        assert resumed.digits > (7 if fit.solution.route == "refined" else 9.9)
        np.testing.assert_allclose(resumed.se, se, rtol=1e-7)
    assert others or fit.solution.route != "refined"


@pytest.mark.parametrize("others", [0, 14])
def test_partial_fit_after_fit(others):
    X, y, many, counts = years(2010, others)
    model = LinearRegression().fit(*many).partial_fit(X[:MORE], y[:MORE])
    assert Exact(X, y, counts).error(model.coef_) < 10**-model.fit_.digits < 1e-10


def test_a_refined_fit_through_the_origin():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(DISTINCT, 16))
    y = X.sum(axis=1) + 1e-7 * rng.normal(size=DISTINCT)
    fit = truefit.fit(np.tile(X, (COPIES, 1)), np.tile(y, COPIES), intercept=False)
    resumed = truefit.Accumulator.resume(fit).add(X, y).fit(intercept=False)
    squares = float(Exact(X, y, intercept=False).rss) * (COPIES + 1)
    assert fit.solution.route == "refined"
    assert resumed.sigma**2 * resumed.df_resid == pytest.approx(squares, rel=1e-8)


def test_a_refusal_changes_nothing():
    X, y, many, _ = years(1990)
    rows = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": y**2})
    accumulator = truefit.Accumulator().add(rows, y)
    before = pickle.dumps(accumulator)
    for refused in (
        lambda: accumulator.merge(truefit.Accumulator.resume(truefit.fit(*many, ridge=1.0))),
        lambda: accumulator.merge(truefit.Accumulator().add(rows.rename({"c": "d"}), y)),
        lambda: accumulator.add(rows, np.c_[y, y], weights=np.ones(DISTINCT)),
        lambda: accumulator.add(rows, y, weights=-np.ones(DISTINCT)),
        lambda: accumulator.add(rows, np.append(y[1:], np.nan)),
    ):
        with pytest.raises(truefit.DataError):
            refused()
        assert pickle.dumps(accumulator) == before


def test_accumulators_that_the_first_release_pickled():
    path = Path(__file__).parents[1] / "fixtures/accumulators-0.1.0.pickle"
    found = pickle.loads(path.read_bytes())
    fit = found["weighted"].add(pl.DataFrame({"b": [9], "a": [2.0]}), [8.0], [1.0]).fit()
    X, y = np.c_[[1, 2, 4, 7, 8, 2], [3, 1, 4, 1, 5, 9]], [2, 7, 1, 8, 2, 8]
    exact = Exact(X, y, [1, 2, 1, 2, 3, 1])
    assert fit.names == ["Intercept", "a", "b"]
    np.testing.assert_allclose([fit.params, fit.se], [exact.params, exact.se], rtol=1e-14)
    # 200,000 rows of 0.01·(year - 2000)² plus noise
    resumed = found["empty"].merge(found["resumed"]).fit()
    assert resumed.nobs == 200_000
    np.testing.assert_allclose(resumed.slopes, [-40, 0.01], rtol=0.01)
