"""The exact tier: cross-products good to about 32 digits, from six float64 matrix products.

A tile's column is cut into three slices and a rest. A slice is whole multiples of a power of two
that is about 2**-26 of its norm, so the product of two slices has no rounding, in whatever order
the library adds. Each slice takes off 22 bits or more, and the products that do round are too small
to matter. This is Ozaki's splitting, with norms as the bounds.
"""

import math

import numpy as np

from truefit.backends.device.fast_sums import tile_rows
from truefit.backends.device.libraries import Array, Device
from truefit.backends.device.measuring import Measured
from truefit.backends.device.pairs import leading_bit, pair_product, rounded
from truefit.backends.device.rows import DeviceRows, DeviceScaling, tiles
from truefit.kernels.extended import Pair
from truefit.moments.scaling import Weighting

_LONGEST_TILE = 1024
_COPIES = 10  # of a block, alive at once
_EXACT_PRODUCTS = 4  # for each tile


def exact_sums(rows: DeviceRows, weighting: Weighting, measured: Measured) -> np.ndarray:
    """The cross-products of [1, columns], as three square parts that add up."""
    device, width, tile = rows.device, rows.width, tile_rows(rows, _LONGEST_TILE)
    scaling = DeviceScaling(device, measured.scaling)
    totals = _Totals(device, measured.norms, _EXACT_PRODUCTS * -(-rows.count // tile))
    for _, block in rows.blocks(width * (_COPIES + 2 * width / tile), tile):
        if rows.is_weighted:
            weights = block.weight_pairs(weighting.exponent)
            counted = device.floats(weights[0] > 0)
            values = pair_product(block.scaled_pairs(scaling, counted), _root(device, weights))
        else:
            values = block.scaled_pairs(scaling)
        _add_products(
            totals, device, tiles(device, values[0], tile), tiles(device, values[1], tile)
        )
        del values
    return totals.fetch()


class _Totals:
    """Sums in fixed point, on two grids and a remainder, of half the matrix: the whole is this plus
    its transpose. Adding on a grid is exact, so a plain reduction over the tiles loses nothing."""

    def __init__(self, device: Device, norms: np.ndarray, terms: int) -> None:
        self._device, bounds = device, device.put(3 * norms)
        first = bounds[:, None] * bounds
        # The second takes all that the first leaves, and whole products of the smaller slices.
        self._biases = first, first * max(terms * 2.0**-49, 2.0**-38)
        self._parts = [device.full(0.0, len(norms), len(norms)) for _ in range(3)]

    def add(self, products: Array, level: int) -> None:
        """Take in, and overwrite, a stack of products small enough to start at this level."""
        xp = self._device.xp
        for grid in range(level, 2):
            tops = rounded(products, self._biases[grid])
            products -= tops
            self._parts[grid] += xp.sum(tops, axis=0)
        self._parts[2] += xp.sum(products, axis=0)

    def fetch(self) -> np.ndarray:
        halves = self._device.fetch(self._device.xp.stack(self._parts))
        return halves + halves.transpose(0, 2, 1)


def _add_products(totals: _Totals, device: Device, high: Array, low: Array) -> None:
    """Slice a stack of tiles, overwriting `high`, and add the slices' products."""
    xp = device.xp
    norms = xp.sqrt(xp.sum(high * high, axis=1, keepdims=True))
    bias = leading_bit(norms) * (1.5 * 2.0**27)  # its last bit is 2**-26 of a bound on the norm
    # What a slice leaves is within half a step in each row, which bounds the next one's norm.
    shrink = 2.0 ** (math.ceil(math.log2(high.shape[1]) / 2) - 27)
    first = rounded(high, bias)
    high -= first
    second = rounded(high, bias * shrink)
    high -= second
    tail = high + low
    third = rounded(tail, bias * shrink**2)
    high -= third
    high += low

    left, other = xp.matrix_transpose(first), xp.matrix_transpose(second)
    totals.add(left @ first * 0.5, 0)
    totals.add(left @ second, 0)
    totals.add(left @ third, 1)
    totals.add(other @ second * 0.5, 1)
    totals.add(left @ high + xp.matrix_transpose(second + tail * 0.5) @ tail, 2)


def _root(device: Device, weights: Pair) -> Pair:
    """In double-double. Putting it on both sides keeps the product symmetric and balanced."""
    root = device.xp.sqrt(weights[0])
    square = pair_product((root, 0.0), (root, 0.0))
    gap = (weights[0] - square[0]) - square[1] + weights[1]
    return root, gap / (2 * root + device.floats(root == 0))
