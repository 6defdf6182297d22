"""`f_test` accepts two formulas only if the larger's columns span the smaller's."""

import itertools
import random
import warnings

import numpy as np
import pytest
from scipy.linalg import null_space, orth

import truefit

N = 150


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(12)
    x, z, v, t = rng.uniform(1, 5, (4, N))
    a, b, k = rng.choice(list("pqr"), N), rng.choice(list("mn"), N), rng.integers(1, 6, N)
    y = x + z + x * z + (a == "q") + rng.normal(size=N) * x
    return {"y": y, "x": x, "z": z, "v": v, "t": t, "a": a, "b": b, "k": k, "d": k % 2}


def columns_of(fit, table):
    (rows,) = fit.design.read((table,), observed=False)
    return np.column_stack([np.ones(N)] * fit.design.intercept + list(rows.dense)).astype(float)


def f_by_projection(larger, smaller, y, is_robust):
    """The test that y has no part in what only the larger spans. None if they are not nested."""
    whole, part = (orth(each / np.linalg.norm(each, axis=0), 1e-10) for each in (larger, smaller))
    if np.abs(part - whole @ (whole.T @ part)).max() > 1e-8:
        return None
    extra, residuals = whole @ null_space(part.T @ whole), y - whole @ (whole.T @ y)
    variances = residuals**2 if is_robust else residuals @ residuals / (N - whole.shape[1])
    gaps = extra.T @ y
    return gaps @ np.linalg.solve(extra.T * variances @ extra, gaps) / len(gaps)


def check(table, larger, smaller, cov="classical"):
    """Whether the fits are nested, about which `f_test` must agree with the columns."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", truefit.CollinearityWarning)
        fits = [truefit.lm(f"y ~ {each}", table, cov=cov) for each in (larger, smaller)]
    if fits[0].rank <= fits[1].rank:
        return None
    expected = f_by_projection(*(columns_of(fit, table) for fit in fits), table["y"], cov == "HC0")
    if expected is None:
        with pytest.raises(truefit.Error, match="not nested"):
            fits[0].f_test(fits[1])
    else:
        np.testing.assert_allclose(fits[0].f_test(fits[1]).value, expected, rtol=1e-7)
    return expected is not None


@pytest.mark.parametrize(
    ("larger", "smaller"),
    [
        ("x + z + I(x^2)", "x:z"),
        ("a + b + x", "a:x"),
        ("x + v + t", "I(x * v)"),
        ("x + I(x^2) + v", "x + I(x^3)"),
        ("x + v + I(x^2)", "log(x) + v"),
        ("poly(x, 3) + z", "sqrt(x)"),
        ("x + z + v", "I((x - 1000)^2)"),
        ("a + b + x + z + v", "a:b"),
        ("I(x > 3) + z + v", "x"),
        ("x + z + v", "I(x > 3)"),
        ("k + I(k^2) + x + z + v", "factor(k)"),
        ("0 + x + z + v", "x"),
        ("0 + x + z + v", "0 + scale(x)"),
        ("x:z + a:x", "x"),
        ("I(x + v) + z + t", "I(scale(x) + scale(v))"),
    ],
)
def test_not_nested(table, larger, smaller):
    assert check(table, larger, smaller) is False


@pytest.mark.parametrize(
    ("larger", "smaller"),
    [
        ("x + v", "I(x + v)"),
        ("x + v", "I(scale(x) - v / 3)"),
        ("x + I(x^2)", "I((x - 5)^2)"),
        ("x * z", "I((x - 2) * (z + 0.1))"),
        ("log(x) + log(z)", "log10(2 * x / z^0.5)"),
        ("factor(k)", "poly(k, 2) + log(k)"),
        ("factor(k) + x", "I(k > 2) + I(k + x)"),
        ("a * x", "a:x"),
        ("a:b", "a + b"),
        ("a * b", 'I(a == "p" & b == "m")'),
        ("factor(k) * x", "k * x"),
        ("0 + a + x", "x"),
    ],
)
def test_nested(table, larger, smaller):
    assert check(table, larger, smaller) is True


@pytest.mark.parametrize("cov", ["classical", "HC0"])
@pytest.mark.parametrize(
    ("larger", "smaller"),
    [
        ("poly(x, 3)", "poly(x, 2)"),
        ("poly(x, 3)", "x"),
        ("poly(x, 3)", "scale(x) + I(scale(x)^2)"),
        ("a * poly(x, 2)", "a * x"),
        ("scale(x) + v", "x"),
        ("a * x", "0 + a"),
        ("0 + a + x", "a"),
        ('relevel(a, "r") + x', "a"),
        ("log(x) + v", "log(x, 3)"),
        ("factor(d) + v", "d"),
        ("d + v", "factor(d)"),
    ],
)
def test_the_larger_less_some_columns(table, larger, smaller, cov):
    assert check(table, larger, smaller, cov) is True


def test_random_formulas(table):
    variables = ["x", "z", "a", "b", "I(x^2)", "log(z)", "poly(x, 2)"]
    terms = variables + [":".join(pair) for pair in itertools.combinations(variables[:5], 2)]
    choose, outcomes = random.Random(0), []
    for _ in range(150):
        larger, smaller = (
            choose.choice(["", "", "0 + "]) + " + ".join(choose.sample(terms, count))
            for count in (choose.randint(3, 8), choose.randint(1, 2))
        )
        outcomes.append(check(table, larger, smaller))
    assert outcomes.count(True) > 20 and outcomes.count(False) > 20


def test_arrays_need_the_smallers_intercept(table):
    X, y = np.c_[table["x"], table["z"], table["x"] * table["z"]], table["y"]
    with pytest.raises(truefit.Error, match="only the smaller has an intercept"):
        truefit.fit(X, y, intercept=False).f_test(truefit.fit(X[:, 0], y))
    found = truefit.fit(np.c_[X, np.ones(N)], y, intercept=False).f_test(truefit.fit(X[:, 0], y))
    np.testing.assert_allclose(found, truefit.fit(X, y).test("x1, x2"))
