"""A numeric rate gives the textbook method: each run is checked against a plain NumPy loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import truefit
from truefit import GradientDescent, schedules

Y = np.array([2.0, 4, 7, 9, 10, 11])
ONE = np.arange(1.0, 7)
THREE = np.c_[ONE, [2, 3, 5, 7, 8, 9], [8, 7, 5, 4, 2, 1]]


def run(X, y, batch_size=None, rate=0.01, options=None, **settings):
    solver = GradientDescent(batch_size, rate, **{"tol": 0} | settings)
    return truefit.fit(X, y, solver=solver, **options or {})


def by_hand(X, y, solver, intercept=True, weights=None, ridge=0.0):
    """The reported parameters and their loss after each step, with the rows in order."""
    A = np.c_[np.ones((len(y), int(intercept))), X]
    w = np.ones(len(y)) if weights is None else weights
    penalty = np.r_[[0.0] * intercept, [ridge] * X.shape[1]] / w.sum()
    params, velocity, squares = np.zeros((3, A.shape[1]))
    size, beta, visited = solver.batch_size or len(y), solver.momentum, []
    for step, first in enumerate(list(range(0, len(y), size)) * solver.epochs):
        rows = slice(first, first + size)
        pulls = w[rows] / w.mean() * (A[rows] @ params - y[rows])
        move = gradient = pulls @ A[rows] / len(pulls) + penalty * params
        if solver.adam:
            velocity, squares = 0.9 * velocity + 0.1 * move, 0.999 * squares + 0.001 * move**2
            spread = np.sqrt(squares / (1 - 0.999 ** (step + 1)))
            move = velocity / (1 - 0.9 ** (step + 1)) / (spread + 1e-8)
        elif beta:
            velocity = beta * velocity + gradient
            move = gradient + beta * velocity if solver.nesterov else velocity
        params = params - solver.learning_rate * (solver.schedule or (lambda _: 1))(step) * move
        visited.append(params)
    path = np.array(visited)
    if solver.average:
        path = path.cumsum(axis=0) / np.arange(1, len(path) + 1)[:, None]
    return path, (path @ A.T - y) ** 2 @ w / (2 * w.sum()) + path**2 @ penalty / 2


@pytest.mark.parametrize(
    ("X", "losses", "params"),
    [
        (ONE, [21.885067361, 0.210258692], [0.465037481, 1.903906737]),
        (THREE, [4.519208565, 0.097105042], [0.085876104, 0.551322293, 0.897591212, 0.015343739]),
    ],
)
def test_the_classroom_examples(X, losses, params):
    with pytest.warns(truefit.ConvergenceWarning, match="after 50 epochs"):
        fit = run(X, Y, epochs=50, tol=1e-3)
    assert_allclose(fit.history[[0, 49]], losses, rtol=0, atol=6e-10)
    assert_allclose(fit.params, params, rtol=0, atol=6e-10)
    assert (fit.solver, fit.converged, fit.rank, fit.loss) == ("bgd", False, None, fit.history[-1])
    with pytest.raises(truefit.Error, match="exact optimum"):
        fit.conf_int()


def test_long_runs_reach_the_exact_solution():
    assert_allclose(run(ONE, Y, epochs=20_000).params, [2 / 3, 13 / 7], rtol=1e-11)
    fit = run(THREE, Y, rate=0.02, epochs=3_000_000)
    assert_allclose(fit.params, [-5 / 6, -1 / 4, 3 / 2, 1 / 12], rtol=1e-8)


@given(
    seed=st.integers(0, 1000),
    columns=st.sampled_from([1, 2, 3, 4, 7, 8, 13, 25]),
    batch_size=st.sampled_from([None, 1, 1, 2, 5, 100]),
    rule=st.sampled_from(
        [{}, {}, {"momentum": 0.6}, {"momentum": 0.6, "nesterov": True}, {"adam": True}]
    ),
    schedule=st.sampled_from(
        [None, schedules.inverse_time(0.1), schedules.step(0.5, 7), lambda step: 1 / (1 + step % 3)]
    ),
    average=st.booleans(),
    intercept=st.booleans(),
    is_weighted=st.booleans(),
    ridge=st.sampled_from([0.0, 3.0]),
    dtype=st.sampled_from(["f8", "f4"]),
)
def test_every_rule_matches_a_loop(
    seed, columns, batch_size, rule, schedule, average, intercept, is_weighted, ridge, dtype
):
    random = np.random.default_rng(seed)
    X, y = random.normal(0.3, 1, (33, columns)).astype(dtype), random.normal(200, 50, 33)
    weights = random.uniform(10, 30, 33) if is_weighted else None
    options = {"intercept": intercept, "weights": weights, "ridge": ridge}
    settings = {"schedule": schedule, "average": average, "epochs": 4, "shuffle": False, **rule}
    path, losses = by_hand(X, y, GradientDescent(batch_size, 0.005, **settings), **options)
    each = len(path) // 4
    quiet = run(X, y, batch_size, 0.005, options, **settings)
    kept = run(
        X, y, batch_size, 0.005, options, keep_path="steps", keep_step_losses=True, **settings
    )
    assert_allclose(kept.path, np.r_[0 * path[:1], path], rtol=1e-9, atol=1e-11)
    assert_allclose(kept.step_losses, losses, rtol=1e-10)
    assert_allclose(quiet.history, losses[each - 1 :: each], rtol=1e-10)
    assert (quiet.params == kept.params).all() and quiet.path is quiet.step_losses is None


def test_batches_span_the_parts_that_an_epoch_is_cut_into():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(70_001, 2)), random.normal(size=70_001) + 5
    path, _ = by_hand(X, y, GradientDescent(999, 0.01, epochs=2))
    assert_allclose(run(X, y, 999, epochs=2, shuffle=False).params, path[-1], rtol=1e-10)


def test_losses_keep_their_digits_as_they_vanish():
    X = np.array([-1.0, 1])  # so the error shrinks by exactly a half at each step
    fit = run(X, 3 + 4 * X, rate=0.5, epochs=45)
    assert_allclose(fit.history, 12.5 * 0.25 ** np.arange(1, 46), rtol=1e-11)


@pytest.mark.parametrize("batch_size", [None, 1, 4])
def test_frequencies_are_repeated_rows_and_weightless_rows_are_absent(batch_size):
    counts, settings = np.array([2, 0, 1, 3, 0, 5]), {"epochs": 5, "shuffle": False}
    repeated = run(THREE.repeat(counts, 0), Y.repeat(counts), batch_size, 0.003, **settings)
    counted = run(THREE, Y, batch_size, 0.003, {"frequencies": counts}, **settings)
    assert_allclose(counted.params, repeated.params, rtol=1e-12)
    used = counts > 0
    wild = np.where(used[:, None], THREE, 1e300)
    weighted = run(wild, Y, batch_size, 0.003, {"weights": used * 7.0}, **settings)
    without = run(THREE[used], Y[used], batch_size, 0.003, **settings)
    assert_allclose(weighted.params, without.params, rtol=1e-12)


def rows_visited(epochs, **settings):
    """At rate 1 the slope on a column of ones becomes each visited row's y."""
    options, y = {"intercept": False}, np.arange(50.0)
    fit = run(np.ones(50), y, 1, 1.0, options, epochs=epochs, keep_path="steps", **settings)
    return fit.path[1:, 0].round().astype(int).reshape(epochs, 50)


