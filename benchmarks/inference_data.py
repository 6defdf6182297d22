"""A panel with a long category, kept apart so that measuring memory on it loads no peers."""

import numpy as np

LEVELS_FORMULA = "y ~ x + factor(g)"


def many_levels(levels: int, rows: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    g, x = random.integers(0, levels, rows), random.normal(size=rows)
    y = x + random.normal(size=levels)[g] + random.normal(size=rows)
    person, year = random.integers(0, rows // 20, rows), random.integers(0, 30, rows)
    return {"y": y, "x": x, "g": g, "person": person, "year": year}
