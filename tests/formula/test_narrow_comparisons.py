"""A written number beside float32 and float16 columns."""

import operator

import numpy as np
import pytest
from formula.designs import columns_of

OPERATORS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


def values(term, **columns):
    data = columns | {"y": np.zeros(len(next(iter(columns.values()))))}
    (column,) = columns_of(f"y ~ as.numeric({term})", data).values()
    return column


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("symbol", OPERATORS)
def test_as_in_numpy(symbol, dtype):
    compare, d = getattr(operator, OPERATORS[symbol]), np.array([0.1, 0.3, -0.3, 0.7, 1 / 3], dtype)
    for term, expected in {
        f"d {symbol} 0.3": compare(d, 0.3),
        f"d {symbol} '0.7'": compare(d, 0.7),
        f"0.1 {symbol} d": compare(0.1, d),
        f"d {symbol} -0.3": compare(d, -0.3),
        f"d {symbol} 1/3": compare(d, 1 / 3),
        f"abs(d) {symbol} 0.3": compare(abs(d), 0.3),
        f"-2 * d {symbol} 0.6": compare(-2 * d, 0.6),
    }.items():
        assert values(term, d=d) == expected.tolist(), term


def test_two_columns_compare_exactly():
    wide = np.array([0.3, 0.5])
    assert values("d > e", d=wide.astype("f4"), e=wide) == [1, 0]


def test_arithmetic_is_not_rounded_to_the_columns_dtype():
    years = np.array([1999, 2000, 2001], "f2")
    assert values("x^2 > 4000000", x=years) == [0, 0, 1]
    assert values("x^3 == 7988005999", x=years.astype("f4")) == [1, 0, 0]
    assert values("x < 1e40", x=years) == [1, 1, 1]
