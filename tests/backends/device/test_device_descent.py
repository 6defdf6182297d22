"""Descent on a device: the textbook's steps exactly, and the automatic form's convergence."""

import numpy as np
import pytest
from oracle import Exact, floats, matrix, rational, to_float

import truefit
from truefit import GradientDescent
from truefit.backends.device import rows
from truefit.backends.device.shuffling import Draws, Permutation


def data(n, p=3):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, p)) + 0.5
    return X, X @ rng.normal(size=p) + 2 + rng.normal(size=n)


@pytest.mark.parametrize("block_values", [100, 10**6])  # the first is less than a batch
def test_textbook_steps_against_exact_arithmetic(put, monkeypatch, block_values):
    X, y = data(23)
    params = matrix([[0]] * 4)
    for start in [0, 10, 20] * 2:
        A = matrix(np.c_[np.ones(23), X][start : start + 10])
        residuals = A * params - matrix(y[start : start + 10, None])
        params -= A.transpose() * residuals * rational(0.1) / A.nrows()
    monkeypatch.setattr(rows, "BLOCK_VALUES", block_values)
    solver = GradientDescent(10, 0.1, epochs=2, tol=0, shuffle=False)
    fit = truefit.fit(put(X), put(y), solver=solver)
    np.testing.assert_allclose(fit.params, floats(params)[:, 0], rtol=1e-13)


@pytest.mark.parametrize("rate", [0.02, "auto"])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"intercept": False}),
        ({"momentum": 0.5}, {"ridge": 3.0}),
        ({"momentum": 0.5, "nesterov": True}, {"weights": np.arange(61) % 4 * 0.7}),
        ({"adam": True}, {"frequencies": np.arange(61) % 3}),
        ({"average": True, "start": [1, 2, 3, 4]}, {}),
        ({"max_steps": 11, "schedule": truefit.schedules.inverse_time(0.1)}, {}),
        ({}, {"weights": np.arange(61.0) ** 4, "frequencies": np.arange(61) % 2, "ridge": 1e5}),
    ],
)
def test_every_rule_takes_the_cpus_steps(put, rate, settings, options):
    X, y = data(61)
    kept = {"keep_path": "steps", "keep_step_losses": True}
    solver = GradientDescent(8, rate, epochs=3, tol=0, shuffle=False, **kept, **settings)
    fit, on_cpu = (truefit.fit(x, y, solver=solver, **options) for x in (put(X), X))
    for name in "params", "history", "path", "step_losses":
        np.testing.assert_allclose(getattr(fit, name), getattr(on_cpu, name), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("solver", ["bgd", "minibatch", GradientDescent(64, replace=True)])
@pytest.mark.parametrize("twist", ["sorted", "units", "outlier", "weights"])
def test_automatic_descent_converges(put, small_blocks, solver, twist):
    (X, y), weights = data(1200), None
    if twist == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    if twist == "units":
        X = X * [1e-150, 1, 1e150] + [0, 1e9, 0]
    if twist == "outlier":
        X[7, 0] = 1e5
    if twist == "weights":
        weights = np.random.default_rng(2).lognormal(0, 3, 1200) * (np.arange(1200) % 5 > 0)
        X[::5] = 1e300
    fit = truefit.fit(put(X), put(y), weights=put(weights), solver=solver)
    exact = Exact(X, y, weights)
    assert fit.converged
    assert fit.loss <= 1.001 * to_float(exact.rss / sum(exact.w) / 2)
    assert exact.error(fit.slopes) < 10**-fit.digits
    assert len(fit.history) < 30


def test_seeds_responses_and_failures(put):
    X, y = data(200)
    X, Y = put(X), put(np.c_[y, -3 * y])
    one, same, other = (
        truefit.fit_many(X, Y, solver=GradientDescent(16, seed=seed)) for seed in (1, 1, 2)
    )
    assert (one[0].params == same[0].params).all() and (one[0].params != other[0].params).all()
    np.testing.assert_allclose(one[1].params, -3 * one[0].params, rtol=1e-9)
    with pytest.raises(truefit.DivergenceError, match="largest stable rate"):
        truefit.fit(X, y, solver=GradientDescent(16, 10.0))
    with pytest.warns(truefit.ConvergenceWarning):
        assert not truefit.fit(X, y, solver=GradientDescent(16, 1e-6, epochs=1)).converged


@pytest.mark.parametrize("count", [1, 2, 3, 15, 16, 17, 4096, 10_007])
def test_an_epoch_visits_every_row_once(device, put, count):
    order = Permutation(device, count, np.random.default_rng(count))
    assert sorted(device.fetch(order(put(np.arange(count))))) == list(range(count))


@pytest.mark.parametrize("kind", [Permutation, Draws])
def test_batches_vary_as_random_ones_do(device, put, kind):
    count = 2**16
    order = device.fetch(kind(device, count, np.random.default_rng(0))(put(np.arange(count))))
    for column in order, order % 2, order % 256, order // 256 % 2:
        inflation = 32 * column.reshape(-1, 32).mean(axis=1).var() / column.var()
        assert 0.85 < inflation < 1.15
    distinct = len(set(order.tolist())) / count
    assert distinct == pytest.approx(1 if kind is Permutation else 1 - np.exp(-1), abs=0.01)