def test_sampling_with_and_without_replacement():
    shuffled, drawn = rows_visited(400), rows_visited(400, replace=True)
    assert (np.sort(shuffled) == np.arange(50)).all()
    assert len(set(shuffled[:, 0])) > 45 and len(np.unique(shuffled, axis=0)) == 400
    assert np.mean([len(set(epoch)) for epoch in drawn]) == pytest.approx(
        50 * (1 - 0.98**50), abs=1
    )
    assert abs(np.bincount(drawn.ravel()) - 400).max() < 80
    assert (rows_visited(3, seed=0) == shuffled[:3]).all()
    assert (rows_visited(3, seed=1) != shuffled[:3]).any()


@pytest.mark.parametrize(("batch_size", "epochs"), [(None, 8), (1, 2), (4, 4), (2, 3)])
def test_a_limit_in_steps(batch_size, epochs):
    whole = run(ONE, Y, batch_size, epochs=9, keep_path="steps")
    fit = run(ONE, Y, batch_size, max_steps=8, keep_step_losses=True)
    assert (len(fit.step_losses), len(fit.history)) == (8, epochs)
    assert_allclose(fit.params, whole.path[8], rtol=1e-13)


@pytest.mark.parametrize("rate", [0.126, 0.2, 50.0, 1e300])
@pytest.mark.parametrize("epochs", [1, 50, None])
def test_divergence_names_the_largest_stable_rate(rate, epochs):
    with pytest.raises(truefit.DivergenceError, match=r"stable rate .* 0\.125\b") as caught:
        run(ONE, Y, rate=rate, epochs=epochs, keep_path=True)
    assert np.isfinite(caught.value.path).all() and np.isfinite(caught.value.history).all()
    assert run(ONE, Y, rate=0.125, tol=1e-3).converged


