"""The fit without each extreme row, made from the other rows so that nothing cancels.

The usual shortcuts divide by 1 - leverage, which for a far outlier is all rounding.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truefit.base.partitions import Partitions
from truefit.base.rows import Rows, joined
from truefit.inference.coordinates import exact_product, scaled_pairs, whitening
from truefit.inference.leverage import RowMetrics, in_parts
from truefit.inference.selection import dense_columns, take_rows, without_rows
from truefit.kernels.combine import absorb_shifts
from truefit.model.solution import line_of
from truefit.moments import Moments, batch_moments
from truefit.moments.factor import Factor
from truefit.moments.factorising import factorise
from truefit.moments.summing import sum_rows

_LEAST_COMPLEMENT = 1e-250  # below which its products would leave float64's range
_FEW = 2  # extreme rows, up to which a fit without each costs no more than one on them all
_NEAREST, _ERROR = (
    1e-10,
    1e-9,
)  # the least 1 - leverage, and the most error, taken from a fit on them all


class Deletion(NamedTuple):
    """What leaving out one row shows, on the scales of the whole fit."""

    position: int  # among the rows read
    row: Rows
    complement: float = 0.0  # 1 - leverage, which is 0 if the others cannot determine the fit
    error: float = math.nan  # of the others' prediction for it
    squares: float = math.nan  # the others' residual sum of squares
    dfbeta: np.ndarray | None = None  # what it adds to the coefficients on unshifted columns


class _Split(NamedTuple):
    length: int
    totals: np.ndarray  # of the observations, their leverages and their squared residuals
    others: Moments
    positions: np.ndarray
    extremes: list[Rows]

    def merge(self, other: "_Split") -> "_Split":
        return _Split(
            self.length + other.length,
            self.totals + other.totals,
            self.others.merge(other.others),
            np.concatenate([self.positions, other.positions + self.length]),
            self.extremes + other.extremes,
        )


def deletions(
    metrics: RowMetrics, partitions: Partitions, response: int | None = None
) -> list[Deletion]:
    """One for each extreme row, in one pass. There are none if these are not the fit's own rows."""
    split = partitions.fold(functools.partial(_split, metrics, response), _Split.merge)
    sums = metrics.sums
    tolerance = np.array([0, 0, 1e-9 * abs(sums.explained) + 1e-28 * sums.weight])
    expected = [float(sums.nobs), metrics.parameters, sums.residual]
    if not split.extremes or not np.allclose(split.totals, expected, rtol=1e-6, atol=tolerance):
        return []
    rows = _stacked(split.extremes)
    if metrics.absorbed:  # where only rows of leverage 1 count as extreme
        return [Deletion(int(at), rows.part(k, k + 1)) for k, at in enumerate(split.positions)]
    return list(_each_left_out(metrics, split.others, rows, split.positions, rows.count > _FEW))


def _split(metrics: RowMetrics, response: int | None, rows: Rows) -> _Split:
    rows = rows if response is None else rows.response(response)

    def of_part(part: Rows, span: slice) -> tuple[np.ndarray, np.ndarray]:
        (lengths, residuals), (weights, counts) = metrics.lengths(part), metrics.weights(part)
        observed = np.broadcast_to(counts * (weights > 0), part.count)
        terms = observed, observed * weights * lengths, observed * weights * residuals**2
        found = metrics.extremes(part, 1 - weights * lengths, residuals, weights, counts)
        return span.start + found, np.sum(terms, axis=1)

    found, totals = zip(*in_parts(rows, metrics.mapping, of_part), strict=True)
    positions, others, extremes = np.concatenate(found), rows, []
    if len(positions):
        others, extremes = without_rows(rows, positions), [take_rows(rows, positions)]
    return _Split(rows.count, np.sum(totals, axis=0), batch_moments(others), positions, extremes)


def _stacked(blocks: list[Rows]) -> Rows:
    """A few rows as one block. They stay sparse if all their blocks are so in the same columns."""
    dense: list[Any] = [each.positions for each in blocks]
    is_alike = all(each.sparse for each in blocks) and all(
        np.array_equal(dense[0], own) for own in dense
    )
    return joined(blocks if is_alike else map(_by_columns, blocks))


def _by_columns(rows: Rows) -> Rows:
    """With an array for each column."""
    columns = dense_columns(rows)
    response = [rows.responses[0].ravel()]
    own = Rows(rows.count, rows.names, columns, response, rows.response_names, rows.weights)
    return replace(own, effects=rows.effects)


