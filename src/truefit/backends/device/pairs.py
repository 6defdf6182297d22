"""Error-free arithmetic on whole arrays, with no fused multiply-add, which the Array API lacks.

Each operation must be rounded on its own, as it is when a library runs them one at a time.
"""

from truefit.backends.device.libraries import Array
from truefit.kernels.extended import Pair


def pair_product(a: Pair, b: Pair) -> Pair:
    """By Dekker's method. The high parts must be below 1e300."""
    (a_top, a_rest), (b_top, b_rest) = _halves(a[0]), _halves(b[0])
    high = a[0] * b[0]
    low = a_top * b_top - high
    low += a_top * b_rest
    low += a_rest * b_top
    low += a_rest * b_rest
    low += a[0] * b[1] + a[1] * b[0]
    return high, low


def _halves(values: Array) -> Pair:
    """Two parts of 26 bits, whose products are exact."""
    spread = values * (2.0**27 + 1)
    top = spread - (spread - values)
    return top, values - top


def rounded(values: Array, bias: Array) -> Array:
    """To multiples of the last bit of a far larger `bias`. The values less these are exact, and so
    is any sum of these that stays below a quarter of the bias, in whatever order it is taken."""
    out = values + bias
    out -= bias
    return out


def leading_bit(sizes: Array) -> Array:
    """The largest power of two up to each size. A GPU's `pow` and `log2` need not be exact."""
    spread = sizes * (2.0**52 + 1)
    return spread - spread * (1 - 2.0**-53)
