"""Every route scales and shifts its columns by one rule, which rounds nothing."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact

import truefit
from truefit.base.rows import Rows
from truefit.moments.scaling import Scaling
from truefit.moments.summing import sum_rows
from truefit.solvers.iterative.descriptives import describe


def origins(scaling):
    """The shifts in the user's units."""
    pairs = zip(scaling.shifts.tolist(), scaling.exponents.tolist(), strict=True)
    return [Fraction(shift) * Fraction(2) ** exponent for shift, exponent in pairs]


def block(seed, power, weight):
    rng = np.random.default_rng(seed)
    X = rng.normal([0, 50, 0], [1, 1, 0], (30, 3)) * 10.0**power
    return Rows(30, list("abc"), [X], [rng.normal(size=30)], weights=np.full(30, weight))


@given(st.floats(1e-300, 1e300))
def test_a_scale_is_the_power_of_two_just_above_the_largest_value(largest):
    assert 0.5 <= largest * Scaling.of_sizes(np.array([largest])).scales[0] < 1


@given(st.integers(-100, 100), st.integers(-100, 100), st.booleans())
def test_a_merge_keeps_the_heavier_shifts_and_holds_every_value(power, other_power, is_swapped):
    heavy, light = block(0, power, 1e30), block(1, other_power, 3.0)
    for measure in describe, lambda rows: sum_rows(rows, exact=True):
        first, second = map(measure, (light, heavy) if is_swapped else (heavy, light))
        scaling = first.merge(second).scaling
        assert origins(scaling) == origins(measure(heavy).scaling)
        largest = np.abs(np.r_[heavy.dense[0], light.dense[0]]).max(axis=0)
        scaled = largest * scaling.scales[1:-1]
        assert scaled[:2].min() >= 0.5 and scaled.max() < 1


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize("solver", ["direct", "iterative", "bgd"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("ridge", [1e-3, 1e100])
def test_a_ridge_beside_zeros_and_tiny_units(solver, form, ridge):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 1, (40, 4)) * [1, 1e-200, 0, 1e-310], rng.normal(size=40)
    fit = truefit.fit(form(X), y, ridge=ridge, solver=solver)
    exact = Exact(X, y, ridge=ridge).params
    np.testing.assert_allclose(fit.predict(X), exact[0] + X @ exact[1:], atol=1e-4)
    assert fit.slopes[2] == 0
