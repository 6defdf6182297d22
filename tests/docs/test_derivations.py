"""The identities of docs/derivations.md, by their numbers there."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.linalg import cond, eigvalsh, lstsq, matrix_power, matrix_rank, norm, solve
from numpy.testing import assert_allclose

import truefit

PAGE = (Path(__file__).parents[2] / "docs" / "derivations.md").read_text(encoding="utf-8")
LINE_X, LINE_Y = np.arange(1.0, 7.0), np.array([2.0, 4, 7, 9, 10, 11])

_random = np.random.default_rng(0)
N = 7
X = np.c_[np.ones(N), _random.normal(1, 1, (N, 2))]
Y, THETA = _random.normal(size=N), _random.normal(size=3)
A, B, SQUARE = (_random.normal(size=shape) for shape in [(5, 3), (5, 2), (3, 3)])
H, BEST = X.T @ X / N, lstsq(X, Y)[0]
MU, L = eigvalsh(H)[[0, -1]]


def derivative(function, at):
    """In the denominator layout. A complex step subtracts nothing, so it keeps every digit."""
    return np.array([np.imag(function(at + 1e-30j * step)) / 1e-30 for step in np.eye(len(at))])


def squares(vector):
    return vector @ vector


def loss(theta, rows=slice(None)):
    return np.mean((X[rows] @ theta - Y[rows]) ** 2) / 2


def descend(rate, steps, objective=loss):
    theta = THETA
    for _ in range(steps):
        theta = theta - rate * derivative(objective, theta)
    return theta


def library(rate, epochs, x=X[:, 1:], y=Y, start=THETA, **settings):
    solver = truefit.GradientDescent(
        learning_rate=rate, epochs=epochs, tol=0, start=start, **settings
    )
    return truefit.fit(x, y, solver=solver)


def test_1_linear_map():
    assert_allclose(derivative(lambda y: A @ y, THETA), A.T)


def test_2_inner_product():
    assert_allclose(derivative(lambda y: A[0] @ y, THETA), A[0])


def test_3_quadratic_form():
    found = derivative(lambda y: y @ SQUARE @ y, THETA)
    assert_allclose(found, (SQUARE + SQUARE.T) @ THETA)
    assert not np.allclose(found, 2 * SQUARE @ THETA)
    assert_allclose(derivative(lambda y: y @ H @ y, THETA), 2 * H @ THETA)


def test_4_chain_rule_in_both_layouts():
    def inner(x):
        return np.sin(A @ x)

    def outer(y):
        return np.exp(B.T @ y)

    whole = derivative(lambda x: outer(inner(x)), THETA)
    first, second = derivative(inner, THETA), derivative(outer, inner(THETA))
    assert_allclose(whole, first @ second)
    assert_allclose(whole.T, second.T @ first.T)


def test_5_sum_of_squares():
    x, u = THETA, np.array([0.3, -2.0])
    found = derivative(lambda u: squares(A @ x + B @ u), u)
    assert_allclose(found, 2 * B.T @ (A @ x + B @ u))
    assert_allclose(found, 2 * (A @ x + B @ u) @ B)
    expanded = x @ A.T @ A @ x + 2 * (B.T @ A @ x) @ u + u @ B.T @ B @ u
    assert_allclose(expanded, squares(A @ x + B @ u))


def test_6_its_minimum():
    assert_allclose(-solve(B.T @ B, B.T @ A @ THETA), lstsq(B, -A @ THETA)[0])


def centred_slope(x, y):
    return (x - x.mean()) @ (y - y.mean()) / squares(x - x.mean())


def test_7_closed_form_line():
    slope = centred_slope(LINE_X, LINE_Y)
    line = [LINE_Y.mean() - slope * LINE_X.mean(), slope]
    assert_allclose(line, [2 / 3, 13 / 7])
    assert_allclose(line, truefit.fit(LINE_X, LINE_Y).params)
    assert squares(LINE_X - LINE_X.mean()) == 17.5


def test_7_multiplied_out_fails_on_timestamps():
    def multiplied_out(x, y):
        with np.errstate(all="ignore"):
            return (6 * (x * y).sum() - x.sum() * y.sum()) / (6 * (x * x).sum() - x.sum() ** 2)

    assert_allclose(multiplied_out(LINE_X, LINE_Y), 13 / 7)
    assert not abs(multiplied_out(LINE_X + 1.7e9, LINE_Y) - 13 / 7) < 0.5
    assert_allclose(centred_slope(LINE_X + 1.7e9, LINE_Y), 13 / 7, rtol=1e-14)


def test_8_gradient_and_hessian():
    gradient = X.T @ (X @ THETA - Y) / N
    assert_allclose(derivative(loss, THETA), gradient)
    # The gradient is linear, so a whole step along each axis gives its derivative exactly.
    assert_allclose([derivative(loss, THETA + step) - gradient for step in np.eye(3)], H)
    value, found = truefit.loss_and_gradient(THETA, X[:, 1:], Y)
    assert_allclose([value, *found], [loss(THETA), *gradient])


def test_9_normal_equations():
    assert_allclose(solve(X.T @ X, X.T @ Y), BEST)
    assert_allclose(truefit.fit(X[:, 1:], Y).params, BEST)
    assert_allclose(X.T @ (Y - X @ BEST), 0, atol=1e-13)
    assert_allclose(X[:3].T @ X[:3] + X[3:].T @ X[3:], X.T @ X)


def test_9_has_many_solutions_for_dependent_columns():
    design = np.c_[np.ones(6), LINE_X, LINE_X + 273]
    assert matrix_rank(design.T @ design) == 2
    fits = {}
    for rule in ("min_norm", "drop"):
        with pytest.warns(truefit.CollinearityWarning):
            fits[rule] = truefit.fit(design[:, 1:], LINE_Y, collinear=rule)
        for t in (0, 5):
            theta = np.nan_to_num(fits[rule].params) + t * np.array([273, 1, -1])
            assert_allclose(design @ theta, 2 / 3 + 13 / 7 * LINE_X)
    assert_allclose(fits["min_norm"].slopes, 13 / 14)
    assert_allclose(truefit.fit(design[:, 1:], LINE_Y, ridge=1e-7).slopes, 13 / 14)


def test_10_weights_and_ridge():
    w, ridge, D = np.arange(1.0, N + 1), 3.0, np.diag([0.0, 1, 1])

    def penalised(theta):
        return (w @ (X @ theta - Y) ** 2 + ridge * theta @ D @ theta) / (2 * w.sum())

    best = solve(X.T * w @ X + ridge * D, X.T * w @ Y)
    assert_allclose(derivative(penalised, best), 0, atol=1e-13)
    fit = truefit.fit(X[:, 1:], Y, weights=w, ridge=ridge)
    assert_allclose([fit.loss, *fit.params], [penalised(best), *best])


def test_11_condition_is_squared():
    assert_allclose(cond(X.T @ X), cond(X) ** 2)
    close = np.array([[1, 1], [1e-8, 0], [0, 1e-8]])
    assert (close.T @ close == 1).all()  # singular once rounded, though the columns are independent
    assert_allclose(truefit.fit(close, close @ [1, 3], intercept=False).params, [1, 3])


def test_12_convexity():
    assert MU > 0
    for theta in np.random.default_rng(12).normal(size=(5, 3)):
        assert_allclose(loss(theta), loss(BEST) + (theta - BEST) @ H @ (theta - BEST) / 2)
        assert loss((theta + THETA) / 2) < (loss(theta) + loss(THETA)) / 2


def test_13_lms_rule():
    stepped = THETA + 0.1 * (Y[0] - X[0] @ THETA) * X[0]
    assert_allclose(descend(0.1, 1, lambda theta: loss(theta, [0])), stepped)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_14_an_epoch_is_steps_on_batches_that_cover_the_rows(size):
    def epoch(order):
        theta = THETA
        for first in range(0, 4, size):
            batch = order[first : first + size]
            theta = theta - 0.05 / size * sum((X[i] @ theta - Y[i]) * X[i] for i in batch)
        return theta

    found = library(0.05, 1, X[:4, 1:], Y[:4], batch_size=size).params
    assert any(np.allclose(found, epoch(order)) for order in itertools.permutations(range(4)))


@pytest.mark.parametrize("size", [1, 3])
def test_15_mean_and_covariance_over_every_batch(size):
    by_row = (X @ THETA - Y)[:, None] * X
    spread = np.cov(by_row.T, bias=True) / size
    for batches, factor in [
        (itertools.combinations(range(N), size), (N - size) / (N - 1)),
        (itertools.product(range(N), repeat=size), 1),
    ]:
        gradients = by_row[np.array(list(batches))].mean(axis=1)
        assert_allclose(gradients.mean(axis=0), derivative(loss, THETA))
        assert_allclose(np.cov(gradients.T, bias=True), factor * spread)


def test_16_error_after_some_steps():
    expected = BEST + matrix_power(np.eye(3) - 0.1 * H, 9) @ (THETA - BEST)
    assert_allclose(descend(0.1, 9), expected)
    assert_allclose(library(0.1, 9).params, expected)


def test_17_stable_rate():
    assert_allclose(descend(1.95 / L, 1500), BEST)
    assert norm(descend(2.05 / L, 500) - BEST) > 1e6
    steepest = np.linalg.eigh(H)[1][:, -1]
    for rate, factor in [(0.5, 0.5), (1.5, -0.5), (2, -1), (3, -2)]:
        assert_allclose(
            steepest @ (descend(rate / L, 1) - BEST), factor * steepest @ (THETA - BEST)
        )
    assert (np.diff(library(1.99 / L, 200).history) < 0).all()
    with pytest.raises(truefit.DivergenceError):
        library(2.05 / L, 500)


def test_18_best_rate():
    rates = np.linspace(0, 2 / L, 200_001)
    worst = np.abs(1 - np.outer(rates, eigvalsh(H))).max(axis=1)
    assert_allclose(rates[worst.argmin()], 2 / (L + MU), rtol=1e-4)
    assert_allclose(worst.min(), (L - MU) / (L + MU), rtol=1e-4)


def test_18_figures_for_the_line():
    mu, top = eigvalsh([[1, LINE_X.mean()], [LINE_X.mean(), np.mean(LINE_X**2)]])
    assert (round(top, 2), round(mu, 4), round(2 / top, 3)) == (15.98, 0.1825, 0.125)
    assert round(-1 / np.log10((top - mu) / (top + mu))) == round(1.15 * top / mu) == 101
    scaled = (LINE_X - LINE_X.mean()) / LINE_X.std()
    one_step = library(1.0, 1, scaled, LINE_Y, start=[0, 0])
    assert_allclose(one_step.predict(scaled), 2 / 3 + 13 / 7 * LINE_X)


def test_19_stochastic_rate():
    for row, y in zip(X, Y, strict=True):
        stepped = THETA + 0.1 * (y - row @ THETA) * row
        assert_allclose(y - row @ stepped, (1 - 0.1 * squares(row)) * (y - row @ THETA))
    lengths = (X**2).sum(axis=1)
    assert_allclose(np.trace(H), lengths.mean())
    assert 2 / lengths.max() <= 2 / L


@pytest.mark.parametrize(("divisor", "c"), [(2 * N, 1), (N, 2), (2, N), (1, 2 * N)])
def test_20_converting_a_rate(divisor, c):
    def other_loss(theta):
        return squares(X @ theta - Y) / divisor

    assert_allclose(descend(0.005, 20, other_loss), library(c * 0.005, 20).params)
    assert other_loss(descend(0.98 * 2 / (c * L), 200, other_loss)) < other_loss(THETA)
    assert other_loss(descend(1.02 * 2 / (c * L), 200, other_loss)) > other_loss(THETA)


def lasso_problem():
    columns, y = X[:, 1:] - X[:, 1:].mean(axis=0), Y - Y.mean()
    penalty = 0.7 * np.abs(columns.T @ y).max() / N
    return columns, y, penalty, truefit.fit(columns, y, lasso=penalty).slopes


def test_21_the_soft_threshold_step():
    columns, y, penalty, slopes = lasso_problem()
    theta, h = THETA[1:].copy(), np.mean(columns**2, axis=0)
    for j in [0, 1] * 200:
        z = columns[:, j] @ (y - columns @ theta) / N + h[j] * theta[j]
        theta[j] = np.sign(z) * max(abs(z) - penalty, 0) / h[j]
    assert_allclose(theta, slopes)


def test_22_the_optimality_conditions():
    columns, y, penalty, slopes = lasso_problem()
    c = columns.T @ (y - columns @ slopes) / N
    assert_allclose(c[slopes != 0], penalty * np.sign(slopes[slopes != 0]))
    assert abs(c[slopes == 0].item()) <= penalty


def test_23_the_active_slopes():
    columns, y, penalty, slopes = lasso_problem()
    active, own = columns[:, slopes != 0], slopes[slopes != 0]
    assert_allclose(active.T @ active @ own, active.T @ y - N * penalty * np.sign(own))


def test_every_numbered_identity_has_a_test():
    numbers = re.findall(r"\\tag\{(\d+)\}|^\| \((\d+)\) \|", PAGE, re.MULTILINE)
    tested = {name.split("_")[1] for name in globals() if re.match(r"test_\d", name)}
    assert {"".join(pair) for pair in numbers} == tested


def test_the_example_runs():
    (code,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(code, {})
