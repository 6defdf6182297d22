"""Long blocks, which teach a recurrence through their powers' sums unless that loses digits."""

import numpy as np
import pytest

from tests.formula.designs import Rebatched, as_matrix
from truefit.formula import learn


@pytest.mark.parametrize("has_frequencies", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda rng, n: rng.normal(size=n) * 1e150,
        lambda rng, n: np.sort(rng.uniform(size=n)).astype(np.float32),
        lambda rng, n: rng.integers(0, 5, n) + 2**62,
        lambda rng, n: rng.lognormal(0, 3, n),
        lambda rng, n: np.r_[rng.normal(size=n - 1), 1e3],
    ],
)
def test_long_blocks_give_orthonormal_polynomials(make, has_frequencies):
    rng, n = np.random.default_rng(0), 40_001
    counts = 1 + np.arange(n) % 3 * has_frequencies
    data = {"x": make(rng, n), "y": np.zeros(n), "k": counts}
    roles = {"frequencies": "k"} if has_frequencies else {}
    design = learn("y ~ poly(x, 3)", Rebatched(data, 20_000), **roles).design
    columns = np.vstack([as_matrix(rows) for rows in design.read((data,), observed=False)])
    basis = np.c_[np.full(n, counts.sum() ** -0.5), columns]
    np.testing.assert_allclose(basis.T * counts @ basis, np.eye(4), atol=1e-10)