@pytest.mark.parametrize("rule", [{"momentum": 0.5}, {"momentum": 0.5, "nesterov": True}])
def test_the_stable_rate_allows_for_momentum(rule):
    with pytest.raises(truefit.DivergenceError) as caught:
        run(ONE, Y, rate=1.0, **rule)
    limit = caught.value.stable_rate
    assert run(ONE, Y, rate=0.99 * limit, tol=1e-3, **rule).converged
    _, losses = by_hand(ONE[:, None], Y, GradientDescent(None, 1.01 * limit, epochs=500, **rule))
    assert losses[-1] > 1e3


@pytest.mark.parametrize("batch_size", [None, 1, 32])
def test_house_prices_overflow_nothing(batch_size):
    random = np.random.default_rng(13)
    x = random.uniform(500, 3500, 300)
    y = 50 + 0.2 * x + random.normal(0, 10, 300)
    with pytest.raises(truefit.DivergenceError, match="learning_rate=0.01") as caught:
        run(x, y, batch_size, epochs=5)
    assert run(x, y, batch_size, 0.9 * caught.value.stable_rate, epochs=200).r2 > 0.9
    with pytest.raises(truefit.DivergenceError, match="too large for any rate"):
        run(x * 1e200, y, batch_size, epochs=5)


def test_a_decaying_rate_may_begin_above_the_stable_one():
    assert run(ONE, Y, rate=0.2, schedule=schedules.inverse_time(0.1, 0.5), tol=1e-3).converged


def test_warm_starts_continue_a_run():
    half, whole = run(THREE, Y, epochs=25), run(THREE, Y, epochs=50)
    for start in half, half.params, half.params[:, None]:
        fit = run(THREE, Y, epochs=25, start=start, keep_path=True)
        assert_allclose(fit.params, whole.params, rtol=1e-12)
        assert (fit.path[0] == half.params).all()
    assert_allclose(run([[2.0]], [0.0], 1, 0.1, epochs=1, start=[1, 1]).params, [0.7, 0.4])


def test_callback_and_verbose(capsys):
    seen = []

    def callback(epoch, params, loss):
        seen.append((epoch, params, loss))
        return epoch == 4

    fit = run(ONE, Y, epochs=50, callback=callback, verbose=2, keep_path=True)
    epochs, path, losses = zip(*seen, strict=True)
    assert epochs == (1, 2, 3, 4) and list(losses) == list(fit.history)
    assert (np.array(path) == fit.path[1:]).all()
    assert capsys.readouterr().err.splitlines() == [
        f"epoch {epoch}: loss {losses[epoch - 1]:.9g}" for epoch in (2, 4)
    ]


@pytest.mark.parametrize("X", [np.eye(40), *np.random.default_rng(0).normal(size=(2, 400, 150))])
def test_the_stable_rate_of_many_columns(X):
    with pytest.raises(truefit.DivergenceError) as caught:
        run(X, X[:, 0], rate=100.0, options={"intercept": False})
    assert caught.value.stable_rate == pytest.approx(2 * len(X) / np.linalg.norm(X, 2) ** 2)
