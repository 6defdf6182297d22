"""The exact tier's passes over the rows of many groups: for moments, and for robust errors."""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.bulk.exact_solve import Factors, combination, coordinate, read_row
from truefit.kernels.bulk.stack import Stack, Work, add_row, value_at
from truefit.kernels.columns import FIRST_DATA
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import pair_product, pair_quotient, pair_sum
from truefit.kernels.lanes import prefetch

_LOOK_AHEAD = 8  # rows


@helper
def _row_in_turn(table: np.ndarray, order: np.ndarray, k: int) -> int:
    """order[k]. A later row is fetched meanwhile."""
    later = order[min(k + _LOOK_AHEAD, len(order) - 1)]
    for column in range(len(table)):
        prefetch(table[column].address + later * table[column].stride)
    return order[k]


@kernel
def sum_groups_exactly(
    table: np.ndarray, places: np.ndarray, order: np.ndarray, work: Work, out: Stack
) -> None:
    """Add the rows in `order`. `places` gives each row's place in the stack."""
    for k in range(len(order)):
        row = _row_in_turn(table, order, k)
        add_row(out, np.int64(places[row]), table, row, 1.0, np.int64(0), work)


class ScoreSums(NamedTuple):
    """For each group, twice: over the scores, and over the rows of leverage 1, which have none."""

    matrices: np.ndarray  # lower triangles, in orthonormal coordinates
    variances: np.ndarray  # of the kept parameters, summed as squares so that nothing cancels
    # Here both are over the scores: the greatest of [weight, predictors], and then of
    # [1 / (1 - leverage), -predictors].
    greatest: np.ndarray


@kernel
def sum_scores(
    table: np.ndarray,
    codes: np.ndarray,
    order: np.ndarray,
    stack: Stack,
    factors: Factors,
    loadings: np.ndarray,
    resolutions: np.ndarray,
    power: int,
    scratch: np.ndarray,
    out: ScoreSums,
) -> None:
    """Each squared score is divided by a `power` of 1 - leverage, unless that is within the
    group's resolution of zero. `loadings` has each parameter's orthonormal coordinates."""
    row, coordinates = scratch[:2], scratch[2]
    for k in range(len(order)):
        position = _row_in_turn(table, order, k)
        fit = np.int64(codes[position])
        read_row(stack, fit, table, position, row)
        rank, count = factors.ranks[fit], value_at(table, 1, position)[0]
        weight = math.ldexp(value_at(table, 0, position)[0], -stack.exponents[fit, 0])
        complement = 1.0, 0.0
        for i in range(rank):
            own = coordinate(factors, fit, i, row)
            coordinates[i] = own[0]
            if power:  # the factor's rows have unit length only to float64's precision
                scale = factors.inverses[fit, 0, i, i], 0.0
                pivot = factors.pivots[fit, 0, i], factors.pivots[fit, 1, i]
                length = pair_product(pair_product(scale, scale), pivot)
                square = pair_quotient(pair_product(own, own), length)
                complement = pair_sum(complement, pair_product(square, (-weight, 0.0)))
        which, squares = 1, weight
        if not power or complement[0] > resolutions[fit]:
            residual = combination(factors, fit, row, row.shape[1])[0]
            which, squares = 0, count * (weight * residual) ** 2 / complement[0] ** power
        for j in range(out.greatest.shape[2] if power and not which else 0):
            value = value_at(table, FIRST_DATA + j - 1, position)[0] if j else weight
            out.greatest[fit, 0, j] = max(out.greatest[fit, 0, j], value)
            out.greatest[fit, 1, j] = max(
                out.greatest[fit, 1, j], -value if j else 1 / complement[0]
            )
        for j in range(rank):
            change = 0.0
            for i in range(j, rank):
                change += loadings[fit, i, j] * coordinates[i]
                out.matrices[fit, which, i, j] += squares * coordinates[i] * coordinates[j]
            out.variances[fit, which, j] += squares * change * change
