import numpy as np
import pytest


@pytest.fixture
def market():
    """Two prices that share the response's noise, with three instruments and some categories."""
    rng, n = np.random.default_rng(7), 240
    x, z1, z2, z3, shock = rng.normal(size=(5, n))
    p = z1 + z2 / 2 + x + shock + rng.normal(size=n)
    q = z2 - z3 + shock + rng.normal(size=n)
    return {
        "y": 1 + 2 * x - p + q / 2 + shock * (1 + np.abs(x)),
        "x": x,
        "p": p,
        "q": q,
        "z1": z1,
        "z2": z2,
        "z3": z3,
        "w": rng.uniform(0.2, 3, n),
        "count": rng.integers(0, 4, n),
        "firm": np.repeat(np.arange(40), 6),
        "year": np.tile(np.arange(2001, 2007), 40),
        "treated": np.where(z1 + shock > 0, "yes", "no"),
        "region": rng.choice(["east", "north", "south"], n),
    }
