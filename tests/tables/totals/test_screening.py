"""The screen over many tables must pass every one in which the search would find something."""

import numpy as np
import polars as pl
import pytest

from truefit.tables.totals.excerpt import Excerpt
from truefit.tables.totals.screening import may_hold_totals
from truefit.tables.totals.search import find_totals

VALUES = {
    "signed": lambda random, shape: random.normal(size=shape).round(6),
    "skewed": lambda random, shape: random.lognormal(3, 1, shape).round(2),
    "answers": lambda random, shape: random.integers(1, 6, shape) * 1.0,
    "counts": lambda random, shape: random.poisson(30, shape) * 1.0,
}
# The rows to add to twelve, by their places.
ADDED = [
    lambda x: {12: x.sum(0)},
    lambda x: {0: x.sum(0)},
    lambda x: {3: x.sum(0)},
    lambda x: {12: x.mean(0).round(3)},
    lambda x: {12: (1.2 * x.sum(0)).round(2)},
    lambda x: {12: (1.003 * x.sum(0)).round(2)},
    lambda x: {12: np.append(x[:, 0].sum(), x[3, 1:])},
    lambda x: {5: x[:5].sum(0), 12: x[5:].sum(0)},
    lambda x: {0: x[:5].sum(0), 5: x[5:].sum(0)},
    lambda x: {row: x[row - 2 : row].sum(0) for row in range(2, 13, 2)},
]


def screened(tables):
    bounds = np.cumsum([0, *(len(labels) for _, labels in tables)])
    numbers = np.hstack([values.T for values, _ in tables])
    return may_hold_totals(numbers, bounds, [pl.concat(labels for _, labels in tables)])


@pytest.mark.parametrize("width", [1, 2, 8])
@pytest.mark.parametrize("kind", VALUES)
def test_nothing_that_the_search_finds_is_missed(kind, width):
    random, tables = np.random.default_rng(width), []
    for names in "abcdefghijkl", "uvw" * 4:
        for add in ADDED:
            values = VALUES[kind](random, (12, width))
            rows = add(values)
            labels = np.insert(np.array(list(names), object), list(rows), "Total")
            values = np.insert(values, list(rows), list(rows.values()), axis=0)
            tables.append((values, pl.Series(labels.tolist())))
    excerpts = (Excerpt.of(range(len(labels)), list(x.T), [labels]) for x, labels in tables)
    is_found = np.array([bool(find_totals(excerpt)) for excerpt in excerpts])
    assert is_found.any()
    assert screened(tables)[is_found].all()


@pytest.mark.parametrize("kind", VALUES)
def test_few_ordinary_tables_are_searched(kind):
    random, labels = np.random.default_rng(0), pl.Series(list("uvwx" * 50))
    assert screened([(VALUES[kind](random, (200, 4)), labels) for _ in range(200)]).mean() < 0.1
