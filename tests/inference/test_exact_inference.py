"""Inference keeps its digits on ill-conditioned data, against exact arithmetic."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import Exact, conditioned, floats, matrix, root, to_float
from scipy import stats

import truefit

N = 40
FIRMS, YEARS = np.arange(N) % 8, np.arange(N) // 7


@pytest.fixture(params=[(1, 0), (3, 1e9), (1e9, 10)], ids=["plain", "offset", "collinear"])
def data(request):
    condition, offset = request.param
    rng = np.random.default_rng(1)
    X = conditioned(rng, N, 3, condition)
    y, weights = X @ [1, 2, 3] + rng.normal(size=N) * (1 + X[:, 0] ** 2), rng.integers(1, 9, N) / 4
    return X + offset, y + offset, weights, Exact(X + offset, y + offset, weights)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def errors(covariance):
    return np.array([root(covariance[j, j]) for j in range(covariance.nrows())])


@pytest.mark.parametrize(
    ("kind", "power", "scale"),
    [("HC0", 0, 1), ("HC1", 0, N / (N - 4)), ("HC2", 1, 1), ("HC3", 2, 1)],
)
def test_robust(data, kind, power, scale):
    X, y, weights, exact = data
    fit, covariance = truefit.fit(X, y, weights=weights, cov=kind), exact.sandwich(power)
    close(fit.se, errors(covariance) * scale**0.5)
    close(fit.vcov, floats(covariance) * scale)
    close(fit.f.value, exact.wald(np.eye(4)[1:], [0, 0, 0], covariance) / scale)


def test_clusters(data):
    X, y, weights, exact = data

    def part(labels):
        count = len(set(labels))
        return exact.sandwich(0, labels) * count * (N - 1) / (count - 1) / (N - 4)

    fit = truefit.fit(X, y, weights=weights, cluster=[f"firm {each}" for each in FIRMS])
    close(fit.se, errors(part(FIRMS)))
    close(fit.p, 2 * stats.t.sf(np.abs(fit.t), 7))
    assert (fit.f.df1, fit.f.df2) == (3, 7)
    both = floats(part(FIRMS) + part(YEARS) - part(FIRMS * 100 + YEARS))
    for labels in [FIRMS, YEARS], np.c_[FIRMS * 1e9, YEARS], pd.DataFrame({"f": FIRMS, "y": YEARS}):
        fit = truefit.fit(X, y, weights=weights, cluster=labels)
        close(fit.vcov, both)
        assert fit.f.df2 == 5


def test_diagnostics_and_intervals(data):
    X, y, weights, exact = data
    fit = truefit.fit(X, y, weights=weights)
    table = fit.diagnostics(X, y, weights=weights)
    h, e = (
        np.array([to_float(v) for v in values]) for values in (exact.leverages, exact.residuals)
    )
    close(table["leverage"], h)
    close(table["residual"], e)
    others = Exact(X[1:], y[1:], weights[1:])
    close(table["rstudent"][0], e[0] * (weights[0] / (1 - h[0])) ** 0.5 / root(others.variance))
    moved = exact.beta - others.beta
    close(
        table["cooks"][0],
        to_float((moved.transpose() * exact.gram * moved)[0, 0] / exact.variance / 4),
    )
    limits, fitted = (
        fit.predict_interval(X, "prediction", 0.9, weights=1),
        floats(exact.A * exact.beta),
    )
    half = stats.t.ppf(0.95, N - 4) * root(exact.variance) * np.sqrt(1 + h / weights)
    close(limits, fitted + np.outer(half, [-1, 1]))
    with pytest.raises(truefit.DataError, match="give the rows' weights"):
        fit.diagnostics(X, y)


@pytest.mark.parametrize(
    ("text", "restrictions", "values"),
    [
        ("x0 = x1", [[0, 1, -1, 0]], [0]),
        ("x0, x1, x2", np.eye(4)[1:], [0, 0, 0]),
        ("Intercept = 0, x0 = 1", [[1, 0, 0, 0], [0, 1, 0, 0]], [0, 1]),
        (["x0 = x1 = 2*x2"], [[0, 1, -1, 0], [0, 0, 1, -2]], [0, 0]),
        ("(`x0` + x1) / 2 - 1e0 == -x2", [[0, 0.5, 0.5, 1]], [1]),
    ],
)
def test_hypotheses(data, text, restrictions, values):
    X, y, weights, exact = data
    result = truefit.fit(X, y, weights=weights).test(text)
    close(result.value, exact.wald(restrictions, values))
    close(result.p, stats.f.sf(result.value, len(values), N - 4))
    robust = truefit.fit(X, y, weights=weights, cov="HC0").test(text)
    close(robust.value, exact.wald(restrictions, values, exact.sandwich()))


def test_nested_fits_anova_and_vif(data):
    X, y, weights, exact = data
    larger, smaller = (truefit.fit(columns, y, weights=weights) for columns in (X, X[:, 1]))
    dropped = np.eye(4)[[1, 3]]
    close(larger.f_test(smaller).value, exact.wald(dropped, [0, 0]))
    robust = truefit.fit(X, y, weights=weights, cov="HC0")
    close(robust.f_test(smaller).value, exact.wald(dropped, [0, 0], exact.sandwich()))
    squares = [Exact(X[:, :count], y, weights).rss for count in range(4)]
    close(
        larger.anova()["sum_sq"][:3],
        [to_float(a - b) for a, b in zip(squares, squares[1:], strict=False)],
    )
    alone, among = (Exact(X[:, 1:count], X[:, 0], weights).rss for count in (1, 3))
    close(larger.vif()["x0"], to_float(alone / among))


def test_frequencies_act_as_repeated_rows():
    rng = np.random.default_rng(2)
    X, y, counts = rng.normal(size=(N, 2)), rng.normal(size=N), rng.integers(0, 4, N) * (FIRMS > 0)
    long = sm.OLS(y.repeat(counts), sm.add_constant(X.repeat(counts, 0)))
    for kind in "HC1", "HC3":
        close(truefit.fit(X, y, frequencies=counts, cov=kind).se, long.fit(cov_type=kind).bse)
    clustered = long.fit(cov_type="cluster", cov_kwds={"groups": FIRMS.repeat(counts)})
    close(truefit.fit(X, y, frequencies=counts, cluster=FIRMS).se, clustered.bse)


def test_many_rows_responses_and_files(tmp_path):
    rng = np.random.default_rng(3)
    n = 120_000
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "g": rng.choice(list("abc"), n),
            "firm": rng.integers(0, 900, n),
            "year": np.arange(n) // 999,
        }
    )
    frame["y"] = frame.x + rng.normal(size=n) * (1 + frame.x.abs()) + frame.firm % 3
    frame.loc[::17, "x"] = np.nan
    for part in range(3):
        frame[part * 40_000 :][:40_000].to_csv(tmp_path / f"{part}.csv", index=False)
    used = frame.dropna()
    X = np.c_[used.x, used.g == "b", used.g == "c"]
    peer = sm.OLS(used.y.to_numpy(), sm.add_constant(X))
    files = str(tmp_path / "*.csv")
    close(truefit.lm("y ~ x + g", files, cov="HC3").se, peer.fit(cov_type="HC3").bse)
    groups = used[["firm", "year"]].to_numpy()
    two_way = peer.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
    close(truefit.lm("y ~ x + g", files, cluster=["firm", "year"]).se, two_way)
    close(truefit.fit_many(X, np.c_[used.firm, used.y], cluster=groups)[1].se, two_way)


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
def test_what_aliased_columns_leave_determined():
    rng = np.random.default_rng(4)
    a, b, y = rng.normal(size=(3, N))
    X, exact = np.c_[a, 2 * a, b], Exact(np.c_[a, b], y)
    fit = truefit.fit(X, y)
    assert np.isnan(fit.test("x0").value)
    close(fit.test("x0 + 2*x1").value, exact.wald([[0, 1, 0]], [0]))
    assert np.isnan(truefit.fit(X, y, collinear="drop").test("x1 = x2").value)
    row = matrix([[1, 1, 5]])
    half = stats.t.ppf(0.975, N - 3) * root(
        (row * exact.inverse * row.transpose())[0, 0] * exact.variance
    )
    close(
        np.diff(fit.predict_interval([[1, 2, 5], [1, 3, 5]], "confidence"))[:, 0],
        [2 * half, np.nan],
    )
    assert list(fit.vif().values()) == pytest.approx(
        [np.inf, np.inf, 1 / (1 - np.corrcoef(a, b)[0, 1] ** 2)]
    )


def test_mistakes():
    table = {
        "y": [1, 3, 2, 5, 4, 7],
        "a": [1, 2, 3, 4, 5, 6],
        "b": [2, 1, 2, 4, 3, 9],
        "c": [0, 1, 0, 1, 1, None],
    }
    fit = truefit.lm("y ~ a + log(b)", table)
    attempts = {
        "Did you mean 'log.b.'": lambda: fit.test("log(bb) = 0"),
        "not a linear hypothesis": lambda: fit.test("a * log(b) = 1"),
        "no parameter named .__import__": lambda: fit.test("__import__('os')"),
        "repeat or contradict": lambda: fit.test("a = 0, 2*a = 1"),
        "must involve a parameter": lambda: fit.test("a = a"),
        "at most 500 operators": lambda: fit.test("-" * 5000 + "a"),
        "level must lie between": lambda: fit.conf_int(95),
        "kind must be": lambda: fit.predict_interval(table, kind="mean"),
        "same rows": lambda: fit.f_test(truefit.lm("y ~ c", table)),
        "same response": lambda: fit.f_test(truefit.lm("b ~ a", table)),
        "same weights": lambda: fit.f_test(truefit.lm("y ~ a", table, weights="b")),
        "more parameters": lambda: truefit.lm("y ~ a", table).f_test(fit),
        "not nested": lambda: truefit.lm("y ~ poly(a, 3)", table).f_test(
            truefit.lm("y ~ b", table)
        ),
        "two clusters or more": lambda: truefit.fit(table["a"], table["y"], cluster=["x"] * 6),
        "label at row 5 is missing": lambda: truefit.fit(
            table["a"], table["y"], cluster=table["c"]
        ),
    }
    for message, attempt in attempts.items():
        with pytest.raises(truefit.Error, match=message):
            attempt()


@pytest.mark.parametrize("ratio", [1e4, 1e9])
def test_robust_errors_under_very_uneven_noise(ratio, tmp_path):
    group = np.arange(60) % 3
    X, y = (
        np.c_[group == 2, group == 1],
        np.random.default_rng(5).normal(size=60) * ratio ** (group == 2),
    )
    truefit.fit(X, y, cov="HC0").save(tmp_path / "model.json")
    close(truefit.load(tmp_path / "model.json").se, errors(Exact(X, y).sandwich()))


@pytest.mark.parametrize("unit", [1e-100, 1e-30, 1e100])
def test_joint_tests_do_not_depend_on_units(unit):
    rng = np.random.default_rng(6)
    X, y = rng.normal(size=(N, 2)), rng.normal(size=N)
    found = truefit.fit(X * [unit, 1], y).test("x0 + x1 = 0, x0 - x1 = 0")
    close(found.value, Exact(X, y).wald(np.eye(3)[1:], [0, 0]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [4, 9, 19])
def test_predictions_on_many_rows_in_either_order(width, dtype):
    rng = np.random.default_rng(width)
    X, y = (rng.normal(size=(1303, width)) + 5).astype(dtype), rng.normal(size=1303) + 9
    fit = truefit.fit(X, y)
    for layout in X, np.asfortranarray(X):
        close(fit.predict(layout), X.astype(float) @ fit.slopes + fit.intercept)
    X[1302, 2] = np.inf
    with pytest.raises(truefit.DataError, match="'x2' is infinite at row 1302"):
        fit.predict(X)
