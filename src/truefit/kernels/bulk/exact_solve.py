"""The exact tier for many fits: a single fit's own kernels, run on each of a stack of moments."""

import math
from typing import NamedTuple

import numpy as np

from truefit.kernels.bulk.fast_solve import ALIASED, DETERMINED, Estimates
from truefit.kernels.bulk.stack import Stack, clear, shifted, value_at
from truefit.kernels.cholesky import (
    ColumnNorms,
    column_tolerance,
    factorise,
    fill_norms,
    normalise,
)
from truefit.kernels.columns import FIRST_DATA
from truefit.kernels.combine import to_user_units
from truefit.kernels.compiled import helper, kernel
from truefit.kernels.extended import Pair, pair_product, pair_sum
from truefit.kernels.regression import Workspace, regress, workspace
from truefit.kernels.triangle import SLACK, row_start

_MOST_PENALTY_EXPONENT = 200  # past which a slope is inversely proportional to its penalty


class Requests(NamedTuple):
    """What is asked of each fit in a stack."""

    intercept: bool
    roundings: np.ndarray  # of each column
    ridge: float
    nobs: np.ndarray
    # The true weights are those summed over 2**(whole + fraction), which is a half-life's decay.
    wholes: np.ndarray
    fractions: np.ndarray
    orders: np.ndarray  # in which to take the columns
    choices: np.ndarray  # see `factorise`


class Factors(NamedTuple):
    """As the fields of a `Factor`, with the fit on each array's first axis."""

    ranks: np.ndarray
    kept: np.ndarray
    spreads: np.ndarray
    tolerances: np.ndarray
    inverses: np.ndarray
    pivots: np.ndarray  # D, as pairs
    origins: np.ndarray  # the orthonormal coordinates of a row of zeros
    relations: np.ndarray  # each with its residuals' norm last
    coefficients: np.ndarray
    squares: np.ndarray  # residual and explained


def new_factors(count: int, width: int, parameters: int) -> Factors:
    shapes = [(width,), (width,), (2, parameters, parameters + SLACK), (2, parameters)]
    shapes += [(parameters,), (parameters, parameters), (2, width), (2,)]
    return Factors(
        np.zeros(count, np.int64),
        np.zeros((count, parameters), np.int64),
        *(np.zeros((count, *shape)) for shape in shapes),
    )


class Scratch(NamedTuple):
    lower: np.ndarray
    covariance: np.ndarray
    penalties: np.ndarray
    noise: np.ndarray  # zeros, since no bounds are wanted
    units: np.ndarray  # each column's exponent, as its slope sees it
    row: np.ndarray  # pairs
    params: np.ndarray
    regression: Workspace


def new_scratch(width: int, parameters: int) -> Scratch:
    padded = parameters + SLACK
    return Scratch(
        np.zeros((2, parameters + 2, padded)),
        np.zeros((parameters, padded)),
        np.zeros(width),
        np.zeros(width),
        np.zeros(width, np.int64),
        np.zeros((2, width)),
        np.zeros(width),
        workspace(width),
    )


@helper
def _penalise(
    stack: Stack, fit: int, requests: Requests, norms: ColumnNorms, units: np.ndarray
) -> None:
    """A constant column gets no penalty, so that it is still found and set aside."""
    ridge, own = math.frexp(requests.ridge * 2.0 ** requests.fractions[fit])
    own += requests.wholes[fit] - stack.exponents[fit, 0]
    for j in range(len(units)):
        units[j], norms.penalties[j] = stack.exponents[fit, j], 0.0
        if ridge and 0 < j < len(units) - 1 and norms.spreads[j] > 2 * norms.tolerances[j]:
            exponent = own - 2 * units[j]
            excess = max(exponent - _MOST_PENALTY_EXPONENT, 0)
            norms.penalties[j] = math.ldexp(ridge, max(exponent - excess, -2000))
            units[j] += min(excess, 5000)


@helper
def coordinate(factors: Factors, fit: int, i: int, row: np.ndarray) -> Pair:
    """The i-th orthonormal coordinate of a scaled and shifted row of pairs."""
    total = 0.0, 0.0
    for k in range(i + 1):
        j, entry = (
            factors.kept[fit, k],
            (factors.inverses[fit, 0, i, k], factors.inverses[fit, 1, i, k]),
        )
        total = pair_sum(total, pair_product(entry, (row[0, j], row[1, j])))
    return total


@helper
def combination(factors: Factors, fit: int, row: np.ndarray, columns: int) -> Pair:
    """The fitted value from the predictors, or with the response too, minus the residual."""
    total = 0.0, 0.0
    for j in range(columns):
        own = factors.coefficients[fit, 0, j], factors.coefficients[fit, 1, j]
        total = pair_sum(total, pair_product(own, (row[0, j], row[1, j])))
    return total


@helper
def read_row(stack: Stack, fit: int, table: np.ndarray, position: int, row: np.ndarray) -> None:
    row[0, 0], row[1, 0] = 1.0, 0.0
    for j in range(1, len(table) - 1):
        value = value_at(table, FIRST_DATA + j - 1, position)
        exponent, shift = stack.exponents[fit, j], stack.shifts[fit, j]
        is_zero = not (shift or stack.grams[fit, 0, row_start(j) + j])  # and so has no scale
        row[0, j], row[1, j] = shifted(value, 0 if is_zero else exponent, shift)


