"""Many sparse columns, whose products are summed a column at a time."""

import numpy as np
import pytest
import scipy.sparse
from hard_problems import check
from oracle import Exact

import truefit
from truefit.moments import sparse, summing


@pytest.mark.parametrize("is_banded", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_in_bands_and_in_runs_of_rows(monkeypatch, dtype, is_banded):
    monkeypatch.setattr(sparse, "_MANY_COLUMNS", 0)
    monkeypatch.setattr(sparse, "_LEAST_ENTRIES", 700)
    for module in sparse, summing:
        monkeypatch.setattr(module, "is_shared_by_bands", lambda rows: is_banded)
    rng = np.random.default_rng(0)
    X = (rng.normal(0, 50, (600, 16)) * (rng.random((600, 16)) < 0.4)).astype(dtype)
    X[:, 5], X[100:140] = 3000 + rng.integers(0, 9, 600), 0
    y, weights = X @ rng.normal(size=16) + 99 * rng.normal(size=600), rng.integers(0, 4, 600) / 3
    X[weights == 0, 2] = np.finfo(dtype).max
    fit = truefit.fit(scipy.sparse.csr_array(X), y, weights=weights)
    check(fit, Exact(X, y, weights))
    assert fit.solution.route == "fast"
