"""With no options, each method ends within 0.1% of the least loss, or says that it has not."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import truefit
from truefit import GradientDescent, schedules

METHODS = ["bgd", "sgd", "minibatch"]
each_method = pytest.mark.parametrize("method", METHODS)
each_batch = pytest.mark.parametrize("batch_size", [None, 1, 16])


def check(fit, X, y, weights=None, ridge=0.0, tol=1e-3):
    """Against LAPACK on standardised columns, with the loss taken from the predictions."""
    w = np.ones(len(y)) if weights is None else weights
    Z, z = (a - fit.design.intercept * np.average(a, 0, w) for a in (X.reshape(len(y), -1), y))
    scales = np.sqrt(w @ Z**2)
    A = np.r_[Z * np.sqrt(w)[:, None], ridge**0.5 * np.eye(Z.shape[1])] / scales
    b = np.r_[z * np.sqrt(w), 0 * scales]
    exact = np.linalg.lstsq(A, b, rcond=1e-13)[0]
    least = np.sum((A @ exact - b) ** 2)
    squares = w @ (y - fit.predict(X)) ** 2 + ridge * fit.slopes @ fit.slopes
    assert fit.converged and squares <= least * (1 + tol) + 1.01e-12 * (b @ b)
    assert fit.loss == fit.history[-1] == pytest.approx(squares / 2 / w.sum(), rel=1e-6, abs=1e-20)
    assert (np.diff(fit.history) <= 1e-9 * fit.history[:-1]).all()
    return np.linalg.norm(fit.slopes * scales - exact) / np.linalg.norm(exact)


def awkward(kind, rows):
    random = np.random.default_rng(rows)
    Z, noise = random.normal(size=(rows, 6)), random.normal(size=rows)
    x = np.sort(random.uniform(0, 100, rows))
    X = {
        "sorted": np.c_[x, x**2, x > 90, Z[:, 0]],
        "timestamps": np.c_[1.7e9 + np.arange(rows), Z[:, 0]],
        "heavy tails": random.standard_cauchy((rows, 6)),
        "skewed": np.exp(3 * Z),
        "correlated": Z * 0.01 + random.normal(size=(rows, 1)),
        "rare category": np.c_[np.arange(rows) == 3, Z],
        "collinear": np.c_[Z, Z[:, 0] + Z[:, 1]],
    }[kind]
    return X, (X - X.mean(0)) / X.std(0) @ random.normal(size=X.shape[1]) + 0.1 * noise


@each_method
@pytest.mark.parametrize("rows", [25, 3000, 120_000])
@pytest.mark.parametrize(
    "kind",
    ["sorted", "timestamps", "heavy tails", "skewed", "correlated", "rare category", "collinear"],
)
def test_awkward_data(method, kind, rows):
    X, y = awkward(kind, rows)
    fit = truefit.fit(X, y, solver=method)
    check(fit, X, y)
    assert fit.solver == method


@each_method
def test_reference_sets(method, reference):
    fits = []
    for model in json.loads((reference / "r/answers.json").read_text())["models"]:
        fits += [(model["py_formula"], reference / "r" / model["data"], model["weights"])]
    for model in json.loads((reference / "real/answers.json").read_text())["models"]:
        terms = " + ".join(f"`{name}`" for name in model["predictors"])
        fits += [(f"`{model['response']}` ~ {terms}", reference / "real" / model["file"], None)]
    for formula, path, weights in [*fits, ("y ~ .", reference / "nist/Longley.csv", None)]:
        with warnings.catch_warnings(action="ignore", category=truefit.CollinearityWarning):
            least = truefit.lm(formula, path, weights=weights).loss
        fit = truefit.lm(formula, path, weights=weights, solver=method)
        assert fit.converged and least <= fit.loss <= 1.001 * least, formula


@each_method
def test_house_prices(method):
    random = np.random.default_rng(13)
    x = random.uniform(500, 3500, 300)
    y = 50 + 0.2 * x + random.normal(0, 10, 300)
    assert_allclose(truefit.fit(x, y, solver=method).params, [52.4925, 0.199005], rtol=0.02)


@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([2, 5, 40, 700]),
    columns=st.integers(1, 12),
    batch_size=st.sampled_from([None, 1, "auto", 7, 5000]),
    intercept=st.booleans(),
    unevenness=st.sampled_from([0, 3]),
    ridge=st.sampled_from([0.0, 0.0, 5.0]),
    noise=st.sampled_from([0, 1]),
    tol=st.sampled_from([1e-3, 1e-8]),
    start=st.sampled_from([None, "random"]),
    replace=st.booleans(),
)
def test_converged_is_true_and_digits_are_honest(
    seed, rows, columns, batch_size, intercept, unevenness, ridge, noise, tol, start, replace
):
    random = np.random.default_rng(seed)
    units = 10.0 ** random.integers(-3, 4, columns)
    X = random.normal(2, 1, (rows, columns)) * units
    y = X @ (random.normal(size=columns) / units) + noise * random.normal(size=rows)
    weights = np.exp(unevenness * random.normal(size=rows))
    solver = GradientDescent(batch_size, tol=tol, start=start, replace=replace and bool(batch_size))
    fit = truefit.fit(X, y, solver=solver, intercept=intercept, weights=weights, ridge=ridge)
    error = check(fit, X, y, weights, ridge, tol)
    if rows > columns + 1 and 1e-9 < error < 1 and not ridge:
        assert -np.log10(error) - 0.1 < fit.digits <= -np.log10(error) + 1e-3


@each_method
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(method, unit):
    X, y = awkward("correlated", 200)
    units = np.array([unit, 1, 1 / unit, 1, 1, 1])
    plain, scaled = (truefit.fit(A, y, solver=method) for A in (X, X * units))
    assert_allclose(scaled.slopes * units, plain.slopes, rtol=1e-7)
    assert_allclose(truefit.fit(X, y * unit, solver=method).params / unit, plain.params, rtol=1e-7)


@each_batch
def test_nanoseconds_cost_no_digits(batch_size):
    ticks = np.arange(200)
    y = 3 * ticks + np.random.default_rng(0).normal(size=200)
    stamps, solver = (
        1_700_000_000_000_000_000 + ticks,
        GradientDescent(batch_size, epochs=300, tol=0),
    )
    slope = np.polyfit(ticks, y, 1)[0]
    assert truefit.fit(stamps, y, solver=solver).slopes == pytest.approx([slope], rel=1e-8)


@each_batch
def test_the_result_comes_from_the_steps(batch_size):
    X, y = awkward("correlated", 100)
    with pytest.warns(truefit.ConvergenceWarning, match="run longer"):
        fit = truefit.fit(X, y, solver=GradientDescent(batch_size, epochs=2, keep_path=True))
    assert not fit.converged and fit.digits < 1 and len(fit.history) == 2
    assert_allclose(fit.path[[0, -1]], [[y.mean(), *[0] * 6], fit.params], atol=1e-12)


def test_what_descent_cannot_solve_is_not_called_converged():
    x = np.linspace(3, 9, 80)
    with pytest.warns(truefit.ConvergenceWarning, match="100,000 epochs.*solver='direct'"):
        assert not truefit.fit(np.vander(x, 11)[:, :-1], np.sin(3 * x), solver="bgd").converged


@each_batch
def test_running_on_stays_at_the_solution(batch_size):
    X, y = awkward("collinear", 100)
    fit = truefit.fit(X, y, solver=GradientDescent(batch_size, epochs=1500, tol=0))
    check(fit, X, y, tol=1e-12)
    assert len(fit.history) == 1500 and abs(fit.slopes).max() < 10


@each_batch
@pytest.mark.parametrize(
    "settings",
    [
        {"momentum": 0.9},
        {"momentum": 0.9, "nesterov": True},
        {"adam": True},
        {"average": True},
        {"schedule": schedules.inverse_time(1e-4)},
        {"shuffle": False},
    ],
    ids=str,
)
def test_a_rule_of_ones_own_with_the_automatic_rate(batch_size, settings):
    X, y = awkward("sorted", 400)
    y = y + np.random.default_rng(0).normal(size=400)
    fit = truefit.fit(X, y, solver=GradientDescent(batch_size, **settings))
    assert np.mean((fit.predict(X) - y) ** 2) / 2 <= 1.001 * truefit.fit(X, y).loss


@each_batch
def test_step_losses_belong_to_the_path(batch_size):
    X, y = awkward("heavy tails", 60)
    solver = GradientDescent(batch_size, keep_path="steps", keep_step_losses=True)
    fit, quiet = (truefit.fit(X, y, solver=s) for s in (solver, GradientDescent(batch_size)))
    fitted = fit.path[1:, :1] + fit.path[1:, 1:] @ X.T
    assert_allclose(fit.step_losses, np.mean((fitted - y) ** 2, axis=1) / 2, rtol=1e-9)
    assert_allclose(fit.path[-1], quiet.params, rtol=1e-9)


@each_method
def test_constants(method):
    X, y = np.c_[np.arange(6.0), np.full(6, 5.0)], np.array([10.0, 12, 15, 16, 18, 21])
    with pytest.warns(truefit.CollinearityWarning, match="'x1'"):
        fit = truefit.fit(X, y, solver=method)
    assert_allclose(fit.params, [10.0476, 2.11429, 0], rtol=0.01)
    for level in 0.0, 0.1:
        assert list(truefit.fit(X[:, 0], np.full(6, level), solver=method).params) == [level, 0]
    assert truefit.lm("y ~ 1", {"y": y}, solver=method).params == pytest.approx([y.mean()])
    assert truefit.fit([[2.0]], [3.0], solver=method).converged


@each_method
def test_ridge_frequencies_and_several_responses(method):
    X, y = awkward("correlated", 300)
    fit = truefit.fit(X, y, solver=method, ridge="auto")
    assert fit.ridge == pytest.approx(truefit.fit(X, y, ridge="auto").ridge)
    check(fit, X, y, ridge=fit.ridge)
    counts = np.random.default_rng(0).integers(0, 4, 300) * 10**9
    check(truefit.fit(X, y, solver=method, frequencies=counts), X, y, counts * 1.0)
    Y = np.c_[y, 1e6 * y[::-1]]
    for each, column in zip(truefit.fit_many(X, Y, solver=method), Y.T, strict=True):
        check(each, X, column)


def test_an_accumulator_allows_batch_descent_only():
    X, y = awkward("sorted", 300)
    summary = truefit.Accumulator().add(X[:100], y[:100]).add(X[100:], y[100:])
    check(summary.fit(solver="bgd"), X, y)
    with pytest.raises(truefit.Error, match="Use solver='bgd'"):
        summary.fit(solver="sgd")


@pytest.mark.parametrize("batch_size", [1, 32])
def test_large_runs_repeat_to_the_bit_from_any_thread(batch_size):
    X, y = awkward("heavy tails", 250_000)

    def params(seed):
        return truefit.fit(X, y, solver=GradientDescent(batch_size, seed=seed)).params.tobytes()

    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(params, [0, 0, 1])
    assert first == again != other
    fit = truefit.fit(X, y, solver=GradientDescent(batch_size))
    check(fit, X, y)
    assert len(fit.history) <= 4


def test_a_warm_start_is_matched_by_name():
    X, y = awkward("sorted", 100)
    data = {"y": y, "a": X[:, 0], "b": X[:, 3]}
    solver = GradientDescent(start=truefit.lm("y ~ a + b", data), keep_path=True)
    fit = truefit.lm("y ~ b + a", data, solver=solver)
    assert len(fit.history) == 1
    assert_allclose(fit.path[0], solver.start.params[[0, 2, 1]], rtol=1e-12)
    with pytest.raises(truefit.Error, match="start is a fit of"):
        truefit.lm("y ~ a + I(a^2)", data, solver=solver)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_an_epoch_that_overflows_is_undone(batch_size):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    solver = GradientDescent(batch_size, schedule=lambda step: 1e4, epochs=200)
    check(truefit.fit(x, x + noise, solver=solver), x, x + noise)
