"""A recurrence from the sums of a variable's powers: quick, but accurate only at low degrees."""

import numpy as np

from truefit.kernels.columns import SCRATCH, Columns, aligned
from truefit.kernels.extended import Pair
from truefit.kernels.lanes import LANES
from truefit.kernels.polynomials import power_sums

_MOST_CONDITION = 100  # of the matrix of sums, which is about how much their roundings grow
_MOST_SIZE = 6  # of that matrix, past which it is never so well conditioned


def as_pair(origin: float) -> Pair:
    return float(origin), float(origin - type(origin)(float(origin)))


def recurrence_from_powers(
    x: np.ndarray, frequencies: np.ndarray | None, origin: float, unit: float, size: int
) -> tuple[float, tuple[float, ...], tuple[float, ...]] | None:
    """The count, `size` centres and the spreads between them, by Golub and Welsch's formulas.

    `unit` is a power of 2 near the spread of x. None if the result would lose digits.
    """
    if size > _MOST_SIZE:
        return None
    columns, lanes = Columns([None, frequencies, x], 0, len(x)), np.zeros((2 * size, 2, LANES))
    power_sums(columns.table, len(x), as_pair(origin), 1 / unit, aligned(SCRATCH), lanes)
    if not np.isfinite(sums := lanes.sum(axis=2).sum(axis=1)).all() or not sums[::2].all():
        return None
    hankel = sums[np.add.outer(np.arange(size), np.arange(size + 1))]
    lengths = np.sqrt(hankel.diagonal())
    least, most = np.linalg.eigvalsh(hankel[:, :-1] / lengths / lengths[:, None])[[0, -1]]
    if least * _MOST_CONDITION < most:
        return None
    upper = np.linalg.solve(np.linalg.cholesky(hankel[:, :-1]), hankel)
    pivots = upper.diagonal()
    centres, spreads = np.diff(upper.diagonal(1) / pivots, prepend=0), pivots[1:] / pivots[:-1]
    return float(sums[0]), tuple((centres * unit).tolist()), tuple((spreads * unit).tolist())
