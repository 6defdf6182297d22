"""The fast tier: one batched float64 product for a block's tiles, added up without loss.

One product of a tall block with itself has a tiny result, which leaves most of a GPU idle, and
sums so long that equal values accumulate their roundings. Tiles cure both. Each has its own small,
arbitrary *dither*, so that their errors are independent. Here that is part of the tile's shift,
which must be subtracted anyway, where a factor would cost another pass over the block.
"""

import math
from collections.abc import Iterator

import numpy as np

from truefit.backends.device import rows as device_rows
from truefit.backends.device.libraries import Array
from truefit.backends.device.measuring import Measured
from truefit.backends.device.pairs import rounded
from truefit.backends.device.rows import DeviceRows, DeviceScaling, tiles
from truefit.kernels.extended import two_sum
from truefit.moments.scaling import Weighting

# Adding a tile's equal terms one after another errs by up to 0.375 of this for each row.
_EPSILON_PER_ROW = 2.0**-53
# Shifting a value and taking a weight's root may round alike in every tile, so no average helps.
_SHIFT_EPSILON = _ROOT_EPSILON = 2.0**-52
_DITHER = 2.0**-10  # of a column's spread: small enough to be taken off again in plain float64
_MANY_TILES = 512
_PRODUCTS_SHARE = 0.25  # of a block's memory, for the tiles' products that wait to be added up


def tile_rows(rows: DeviceRows, most: int = 2048) -> int:
    """A power of two, long enough that a tile's product is much smaller than the tile. Few rows
    cost little either way, and get shorter tiles so that there are still many errors to average."""
    long = max(16 * rows.width, 256, math.isqrt(rows.count) // 4)
    wanted = min(long, max(rows.count // _MANY_TILES, rows.width, 16))
    return min(1 << (wanted - 1).bit_length(), most)


def fast_sums(
    rows: DeviceRows, weighting: Weighting, guess: Measured
) -> tuple[np.ndarray, np.ndarray]:
    """The cross-products of [1, columns], as square parts that add up, and each column's noise."""
    device, xp, width, tile = rows.device, rows.device.xp, rows.width, tile_rows(rows)
    scaling, spreads = DeviceScaling(device, guess.scaling), guess.norms / guess.norms[0]
    high, low = device.full(0.0, width, width), device.full(0.0, width, width)
    fourth_powers = device.full(0.0, width)
    for products, dithers in _tile_products(rows, weighting, scaling, _DITHER * spreads, tile):
        squares = xp.reshape(products, (-1, width * width))[:, :: width + 1]
        fourth_powers += xp.sum(squares * squares, axis=0)
        # A row is its dithered self plus `shares` times its own first entry.
        shares = dithers / (1 - dithers[:, :1])
        cross = xp.matrix_transpose(shares) @ (products[:, 0, :] + shares * squares[:, :1] / 2)
        # By Cauchy-Schwarz, the tiles' entries add up to no more than the product of the norms.
        bounds = 2.5 * xp.sqrt(xp.sum(squares, axis=0))
        tops = rounded(products, bounds[:, None] * bounds)
        products -= tops
        high, carry = two_sum(high, xp.sum(tops, axis=0))
        low += carry + xp.sum(products, axis=0) + (cross + xp.matrix_transpose(cross))
        del products, tops, squares
    fetched, pending = device.fetch(xp.concat([high, low, fourth_powers[None, :]])), scaling.pending
    parts = fetched[:-1].reshape(2, width, width) * pending * pending[:, None]
    sizes = parts[0].diagonal()
    # A dither from a sample that missed the column's large values changes none of their digits.
    is_dithered = spreads**2 * sizes[0] > _DITHER**2 * sizes
    summed = np.where(is_dithered, np.sqrt(fetched[-1]) * pending**2, sizes)
    noise = _EPSILON_PER_ROW * min(tile, rows.count) * summed
    noise += (_SHIFT_EPSILON + _ROOT_EPSILON * rows.is_weighted) * sizes
    return np.stack(two_sum(*parts)), noise


def _tile_products(
    rows: DeviceRows, weighting: Weighting, scaling: DeviceScaling, sizes: np.ndarray, tile: int
) -> Iterator[tuple[Array, Array]]:
    """The products and the dithers of many tiles at once, since adding up takes many launches."""
    device, xp, width = rows.device, rows.device.xp, rows.width
    random, amplitudes = np.random.default_rng(0), device.put(sizes / scaling.pending)
    at_once = max(int(_PRODUCTS_SHARE * device_rows.BLOCK_VALUES) // (width * width), 1) * tile
    for first in range(0, rows.count, at_once):
        part = rows.part(first, min(first + at_once, rows.count))
        count = -(-part.count // tile)
        shifts = device.put(random.uniform(-1, 1, (count, 1))) * amplitudes
        shifts += scaling.deferred_shifts
        products = device.empty(count, width, width)
        for start, block in part.blocks(width * (1 if scaling.is_deferred else 3), tile):
            these = slice(start // tile, -(-(start + block.count) // tile))
            stack = block.scaled_tiles(scaling, shifts[these, None, :])
            if rows.is_weighted:
                stack *= tiles(device, xp.sqrt(block.scaled_weights(weighting.exponent)), tile)
            device.multiply_transposed(stack, products, these)
            del stack
        yield products, shifts - scaling.deferred_shifts
