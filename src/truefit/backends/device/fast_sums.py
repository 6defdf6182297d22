"""The fast tier: one batched float64 product for a block's tiles, added up without loss.

One product of a tall block with itself has a tiny result, which leaves most of a GPU idle, and
sums so long that equal values accumulate their roundings. Tiles cure both. As on the CPU, each is
multiplied by its own arbitrary *dither*, so that their errors are independent.
"""

import numpy as np

from truefit.backends.device.pairs import rounded
from truefit.backends.device.rows import DeviceRows, DeviceScaling, tiles
from truefit.kernels.extended import two_sum
from truefit.moments.scaling import Scaling, Weighting

# Adding a tile's equal terms one after another errs by up to 0.375 of this for each row.
_EPSILON_PER_ROW = 2.0**-53
# Shifting a value and taking a weight's root round alike in every tile, so no average helps.
_SHIFT_EPSILON = _ROOT_EPSILON = 2.0**-52
_MANY_TILES = 512


def tile_rows(rows: DeviceRows, most: int = 2048) -> int:
    """A power of two, long enough that a tile's product is much smaller than the tile. Few rows
    cost little either way, and get shorter tiles so that there are still many errors to average."""
    wanted = min(max(16 * rows.width, 256), max(rows.count // _MANY_TILES, rows.width, 16))
    return min(1 << (wanted - 1).bit_length(), most)


def fast_sums(
    rows: DeviceRows, weighting: Weighting, scaling: Scaling
) -> tuple[np.ndarray, np.ndarray]:
    """The cross-products of [1, columns], as square parts that add up, and each column's noise."""
    device, xp, width, tile = rows.device, rows.device.xp, rows.width, tile_rows(rows)
    on_device = DeviceScaling(device, scaling)
    dithers = device.put(np.random.default_rng(0).uniform(1, 2, (-(-rows.count // tile), 1, 1)))
    undo = 1 / (dithers * dithers)
    high, low = device.full(0.0, width, width), device.full(0.0, width, width)
    fourth_powers = device.full(0.0, width)
    copies = 1 if on_device.is_deferred else 3
    for start, block in rows.blocks(width * (copies + 2 * width / tile), tile):
        stack = tiles(device, block.scaled(on_device), tile)
        these = slice(start // tile, start // tile + stack.shape[0])
        factors = dithers[these, ...]
        if rows.is_weighted:
            factors = factors * tiles(
                device, xp.sqrt(block.scaled_weights(weighting.exponent)), tile
            )
        stack *= factors
        products = xp.matrix_transpose(stack) @ stack
        del stack
        products *= undo[these, ...]
        squares = xp.reshape(products, (-1, width * width))[:, :: width + 1]
        fourth_powers += xp.sum(squares * squares, axis=0)
        # By Cauchy-Schwarz, the tiles' entries add up to no more than the product of the norms.
        bounds = 2.5 * xp.sqrt(xp.sum(squares, axis=0))
        tops = rounded(products, bounds[:, None] * bounds)
        products -= tops
        high, carry = two_sum(high, xp.sum(tops, axis=0))
        low += carry + xp.sum(products, axis=0)
        del products, tops, squares
    fetched, pending = (
        device.fetch(xp.concat([high, low, fourth_powers[None, :]])),
        on_device.pending,
    )
    parts = fetched[:-1].reshape(2, width, width) * pending * pending[:, None]
    noise = _EPSILON_PER_ROW * min(tile, rows.count) * np.sqrt(fetched[-1]) * pending**2
    return parts, noise + (_SHIFT_EPSILON + _ROOT_EPSILON * rows.is_weighted) * parts[0].diagonal()
