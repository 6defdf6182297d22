"""Rows whose leverage is nearly 1, or whose residual is nearly all, against exact arithmetic."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from oracle import Exact, floats, matrix, root, to_float
from scipy import stats

import truefit
from truefit.inference import deletion
from truefit.sklearn import RidgeCV

N = 30


def problem(case, size, count=N):
    rng = np.random.default_rng(7)
    X, weights = rng.normal(size=(count, 3)) + 2, np.ones(count)
    if case == "on the line":
        X[3, 1] = size
    y = X @ [1, 2, 3] + rng.normal(size=count)
    if case in ("x", "two"):
        X[3, 1] = size
    if case == "two":
        X[20, 2] = -size / 50
    if case == "whole row":
        X[3] *= size
    if case == "y":
        y[3] = size
    if case == "weight":
        weights[3] = size**2
    return X, y, weights


CASES = [
    *[("x", size) for size in (1e3, 1e5, 1e8, 1e12, 1e30)],
    ("on the line", 1e8),
    ("two", 1e11),
    ("whole row", 1e8),
    ("y", 1e9),
    ("weight", 1e6),
]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def errors(covariance):
    return [root(covariance[j, j]) for j in range(covariance.nrows())]


def check_diagnostics(table, exact):
    expected, df = [], exact.nobs - exact.k
    for w, e, h in zip(exact.w, exact.residuals, exact.leverages, strict=True):
        squared, sign = w * e * e / (1 - h) / exact.variance, 1 if e > 0 else -1
        cooks, student = squared * h / (1 - h) / exact.k, squared * (df - 1) / (df - squared)
        expected.append([to_float(e), to_float(cooks), sign * root(squared), sign * root(student)])
    close(table.select("residual", "cooks", "rstandard", "rstudent").to_numpy(), expected)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("case", "size"), CASES)
def test_errors_and_diagnostics(case, size, intercept):
    X, y, weights = problem(case, size)
    exact, options = Exact(X, y, weights, intercept), {"weights": weights, "intercept": intercept}
    for kind, power in ("HC2", 1), ("HC3", 2):
        fit, covariance = truefit.fit(X, y, cov=kind, **options), exact.sandwich(power)
        close(fit.se, errors(covariance))
    check_diagnostics(fit.diagnostics(X, y, weights=weights), exact)


@pytest.mark.parametrize("size", [1e5, 1e11])
def test_tests_and_intervals_after_saving(size, tmp_path):
    X, y, _ = problem("x", size)
    truefit.fit(X, y, cov="HC3").save(tmp_path / "model.json")
    fit, exact = truefit.load(tmp_path / "model.json"), Exact(X, y)
    covariance, row = exact.sandwich(2), matrix([[1, *X[0]]])
    close(fit.vcov, floats(covariance))
    close(fit.f.value, exact.wald(np.eye(4)[1:], [0, 0, 0], covariance))
    close(fit.test("x0 = x2").value, exact.wald([[0, 1, 0, -1]], [0], covariance))
    close(fit.anova()["f"][2], exact.wald([[0, 0, 0, 1]], [0], covariance))
    half = stats.t.ppf(0.975, N - 4) * root((row * covariance * row.transpose())[0, 0])
    close(np.diff(fit.predict_interval(X[:1], "confidence")), [[2 * half]])


def test_sparse_rows_files_and_streams(tmp_path):
    X, y, _ = problem("two", 1e9)
    exact, frame = Exact(X, y), pd.DataFrame(X, columns=list("abc")).assign(y=y)
    expected = errors(exact.sandwich(1))
    close(truefit.fit(scipy.sparse.csr_array(X), y, cov="HC2").se, expected)
    close(truefit.fit_many(X, np.c_[-y, y], cov="HC2")[1].se, expected)
    for part in range(3):
        frame[part * 10 :][:10].to_csv(tmp_path / f"{part}.csv", index=False)
    fit = truefit.lm("y ~ a + b + c", tmp_path / "*.csv", cov="HC2")
    close(fit.se, expected)
    check_diagnostics(fit.diagnostics(tmp_path / "*.csv"), exact)
    check_diagnostics(fit.diagnostics(io.StringIO(frame.to_csv(index=False))), exact)


def test_an_interval_under_hc2_beside_a_timestamp():
    X, y, _ = problem("x", 1e5)
    X = (X * 10).astype(np.int64) + 1_700_000_000 * 10**9
    covariance, row = Exact(X, y).sandwich(1), matrix([[1, *X[3]]])
    half = stats.t.ppf(0.975, N - 4) * root((row * covariance * row.transpose())[0, 0])
    limits = truefit.fit(X, y, cov="HC2").predict_interval(X[3:4], "confidence")
    close(np.diff(limits), [[2 * half]])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("sizes", [[1e4, 1e5, 1e4, 1], [1e4, 1e12, 1e4, 1e4], [1e9] * 4])
def test_several_extreme_rows(sizes, intercept):
    rng = np.random.default_rng(3)
    X, y, weights = rng.normal(size=(12, 4)), rng.normal(size=12), rng.uniform(20, 90, 12)
    X[range(4), range(4)] *= sizes
    exact = Exact(X, y, weights, intercept)
    fit = truefit.fit(X, y, weights=weights, intercept=intercept, cov="HC3")
    close(fit.vcov, floats(exact.sandwich(2)))
    check_diagnostics(fit.diagnostics(X, y, weights=weights), exact)


def test_a_nearly_square_table_needs_no_fit_for_each_row(monkeypatch):
    rng = np.random.default_rng(1)
    X, y = rng.integers(-9, 10, (133, 130)), rng.integers(-9, 10, 133)
    X[:, 1] += 3 * X[:, 0]
    monkeypatch.setattr(deletion, "_left_out", lambda *_: pytest.fail("A row was refitted."))
    table = truefit.fit(X, y).diagnostics(X, y)
    # What no column reaches gives residuals and 1 - leverage with nothing to cancel.
    beyond = scipy.linalg.null_space(np.c_[np.ones(133), X].T)
    residuals, rooms = beyond @ (y @ beyond), np.sum(beyond**2, axis=1)
    squared = residuals**2 / rooms / (residuals @ residuals / 2)
    close(table["cooks"], squared * (1 - rooms) / rooms / 131)
    close(table["rstudent"] ** 2, squared / (2 - squared))


def test_a_late_outlier_among_many_rows():
    X, y, _ = (each[::-1] for each in problem("x", 1e12, 70_000))
    others, row = np.delete(np.c_[np.ones(len(y)), X], -4, 0), np.r_[1, X[-4]]
    params, (squares,), *_ = np.linalg.lstsq(others, np.delete(y, -4))
    variance = squares / (len(y) - 5) * (1 + row @ np.linalg.solve(others.T @ others, row))
    table = truefit.fit(X, y).diagnostics(X, y)
    close(table["rstudent"][-4], (y[-4] - row @ params) / variance**0.5)


def test_an_outlier_is_told_from_rows_of_leverage_one():
    X, y, _ = problem("x", 1e10)
    alone = np.eye(N)[:, [5, 6, 7]]
    others = ~alone.any(axis=1)
    fit = truefit.fit(np.c_[X, alone], y, cov="HC3")
    close(fit.se, [*errors(Exact(X[others], y[others]).sandwich(2)), *[np.nan] * 3])
    table = fit.diagnostics(np.c_[X, alone], y)
    assert np.array_equal(np.isnan(table["rstandard"].to_numpy()), ~others)


@pytest.mark.parametrize("ridge", [1e-3, 1e4])
@pytest.mark.parametrize(
    ("case", "size"), [("x", 1e9), ("x", 1e30), ("two", 1e15), ("weight", 1e12), ("alone", 1e12)]
)
def test_leave_one_out_ridge(case, size, ridge):
    X, y, weights = problem(case, size)
    if case == "alone":
        X[:, 1] = size * (np.arange(N) == 3)
    others = Exact(*(np.delete(each, 3, 0) for each in (X, y, weights)), ridge=ridge)
    error = y[3] - others.params @ np.r_[1, X[3]]
    found = RidgeCV([ridge], store_cv_results=True).fit(X, np.c_[y, -y], weights).cv_results_
    close(found[3], weights[3] * error**2)


@pytest.mark.parametrize("case", ["whole row", "weight"])
def test_an_hc0_interval_at_a_row_of_leverage_nearly_one(case):
    X, y, weights = problem(case, 1e7)
    exact, row = Exact(X, y, weights), matrix([[1, *X[3]]])
    half = stats.t.ppf(0.975, N - 4) * root((row * exact.sandwich() * row.transpose())[0, 0])
    limits = truefit.fit(X, y, weights=weights, cov="HC0").predict_interval(X[3:4], "confidence")
    expected = to_float((row * exact.beta)[0, 0]) + np.array([[-half, half]])
    np.testing.assert_allclose(limits, expected, rtol=1e-13)


def test_an_extreme_row_among_only_some_of_the_rows_is_nan():
    X, y, _ = problem("x", 1e7)
    fit = truefit.fit(X, y)
    whole, part = fit.diagnostics(X, y), fit.diagnostics(X[:9], y[:9])
    for name in "cooks", "rstandard", "rstudent":
        close(part[name], np.where(np.arange(9) == 3, np.nan, whole[name][:9]))
