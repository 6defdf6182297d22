"""Matrix products against NumPy's, on whole numbers, where both are exact."""

import numpy as np
import pytest

from truefit.kernels.panels import UPPER_RIGHT
from truefit.moments.products import Panels, affine_map, row_squares

LAYOUTS = {
    "rows": lambda a: a.astype("f8"),
    "columns": lambda a: np.asfortranarray(a, "f4"),
    "backwards": lambda a: a[::-1, ::-1].astype("f4")[::-1, ::-1],
    "integers": lambda a: a.astype(">i2"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 9, 25), (257, 8, 24), (530, 301, 203)])
def test_products(shape, layout):
    rng, (depth, left, right) = np.random.default_rng(0), shape
    a, b = rng.integers(-9, 9, (depth, left)), rng.integers(-9, 9, (depth, right))
    shifts, factors = rng.integers(-3, 3, left) * 1.0, rng.integers(0, 3, depth) * 1.0
    own, other = Panels.of(LAYOUTS[layout](a), shifts, factors), Panels.of(LAYOUTS[layout](b))
    held = (a - shifts) * factors[:, None]
    np.testing.assert_array_equal(own.matrix(), held)
    np.testing.assert_array_equal([own.sums, own.squares], [factors @ held, (held**2).sum(0)])
    np.testing.assert_array_equal(own.times(other), held.T @ b)
    own.add_times(own, total := np.ones((left, left)))
    np.testing.assert_array_equal(np.tril(total), np.tril(1 + held.T @ held))
    upper = np.triu(b)
    np.testing.assert_array_equal(own.times(Panels.of(upper), UPPER_RIGHT), held.T @ upper)
    np.testing.assert_array_equal(row_squares(held, shifts), held**2 @ shifts)
    mapped = affine_map(LAYOUTS[layout](b.T), held.T, shifts)
    np.testing.assert_array_equal(mapped, b.T @ held + shifts)


def test_a_missing_value_is_noticed():
    X = np.ones((2000, 70))
    X[-1, -1] = np.nan
    assert affine_map(X, np.zeros((90, 70)), np.zeros(90)) is None
