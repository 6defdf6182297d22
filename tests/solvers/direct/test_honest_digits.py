"""`digits` never overclaims where shortest slopes or a far row magnify roundings."""

import math

import numpy as np
import pytest
from flint import fmpq_mat
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Exact, floats, matrix

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def right_digits(fit, kept, multiples, y):
    """Against the shortest slopes on the kept columns and on exact multiples of them."""
    basic = fmpq_mat([[value] for value in Exact(kept, y).beta.entries()[1:]])
    mapping = matrix(np.c_[np.eye(kept.shape[1]), multiples.T])
    exact = floats(mapping.transpose() * (mapping * mapping.transpose()).solve(basic))[:, 0]
    scales = np.c_[kept, kept @ multiples.T].std(axis=0)
    size = max(np.linalg.norm(scales * exact), y.std() / 1000)
    return -math.log10(max(np.linalg.norm(scales * (fit.slopes - exact)) / size, 2e-16))


@pytest.mark.parametrize("ratio", [1, 1e3, 1e4, 1e6])
@pytest.mark.parametrize(("n", "copies"), [(8, 1), (200, 1), (200, 2000)])
def test_a_total_in_cents(ratio, n, copies):
    rng = np.random.default_rng(44)
    kept = (rng.uniform(1, 9, (n, 3)) * [ratio, 1, 1]).round(2)
    multiples, y = np.array([[1.0, 1, 0]]), kept @ [1 / ratio, 1, 1] + rng.normal(size=n)
    X = np.c_[kept, kept @ multiples.T]
    fit = truefit.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    actual = right_digits(fit, kept, multiples, y)
    assert actual - 5 < fit.digits <= actual


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.sampled_from([8, 30]), st.booleans())
def test_several_relations_in_far_units(seed, n, is_whole):
    rng = np.random.default_rng(seed)
    p, count = rng.integers(2, 6), rng.integers(1, 4)
    kept = (rng.lognormal(size=(n, p)) * 10.0 ** rng.integers(2, 8, p)).round(0 if is_whole else 2)
    multiples = rng.choice([0, 0, 1, -1, 2.0 if is_whole else 70.3], (count, p))
    multiples[np.arange(count), rng.integers(0, p, count)] = 1
    y = kept @ (rng.normal(size=p) / kept.std(axis=0)) + rng.normal(size=n)
    fit = truefit.fit(np.c_[kept, kept @ multiples.T], y)
    assert fit.digits <= right_digits(fit, kept, multiples, y)
    assert fit.digits > 11 or not is_whole


def test_only_columns_that_would_change_the_fit_get_no_share():
    rng = np.random.default_rng(0)
    large, small, other = rng.normal(size=(3, 50)) * [[1e6], [1e-6], [1]]
    X = np.c_[large, small, other, large + small, other]
    y = large / 1e6 + small * 1e6 + other + rng.normal(size=50)
    with pytest.warns(truefit.CollinearityWarning, match="have a slope of 0"):
        fit = truefit.fit(X, y)
    exact = Exact(X[:, :3], y)
    assert fit.slopes[3] == 0 and fit.slopes[4] == pytest.approx(fit.slopes[2], rel=1e-14)
    assert exact.error(fit.slopes[:3] * [1, 1, 2]) < 10**-fit.digits < 1e-10
    np.testing.assert_allclose(y - fit.predict(X), [float(e) for e in exact.residuals], atol=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_one_far_row_among_many_copies_of_another(seed):
    rng = np.random.default_rng(seed)
    p, n = 2 + seed % 2, 2**18
    X, y = rng.normal(size=(p + 1, p)), rng.normal(size=p + 1)
    X[1] *= 10.0 ** rng.integers(8, 11)
    y[1] *= 10.0 ** rng.integers(0, 11)
    rows = np.zeros(n, int)
    rows[n // 2 * (seed % 3 == 0) :][:p] = np.arange(1, p + 1)
    exact = Exact(X, y, np.bincount(rows))
    for fit in truefit.fit(X[rows], y[rows]), truefit.Accumulator().add(X[rows], y[rows]).fit():
        assert exact.error(fit.slopes) < 10**-fit.digits
