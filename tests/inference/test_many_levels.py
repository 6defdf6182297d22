"""Robust errors and figures for rows on sparse designs, against exact arithmetic and NumPy."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracle import Exact, floats, matrix, root, to_float
from scipy import stats

import truefit
from truefit.inference import cluster_sums, meat, scores

FORMULA = "y ~ x + factor(g)"


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def table(rows, levels, offset=0.0, unevenness=1.0):
    rng = np.random.default_rng(levels)
    g = rng.permutation(np.arange(rows) % levels)
    x, weights = rng.normal(size=rows), rng.integers(1, 9, rows) / 4
    y = x + rng.normal(size=levels)[g] + rng.normal(size=rows) * unevenness ** (g == 7)
    others = {"a": rng.integers(0, 40, rows), "b": rng.integers(0, 6, rows), "w": weights}
    return pd.DataFrame({"y": y, "x": x + offset, "g": g, **others})


def columns(frame):
    return np.c_[frame.x, np.eye(frame.g.max() + 1)[frame.g][:, 1:]]


def errors(covariance):
    return np.array([root(covariance[j, j]) for j in range(covariance.nrows())])


def sandwich(exact, power):
    """Each row's factor is rounded, since their exact denominators would multiply together."""
    pairs = zip(exact.residuals, exact.leverages, strict=True)
    factors = matrix(np.diag([to_float(e * e / (1 - h) ** power) for e, h in pairs]))
    return exact.inverse * (exact.WA.transpose() * factors * exact.WA) * exact.inverse


def clustered(exact, labels):
    count = len(set(labels))
    scale = count * (exact.nobs - 1), (count - 1) * (exact.nobs - exact.k)
    return exact.sandwich(0, list(labels)) * scale[0] / scale[1]


@pytest.fixture(
    scope="module", params=[(0, 1), (1.7e9, 1), (0, 1e7)], ids=["plain", "offset", "uneven"]
)
def data(request):
    frame = table(120, 27, *request.param)
    return frame, Exact(columns(frame), frame.y.to_numpy(), frame.w.to_numpy())


@pytest.mark.parametrize(("kind", "power"), [("HC0", 0), ("HC3", 2)])
def test_heteroskedastic(data, kind, power, tmp_path):
    frame, exact = data
    truefit.lm(FORMULA, frame, weights="w", cov=kind).save(tmp_path / "model.json")
    fit, covariance = truefit.load(tmp_path / "model.json"), sandwich(exact, power)
    close(fit.se, errors(covariance))
    np.testing.assert_allclose(
        fit.vcov / np.outer(fit.se, fit.se),
        floats(covariance) / np.outer(fit.se, fit.se),
        atol=1e-9,
    )
    close(fit.test("x = 1").value, exact.wald(np.eye(28)[[1]], [1], covariance))
    half = stats.t.ppf(0.975, 92) * errors(exact.A * covariance * exact.A.transpose())
    for count in 3, 120:
        close(np.diff(fit.predict_interval(frame[:count], "confidence"))[:, 0], 2 * half[:count])


def test_clusters_of_every_shape(data):
    frame, exact = data
    for name in "g", "a", "b":
        fit = truefit.lm(FORMULA, frame, weights="w", cluster=name)
        close(fit.se, errors(clustered(exact, frame[name])))
    both = floats(
        clustered(exact, frame.a)
        + clustered(exact, frame.b)
        - clustered(exact, frame.a * 9 + frame.b)
    )
    fit = truefit.lm(FORMULA, frame, weights="w", cluster=["a", "b"])
    close(fit.vcov.diagonal(), both.diagonal())
    assert np.array_equal(np.isnan(fit.se), both.diagonal() < 0)


def test_rows(data):
    frame, exact = data
    found = truefit.lm(FORMULA, frame, weights="w").diagnostics(frame)
    close(found["leverage"], [to_float(each) for each in exact.leverages])


def test_joint_tests_and_when_they_are_singular():
    frame = table(120, 27)
    exact = Exact(columns(frame), frame.y.to_numpy())
    fit, covariance = truefit.lm(FORMULA, frame, cov="HC0"), exact.sandwich()
    close(fit.f.value, exact.wald(np.eye(28)[1:], [0] * 27, covariance))
    close(fit.anova()["f"][1], exact.wald(np.eye(28)[2:], [0] * 26, covariance))
    assert np.isnan(truefit.lm(FORMULA, frame, cluster="b").f.value)
    frame.loc[:2, "g"] = [27, 28, 29]  # lone rows, whose differences have no variance of their own
    assert np.isnan(truefit.lm(FORMULA, frame, cov="HC0").f.value)


