"""Arithmetic past float64, on floats or vectors of them.

A *pair* (high, low) is a double-double, good to 32 digits. A *triple* is good to about 47, and is
what sums are kept in. Fast-math must stay off: it would simplify these identities to zero.
"""

from typing import Any

from truefit.kernels.compiled import helper
from truefit.kernels.lanes import fused

Pair = tuple[Any, Any]
Triple = tuple[Any, Any, Any]


@helper
def two_sum(a: Any, b: Any) -> Pair:
    """a + b, and exactly what rounding took from it."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@helper
def two_product(a: Any, b: Any) -> Pair:
    """a·b, and exactly what rounding took from it."""
    product = a * b
    return product, fused(a, b, product * -1.0)


@helper
def pair_sum(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + (a[1] + b[1]))


@helper
def pair_product(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return high, fused(a[0], b[1], fused(a[1], b[0], low))


@helper
def pair_quotient(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    rest = pair_sum(a, pair_product(b, (-first, 0.0)))
    return two_sum(first, rest[0] / b[0])


@helper
def add_pair(total: Triple, term: Pair) -> Triple:
    high, carry = two_sum(total[0], term[0])
    middle, lost = two_sum(total[1], carry)
    middle, more = two_sum(middle, term[1])
    return high, middle, total[2] + (lost + more)


@helper
def add_product(total: Triple, a: Triple, b: Pair) -> Triple:
    """total + a·b"""
    high, middle, low = add_pair(total, two_product(a[0], b[0]))
    first, first_rest = two_product(a[1], b[0])
    second, second_rest = two_product(a[0], b[1])
    middle, lost = two_sum(middle, first)
    middle, more = two_sum(middle, second)
    rest = fused(a[2], b[0], fused(a[1], b[1], first_rest + second_rest))
    return high, middle, low + (lost + more + rest)


@helper
def tidy(total: Triple) -> Triple:
    """The same value, with each part below the last digit of the one before."""
    middle, low = two_sum(total[1], total[2])
    high, middle = two_sum(total[0], middle)
    middle, low = two_sum(middle, low)
    high, middle = two_sum(high, middle)
    return high, middle, low
