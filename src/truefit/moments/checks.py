"""Naming the bad value, once a kernel has found that there is one."""

from typing import NoReturn

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.kernels.columns import TILE


def refuse_non_finite(rows: Rows, start: int) -> None:
    """Raise for the first NaN or infinity, if any, in the tile of rows that begins at `start`."""
    tiles = [array[start : start + TILE] for array in (*rows.dense, *rows.responses)]
    with np.errstate(over="ignore"):
        tiles = [tile.astype(float) if tile.dtype.itemsize > 8 else tile for tile in tiles]
    if not tiles or (finite := np.column_stack([np.isfinite(tile) for tile in tiles])).all():
        return
    row, column = divmod(int(finite.argmin()), finite.shape[1])
    values = np.concatenate([np.ravel(tile[row]) for tile in tiles])
    positions = rows.dense_positions
    labels = [f"Column {rows.names[position]!r}" for position in positions]
    labels += [f"The response {name!r}" for name in rows.response_names]
    location = rows.locate(start + int(row))
    if np.isnan(values[column]):
        raise DataError(
            f"{labels[column]} is NaN (missing) at {location}. "
            "Remove such rows, or use truefit.lm, which drops them."
        )
    raise DataError(f"{labels[column]} is infinite at {location}.")


def refuse_weight(rows: Rows, row: int) -> NoReturn:
    if rows.weights is not None and not 0 <= rows.weights[row] < np.inf:
        raise DataError(
            f"The weight at {rows.locate(row)} is {rows.weights[row]}: "
            "weights must be finite and not negative."
        )
    assert rows.frequencies is not None
    raise DataError(
        f"The frequency at {rows.locate(row)} is {rows.frequencies[row]}: frequencies count rows, "
        "so they must be whole numbers and not negative."
    )
