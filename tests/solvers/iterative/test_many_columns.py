"""The iterative solver and descent on more columns than the moments hold."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import Exact, conditioned

import truefit
from truefit import GradientDescent, Iterative

RNG = np.random.default_rng(0)
N, P = 30_000, 6000
COLUMNS = (P * RNG.random(N * 6) ** 2).astype(int)
X = sp.csr_array((RNG.normal(1, 1, N * 6), (np.arange(N).repeat(6), COLUMNS)), shape=(N, P))
Y, WEIGHTS = 100 + X @ RNG.normal(size=P) + RNG.normal(size=N), RNG.uniform(0.2, 3, N)


def gradient(params, ridge, weights=WEIGHTS):
    pulls = weights * (params[0] + X @ params[1:] - Y)
    return np.r_[pulls.sum(), X.T @ pulls + ridge * params[1:]]


@pytest.mark.parametrize("ridge", [0.0, 2.0])
def test_auto_iterates_to_a_small_gradient(ridge):
    fit = truefit.fit(X, Y, weights=WEIGHTS, ridge=ridge)
    at_zero = gradient(np.r_[np.average(Y, weights=WEIGHTS), np.zeros(P)], ridge)
    assert (fit.solver, fit.converged, fit.rank) == ("iterative", True, None)
    assert np.linalg.norm(gradient(fit.params, ridge)) < 1e-8 * np.linalg.norm(at_zero)
    squares = WEIGHTS @ fit.residuals(X, Y) ** 2 + ridge * fit.slopes @ fit.slopes
    assert fit.history[-1] == fit.loss == pytest.approx(squares / 2 / WEIGHTS.sum())
    assert (np.diff(fit.history) <= 0).all()
    assert len(fit.summary()) < 2500
    with pytest.raises(truefit.Error, match="never forms"):
        fit.conf_int()
    warm = truefit.fit(X, Y, weights=WEIGHTS, ridge=ridge, solver=Iterative(start=fit))
    assert len(warm.history) == 0 and warm.converged


def test_units_change_neither_the_iterations_nor_the_fit():
    scales = 10.0 ** RNG.integers(-200, 200, P)
    plain, scaled = truefit.fit(X, Y), truefit.fit(X * scales, Y)
    assert abs(len(plain.history) - len(scaled.history)) <= 1
    np.testing.assert_allclose(scaled.slopes * scales, plain.slopes, atol=1e-5)


def test_falling_short_is_reported():
    with pytest.warns(truefit.ConvergenceWarning, match="after 3 iterations"):
        assert not truefit.fit(X, Y, solver=Iterative(max_iterations=3)).converged


def test_of_many_solutions_the_shortest_on_standardised_columns():
    rng = np.random.default_rng(1)
    wide, y = rng.normal(size=(8, 12)) * np.logspace(0, 6, 12), rng.normal(size=8)
    standard = (wide - wide.mean(0)) / wide.std(0)
    with pytest.warns(truefit.CollinearityWarning, match="some of many slopes"):
        fit = truefit.fit(wide, y, solver="iterative")
    np.testing.assert_allclose(
        fit.slopes * wide.std(0), np.linalg.pinv(standard, 1e-10) @ y, atol=1e-10
    )


@pytest.mark.filterwarnings("ignore::truefit.ConvergenceWarning")
@pytest.mark.parametrize("condition", [1e2, 1e5, 1e9])
def test_digits_is_honest(condition):
    rng = np.random.default_rng(2)
    dense, y = conditioned(rng, 50, 5, condition), rng.normal(size=50)
    fit = truefit.fit(dense, y, solver="iterative")
    assert 1e-3 < min(Exact(dense, y).error(fit.slopes), 1) * 10**fit.digits <= 1


def test_many_levels(tmp_path):
    group = np.arange(40_000) % 5000
    x = 1e9 + RNG.normal(size=40_000) + group % 7
    y = 3 * (x - 1e9) + np.sin(group) + RNG.normal(size=40_000)
    table = {"y": y, "x": x, "g": [f"g{each}" for each in group]}
    fit = truefit.lm("y ~ x + g", table, solver="iterative")
    within = [(v - v[0]).reshape(8, -1) - (v - v[0]).reshape(8, -1).mean(0) for v in (x, y)]
    assert fit.slopes[0] == pytest.approx(
        (within[0] * within[1]).sum() / (within[0] ** 2).sum(), rel=1e-6
    )
    fit.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        truefit.load(tmp_path / "model.json").predict(table), fit.predict(table)
    )
    assert len(fit.summary()) < 2500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "direct"}, "at most 4,096 columns.* Use solver='iterative'"),
        ({"solver": "dual"}, "dense arrays"),
        ({"cov": "HC1"}, "cannot honour cov"),
        ({"ridge": "auto"}, "cannot honour ridge='auto'"),
        ({"positive": True}, "cannot honour positive"),
        ({"solver": GradientDescent(1, adam=True)}, "honours adam on at most"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.fit(X, Y, **options)


@pytest.mark.parametrize("ridge", [0.0, 2.0])
@pytest.mark.parametrize("solver", ["bgd", "sgd", "minibatch"])
def test_automatic_descent(solver, ridge):
    fit, best = (
        truefit.fit(X, Y, weights=WEIGHTS, ridge=ridge, solver=s) for s in (solver, "iterative")
    )
    assert fit.converged and fit.solver == solver
    assert best.loss <= fit.loss <= 1.001 * best.loss
    assert fit.intercept == pytest.approx(best.intercept, abs=0.05)


@pytest.mark.parametrize("batch", [None, 1, 7])
def test_textbook_descent_is_the_plain_loop(batch):
    rows = np.c_[X[:200].toarray(), RNG.normal(3, 1, 200)]
    weights, params, A = WEIGHTS[:200], np.zeros(P + 2), np.c_[np.ones(200), rows]
    for _ in range(2):
        for start in range(0, 200, batch or 200):
            part = slice(start, start + (batch or 200))
            pulls = weights[part] / weights.mean() * (A[part] @ params - Y[:200][part])
            params -= 0.01 * (
                pulls @ A[part] / len(pulls) + np.r_[0, params[1:]] * 5 / weights.sum()
            )
    solver = GradientDescent(batch, 0.01, epochs=2, tol=0, shuffle=False)
    fit = truefit.fit(sp.csr_array(rows), Y[:200], weights=weights, ridge=5, solver=solver)
    np.testing.assert_allclose(fit.params, params, rtol=1e-10, atol=1e-13)
    with pytest.raises(truefit.DivergenceError, match="stable rate on these columns is 0.1"):
        truefit.fit(sp.csr_array(rows), Y[:200], solver=GradientDescent(batch, 5.0))


def test_a_small_gradient_alone_is_not_convergence():
    x, e, noise = np.random.default_rng(3).normal(size=(3, 3000))
    A = sp.hstack([X[:3000, :600], np.c_[x, x + 1e-3 * e]])
    with pytest.warns(truefit.ConvergenceWarning):
        assert not truefit.fit(A, x + e + noise / 10, solver=GradientDescent(epochs=200)).converged


@pytest.mark.parametrize(
    "options", [lambda k: {"weights": 1 + k, "frequencies": k}, lambda k: {"weights": k + 1e-30}]
)
def test_an_offset_hidden_by_weightless_rows(options):
    k, (a, b) = np.arange(5000) % 2, np.random.default_rng(4).normal(size=(2, 5000))
    A = sp.csr_array(np.c_[k * (1.7e9 + 100 * a), b])
    assert truefit.fit(A, a + b, solver="iterative", **options(k)).slopes == pytest.approx(
        [0.01, 1]
    )


@pytest.mark.filterwarnings("ignore::truefit.ConvergenceWarning")
@pytest.mark.parametrize("gap", [1, 1e-4, 1e-7])
def test_digits_is_honest_without_a_ridge_or_moments(gap):
    columns = X[:3000, :600].toarray()
    columns = columns[:, np.count_nonzero(columns, axis=0) > 2]
    columns[:, 1] = columns[:, 0] + gap * columns[:, 1]
    fit = truefit.fit(sp.csr_array(columns), Y[:3000], solver=Iterative(1e-8, 500))
    centred = columns - columns.mean(axis=0)
    best = np.linalg.lstsq(centred / centred.std(axis=0), Y[:3000] - Y[:3000].mean())[0]
    digits = -np.log10(
        np.linalg.norm(fit.slopes * centred.std(axis=0) - best) / np.linalg.norm(best)
    )
    assert not fit.digits > max(digits, 0)
    assert gap < 1 or fit.digits > digits - 3


@pytest.mark.parametrize("seed", range(8))
def test_a_far_start_on_undetermined_slopes(seed):
    rng = np.random.default_rng(seed)
    wide, y, start = rng.normal(size=(3, 9)), rng.normal(size=3), 1e6 * rng.normal(size=10)
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(wide, y, solver=Iterative(start=start))
    assert fit.converged
    np.testing.assert_allclose(fit.predict(wide), y, atol=1e-7)


def test_a_start_on_a_constant_response():
    fit = truefit.fit(X[:5000, :3], np.full(5000, 3.0), solver=Iterative(start=np.ones(4)))
    assert fit.converged and fit.params.tolist() == [3, 0, 0, 0]


@pytest.mark.parametrize("kind", [GradientDescent, Iterative])
def test_a_start_that_overflows(kind):
    with pytest.raises(truefit.Error, match="start is so far"):
        truefit.fit(X, Y, solver=kind(start=np.full(P + 1, 1e200)))


@pytest.mark.parametrize("ridge", [0.0, 1e-9])
@pytest.mark.parametrize("solver", [Iterative(1e-8), "bgd", "sgd"])
def test_digits_needs_no_strong_ridge(solver, ridge):
    columns, y = X[:8000, :600], Y[:8000]
    fit, best = (truefit.fit(columns, y, ridge=ridge, solver=s) for s in (solver, "direct"))
    spreads = columns.toarray().std(axis=0)
    error = np.linalg.norm(spreads * (fit.slopes - best.slopes))
    assert 1e-2 < error / np.linalg.norm(spreads * best.slopes) * 10**fit.digits <= 1


def test_large_batches_need_no_more_epochs_than_small_ones():
    small, large = (truefit.fit(X[:, :600], Y, solver=GradientDescent(k)) for k in (1, 10_000))
    assert large.converged and len(large.history) < 1.5 * len(small.history)


def test_stochastic_steps_do_not_copy_a_wide_array():
    dense, solver = RNG.random((1000, 4200), np.float32), GradientDescent(1, epochs=1, tol=0)
    truefit.fit(dense[:5], Y[:5], solver=solver)  # which loads the kernels
    tracemalloc.start()
    truefit.fit(dense, Y[:1000], solver=solver)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dense.nbytes / 2


@pytest.mark.parametrize("shape", [(300, 600, 0.05), (10_000, 600, 0.005)])
def test_automatic_steps_on_sorted_rows_in_their_own_order(shape):
    rng = np.random.default_rng(5)
    A = sp.random(*shape, format="csr", random_state=rng, data_rvs=lambda k: rng.normal(1, 1, k))
    y = A @ rng.normal(size=600) + rng.normal(size=shape[0])
    order = np.argsort(y)
    assert truefit.fit(A[order], y[order], solver=GradientDescent(1, shuffle=False)).converged