@kernel
def solve_stack(
    stack: Stack, requests: Requests, factors: Factors, scratch: Scratch, out: Estimates
) -> None:
    """`factors` starts as zeros, and the estimates as NaN."""
    last, parameters = stack.shifts.shape[1] - 1, requests.orders.shape[1]
    lower, covariance, units, row = scratch.lower, scratch.covariance, scratch.units, scratch.row
    for fit in range(len(stack.grams)):
        gram, shifts, inverse = stack.grams[fit], stack.shifts[fit], factors.inverses[fit]
        out.status[fit] = ALIASED
        if not gram[0, 0]:
            continue
        norms = ColumnNorms(factors.spreads[fit], factors.tolerances[fit], scratch.penalties)
        fill_norms(gram, shifts, requests.roundings, requests.intercept, norms)
        _penalise(stack, fit, requests, norms, units)
        clear(lower[0])
        clear(lower[1])
        clear(covariance)
        kept, vector = factors.kept[fit], factors.coefficients[fit]
        columns = requests.orders[fit], np.int64(0), parameters, requests.choices[fit]
        outputs = kept, lower, inverse, factors.relations[fit]
        rank = factorise(gram, norms, *columns, np.bool_(True), np.int64(0), *outputs)
        normalise(rank, lower, inverse, covariance)
        factor = norms, kept[:rank], inverse, covariance
        residual, explained = regress(
            gram, scratch.noise, *factor, last, last, requests.intercept, vector, scratch.regression
        )[:2]
        to_user_units(vector, units, shifts, scratch.params)

        df = float(requests.nobs[fit] - rank)
        for k in range(rank):
            df += covariance[k, k] * norms.penalties[kept[k]]
            factors.pivots[fit, 0, k], factors.pivots[fit, 1, k] = lower[0, -1, k], lower[1, -1, k]
        variance = residual / df if df > 0 else math.nan
        factors.ranks[fit], factors.squares[fit, 0], factors.squares[fit, 1] = (
            rank,
            residual,
            explained,
        )
        out.status[fit] = DETERMINED if rank == parameters else ALIASED
        out.r2[fit] = explained / (residual + explained)
        half, odd = divmod(max(stack.exponents[fit, 0] - requests.wholes[fit], -10_000), 2)
        root = math.sqrt(variance * 2.0 ** (odd - requests.fractions[fit]))
        out.sigma[fit] = math.ldexp(root, units[last] + half)

        for j in range(last):
            row[0, j], row[1, j] = -shifts[j] if j else 1.0, 0.0
        for k in range(rank):
            j, own = kept[k], covariance[k, k]
            if j == 0:  # the intercept is the fitted value at zero
                own = 0.0
                for i in range(rank):
                    factors.origins[fit, i] = coordinate(factors, fit, i, row)[0]
                    own += factors.origins[fit, i] ** 2
            out.params[j, fit] = scratch.params[j]
            out.se[j, fit] = math.ldexp(
                math.sqrt(variance * own), units[last] - (units[j] if j else 0)
            )


@helper
def _keeps_relations(
    stack: Stack, requests: Requests, factors: Factors, fit: int, row: np.ndarray
) -> bool:
    """Whether a row's aliased columns follow from the others as they did in the fit, to within
    its own roundings and the relation's error at its distance from the data."""
    rank, kept, distance = factors.ranks[fit], factors.kept[fit], 0.0
    for i in range(rank):
        distance += coordinate(factors, fit, i, row)[0] ** 2
    met = 0
    for position, column in enumerate(requests.orders[fit]):
        if met < rank and column == kept[met]:
            met += 1
            continue
        gap = allowed = 0.0
        for k in range(-1, met):
            j, multiple = (
                (column, -1.0) if k < 0 else (kept[k], factors.relations[fit, position - met, k])
            )
            size = abs(row[0, j] + stack.shifts[fit, j])
            rounding = column_tolerance(requests.roundings[j], size, abs(row[0, j]))
            gap += multiple * row[0, j]
            allowed += abs(multiple) * (rounding + factors.tolerances[fit, j] * math.sqrt(distance))
        if not abs(gap) - 2 * allowed <= 0:
            return False
    return True


@kernel
def predict_stack(
    stack: Stack,
    requests: Requests,
    factors: Factors,
    table: np.ndarray,
    positions: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each fit's prediction for a row of a table of predictors, where the fit determines it."""
    last = stack.shifts.shape[1] - 1
    for fit in range(len(positions)):
        read_row(stack, fit, table, positions[fit], row)
        is_whole = requests.ridge or factors.ranks[fit] == requests.orders.shape[1]
        if stack.grams[fit, 0, 0] and (
            is_whole or _keeps_relations(stack, requests, factors, fit, row)
        ):
            fitted = combination(factors, fit, row, last)
            total = pair_sum(fitted, (stack.shifts[fit, last], 0.0))[0]
            out[fit] = math.ldexp(total, stack.exponents[fit, last])
