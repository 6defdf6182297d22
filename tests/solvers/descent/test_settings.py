"""`GradientDescent`, schedules and `loss_and_gradient`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import truefit
from truefit import GradientDescent, loss_and_gradient, schedules

X, Y = np.arange(1.0, 7), np.array([2.0, 4, 7, 9, 10, 11])
BAD = {
    "learning_rate": [0, -1, np.nan, np.inf, "fast", None, True],
    "batch_size": [0, -1, 2.5, "all", True],
    "epochs": [0, 1.5, "auto"],
    "max_steps": [0],
    "tol": [-1, np.nan, None],
    "start": ["zeros", [1, np.nan], [[1, 2], [3, 4]], [[1], [2, 3]], 3, ["a"]],
    "seed": [-1, None, 0.5],
    "momentum": [1, -0.1],
    "schedule": ["constant"],
    "callback": [3],
    "verbose": ["yes"],
    "keep_path": ["epochs"],
    "nesterov": [True, "no"],
    "replace": [True],
}


@pytest.mark.parametrize(("name", "value"), [(name, v) for name in BAD for v in BAD[name]])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(truefit.Error, match=name):
        GradientDescent(**{name: value})


def test_settings_that_do_not_suit_the_data():
    for settings, message in [
        ({"start": [1, 2, 3]}, "start has length 3, but the model needs 2"),
        ({"start": [1e300, 1e300]}, "start is so far"),
        ({"schedule": lambda step: 1 - step, "tol": 0}, "schedule gave -1 at step 2"),
    ]:
        with pytest.raises(truefit.Error, match=message):
            truefit.fit(X, Y, solver=GradientDescent(**settings))
    with pytest.raises(truefit.Error, match="frequencies add up"):
        truefit.fit(X, Y, solver=GradientDescent(1, 0.01), frequencies=[10**10] * 6)


def test_settings_are_a_value():
    start = np.array([1.0, 2])
    solver = GradientDescent(np.int64(8), 0.5, schedules.step(0.5, 10), start=start)
    start[0] = 9
    assert repr(solver) == (
        "GradientDescent(batch_size=8, learning_rate=0.5, schedule=step(0.5, 10.0), "
        "start=(1.0, 2.0))"
    )
    assert {pickle.loads(pickle.dumps(solver))} == {solver}
    with pytest.raises(AttributeError):
        solver.epochs = 3


def test_schedules():
    for schedule, values in [
        (schedules.constant(), [1, 1, 1, 1]),
        (schedules.inverse_time(0.5), [1, 2 / 3, 1 / 2, 2 / 5]),
        (schedules.inverse_time(1, power=0.5), [1, 2**-0.5, 3**-0.5, 1 / 2]),
        (schedules.exponential(0.25, every=2), [1, 1 / 2, 1 / 4, 1 / 8]),
        (schedules.step(0.25, every=2), [1, 1, 1 / 4, 1 / 4]),
    ]:
        assert_allclose([schedule(step) for step in range(4)], values)
    with pytest.raises(truefit.Error, match="factor"):
        schedules.exponential(2)


def test_a_schedule_is_asked_only_about_steps_that_may_be_taken():
    table = [1.0, 0.5, 0.25]
    solver = GradientDescent(None, 0.01, table.__getitem__, epochs=3, tol=0)
    assert len(truefit.fit(X, Y, solver=solver).history) == 3


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([0, 2.5]), st.sampled_from([0, 10**9]))
def test_loss_and_gradient_against_fractions(seed, intercept, ridge, offset):
    random, exact = np.random.default_rng(seed), np.vectorize(Fraction)
    X, w = random.normal(offset, 1, (9, 3)), random.uniform(0, 2, 9)
    params = random.normal(size=3 + intercept)
    A = np.c_[np.ones((9, int(intercept))), X]
    y = A @ params + random.normal(size=9)
    residuals = exact(A) @ exact(params) - exact(y)
    shrunk = exact(params) * Fraction(ridge) * (np.arange(len(params)) >= intercept)
    loss, gradient = loss_and_gradient(params, X, y, intercept=intercept, weights=w, ridge=ridge)
    total = exact(w).sum()
    wanted = (exact(w) @ residuals**2 + shrunk @ exact(params)) / 2 / total
    assert loss == pytest.approx(float(wanted), rel=1e-10)
    wanted = ((exact(w) * residuals) @ exact(A) + shrunk) / total
    assert_allclose(gradient, wanted.astype(float), rtol=1e-10)


def test_loss_of_a_nearly_perfect_fit_on_many_rows():
    X = np.random.default_rng(0).integers(-999, 999, (30_000, 2))
    loss, gradient = loss_and_gradient([1 + 2.0**-30, 2, 3], X, 1 + X @ [2, 3])
    assert (loss, gradient[0]) == pytest.approx((2.0**-61, 2.0**-30), rel=1e-6, abs=0)


def test_loss_and_gradient_refuses_bad_input():
    with pytest.raises(truefit.Error, match="params has length 1"):
        loss_and_gradient([1], X, Y)
    with pytest.raises(truefit.Error, match="ridge must be a number"):
        loss_and_gradient([1, 1], X, Y, ridge="auto")
    with pytest.raises(truefit.DataError, match="row 1"):
        loss_and_gradient([1, 1], [1, np.nan], [1, 2])