def _each_left_out(
    metrics: RowMetrics, others: Moments, rows: Rows, positions: np.ndarray, tries_all: bool = False
) -> Iterator[Deletion]:
    """By halves, so that many rows that each determine a parameter need one factorisation."""
    factor = _factor(metrics, others) if others.nobs else None
    if (len(factor.kept) if factor else 0) + rows.count <= metrics.rank:
        yield from (Deletion(int(at), rows.part(k, k + 1)) for k, at in enumerate(positions))
    elif factor and rows.count == 1:
        yield _left_out(metrics.factor, factor, rows, int(positions[0]))
    elif tries_all:
        found = list(_by_indicators(metrics, others, rows, positions))
        yield from filter(None, found)
        if len(rest := np.flatnonzero([each is None for each in found])):
            others = others.merge(batch_moments(without_rows(rows, rest)))
            yield from _each_left_out(metrics, others, take_rows(rows, rest), positions[rest])
    else:
        middle = rows.count // 2
        first, second = rows.part(0, middle), rows.part(middle, rows.count)
        yield from _each_left_out(
            metrics, others.merge(batch_moments(second)), first, positions[:middle]
        )
        yield from _each_left_out(
            metrics, others.merge(batch_moments(first)), second, positions[middle:]
        )


def _factor(metrics: RowMetrics, moments: Moments) -> Factor:
    """On the whole fit's columns and scales, but about these rows' own means."""
    whole, own = metrics.factor, metrics.line.scaling.width
    exponents = np.pad(metrics.line.scaling.exponents, (0, moments.width - own))
    scaling = moments.centred().scaling.with_exponents(exponents).unshifted(not whole.intercept)
    scaling.shifts[own:] = 0.0  # any indicators stay as they are
    return factorise(moments.about(scaling), whole.intercept, whole.kept)


def _by_indicators(
    metrics: RowMetrics, others: Moments, rows: Rows, positions: np.ndarray
) -> Iterator[Deletion | None]:
    """From one precise fit on all the rows, or None for a row that is too extreme even for that.

    A row's indicator, regressed on the columns, leaves its weight times 1 - leverage, and has the
    coefficients by which the row's error changes the fit.
    """
    count, target = rows.count, others.width - 1
    marked = replace(
        rows, responses=[*rows.responses, np.eye(count)], response_names=[""] * (1 + count)
    )
    unmarked = others.rearranged(np.r_[: others.width, [-1] * count], others.predictors)
    factor = _factor(metrics, unmarked.merge(sum_rows(marked, exact=True, pair_responses=False)))
    moments, fit = factor.moments, factor.solve(target)
    is_sure = metrics.sums.is_perfect or fit.residual_error * metrics.df <= _ERROR * fit.residual
    if not is_sure or len(factor.kept) < metrics.rank:
        yield from [None] * count
        return
    residuals = line_of(moments, target, fit.coefficients).residual.of(rows)[0]
    weights = rows.row_weights(moments.weight_exponent)
    for k, (weight, residual) in enumerate(zip(weights, residuals, strict=True)):
        own = factor.solve(target + 1 + k)
        loadings = own.coefficients[:, :target]
        tolerance = (
            4 * np.abs(loadings[0]) @ factor.tolerances[:target]
        )  # within which it may be aliased
        if not own.residual > max(_NEAREST * weight, own.residual_error / _ERROR, tolerance**2):
            yield None
            continue
        complement = own.residual / weight
        error = residual / complement
        squares = fit.residual - own.residual * error**2
        squares_error = (
            2 * (fit.residual_error + own.residual_error * error**2) + 2.0**-51 * fit.residual
        )
        if metrics.needs_squares and squares_error > _ERROR * squares:
            yield None
            continue
        dfbeta = scaled_pairs(loadings, error)[:, None].copy()
        absorb_shifts(dfbeta, moments.scaling.shifts[:target])
        squares = max(squares, 0.0) * _weight_scale(moments, metrics.factor)
        yield Deletion(
            int(positions[k]), rows.part(k, k + 1), complement, error, squares, dfbeta[:, 0]
        )


def _left_out(whole: Factor, factor: Factor, row: Rows, position: int) -> Deletion:
    moments, mapping = factor.moments, whitening(factor)
    coordinates = mapping.pairs_of(row)[0, :, 0]
    with np.errstate(over="ignore"):
        weight = np.ravel(row.scaled_weights(moments.weight_exponent)[0])[0]
        complement = float(1 / (1 + weight * (coordinates @ coordinates)))
    if not complement > _LEAST_COMPLEMENT:
        return Deletion(position, row)
    regression = factor.solve(target := moments.width - 1)
    error = float(line_of(moments, target, regression.coefficients).residual.of(row)[0, 0])
    loadings = coordinates * (weight * complement * error)
    dfbeta = exact_product(mapping.matrix.swapaxes(1, 2), loadings[None]).swapaxes(1, 2).copy()
    absorb_shifts(dfbeta, mapping.scaling.shifts)
    squares = regression.residual * _weight_scale(moments, whole)
    return Deletion(position, row, complement, error, squares, dfbeta[:, 0])


def _weight_scale(moments: Moments, whole: Factor) -> float:
    return 2.0 ** (moments.weight_exponent - whole.moments.weight_exponent)