def plain_errors(frame, *ways):
    """By QR in float64, from each cluster's change to the estimates."""
    A = np.c_[np.ones(len(frame)), columns(frame)]
    Q, R = np.linalg.qr(A)
    residuals = frame.y.to_numpy() - Q @ (Q.T @ frame.y.to_numpy())
    changes, total = pd.DataFrame(np.linalg.solve(R, Q.T).T * residuals[:, None]), 0
    for sign, labels in zip((1, 1, -1), ways, strict=False):
        sums = changes.groupby(np.asarray(labels)).sum()
        total += sign * (sums**2).sum().to_numpy() * len(sums) / (len(sums) - 1)
    return np.sqrt(total * (len(A) - 1) / (len(A) - A.shape[1]))


@pytest.mark.parametrize("name", ["row", "b"])
def test_a_lone_row_as_the_baseline(name, monkeypatch):
    """Every dummy's variance is then a small difference of the others' huge terms."""
    monkeypatch.setattr(meat, "_MANY_COMBINATIONS", 2)
    frame = table(20_000, 100).assign(row=range(20_000))
    frame["g"] = np.where(frame.row == 0, 0, frame.g.clip(1))
    frame.loc[0, "x"] = 1e-2
    fit = truefit.lm(FORMULA, frame, **({"cov": "HC1"} if name == "row" else {"cluster": name}))
    np.testing.assert_allclose(fit.se, plain_errors(frame, frame[name]), rtol=1e-8)


def test_lone_rows_under_hc3():
    frame = table(120, 27)
    alone = pd.DataFrame({"y": [1.0, 2.0], "x": [0.5, 0.25], "g": [27, 28]})
    fit = truefit.lm(FORMULA, whole := pd.concat([alone, frame]), cov="HC3")
    expected = errors(sandwich(Exact(columns(frame), frame.y.to_numpy()), 2))
    close(fit.se, [*expected, np.nan, np.nan])
    assert fit.diagnostics(whole)["leverage"][:2].to_list() == [1, 1]


@pytest.fixture
def small_runs(monkeypatch):
    monkeypatch.setattr(cluster_sums, "_RUN_VALUES", 500)
    monkeypatch.setattr(cluster_sums, "_WORTH_SORTING", 100)
    monkeypatch.setattr(scores, "_PART_ENTRIES", 3000)


@pytest.mark.usefixtures("small_runs")
@pytest.mark.parametrize("levels", [4, 70])
def test_two_ways_however_the_rows_come(levels, tmp_path):
    frame = table(9000, levels)
    frame["b"] = np.random.default_rng(1).integers(0, 150, 9000)
    expected = plain_errors(frame, frame.a, frame.b, frame.a * 1000 + frame.b)
    for part in range(3):
        frame[part * 3000 :][:3000].to_csv(tmp_path / f"{part}.csv", index=False)
    for source in frame, tmp_path / "*.csv", dd.from_pandas(frame, npartitions=4):
        close(truefit.lm(FORMULA, source, cluster=["a", "b"]).se, expected)
    # Rows that are no observations, in cells of their own.
    padded = pd.concat([frame, frame[:50].assign(a=99)])
    options = {"weights": np.repeat([1.0, 0.0], [9000, 50]), "cluster": padded[["a", "b"]]}
    for X in columns(padded), scipy.sparse.csr_array(columns(padded)):
        close(truefit.fit(X, padded.y.to_numpy(), **options).se, expected)


def test_two_ways_hold_no_dense_sum_for_each_cell():
    rng, rows = np.random.default_rng(2), 100_000
    frame = table(rows, 200).assign(a=rng.integers(0, 5000, rows), b=rng.integers(0, 999, rows))
    truefit.lm(FORMULA, frame[:5000], cluster=["a", "b"])  # which loads what it needs
    tracemalloc.start()
    truefit.lm(FORMULA, frame, cluster=["a", "b"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 200 * 8 / 4


def test_inflation_and_condition_beside_a_long_category():
    frame = table(3000, 450)
    frame["x"] += frame.g / 200
    fit, correlations = truefit.lm(FORMULA, frame), np.corrcoef(columns(frame).T)
    close(list(fit.vif().values()), np.linalg.inv(correlations)[0, 0])
    assert fit.condition == pytest.approx(np.linalg.cond(correlations) ** 0.5, rel=1e-4)


def test_a_sparse_matrix_with_no_intercept_and_a_nearly_full_column():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(80, 8)) * (rng.random((80, 8)) < 0.3)
    X[:, 2], y = (rng.random(80) < 0.8) * (9 + rng.normal(size=80)), rng.normal(size=80)
    for intercept in True, False:
        exact = Exact(X, y, intercept=intercept)
        fit = truefit.fit(scipy.sparse.csr_array(X), y, intercept=intercept, cov="HC2")
        close(fit.se, errors(covariance := exact.sandwich(1)))
        row = matrix([[1] * intercept + list(X[0])])
        half = stats.t.ppf(0.975, fit.df_resid) * errors(row * covariance * row.transpose())
        close(np.diff(fit.predict_interval(X[:1], "confidence"))[0], 2 * half)
