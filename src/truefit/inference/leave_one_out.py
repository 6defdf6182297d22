"""Exact leave-one-out residuals of ridge regression, for many penalties in one pass.

Each is the ordinary residual over one minus the leverage. Both are the unpenalised figure plus what
the ridge takes from each principal direction, so neither is a difference of near equals. A row so
far out that rounding hides its share in the weak directions is refitted instead.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from truefit.base.partitions import Local
from truefit.base.rows import Rows
from truefit.inference.coordinates import whitening
from truefit.inference.deletion import Deletion, deletions
from truefit.inference.leverage import RowMetrics, in_parts
from truefit.inference.selection import without_rows
from truefit.model.combination import plain_product
from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.moments import Moments, batch_moments
from truefit.moments.factor import Factor
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.solvers.direct.penalised import Spectrum

_LEAST_SHARE = 1e-12  # of 1 - leverage over the strongest shrinkage, to leave ten digits


def leave_one_out(
    unpenalised: Sequence[Solution], rows: Rows, ridges: np.ndarray
) -> Iterator[np.ndarray]:
    """For consecutive runs of the fits' rows, residuals indexed by response, ridge and row."""
    all_metrics = [RowMetrics(each) for each in unpenalised]
    metrics, factor = all_metrics[0], all_metrics[0].factor
    spectrum, first, rank = Spectrum.of(factor), int(factor.intercept), metrics.rank
    rotation, shrinkage = np.eye(rank), np.zeros((len(ridges), rank))
    rotation[first:, first:] = spectrum.directions.T
    with np.errstate(over="ignore"):  # beside columns in extreme units, a ridge is all or nothing
        scaled = np.ldexp(ridges, -spectrum.exponent).clip(1e-290, 1e290)
    shrinkage[:, first:] = spectrum.shrinkage(scaled).T
    biases = [
        shrinkage * (rotation @ factor.effects(each.target)) @ rotation for each in unpenalised
    ]
    turn = _after_whitening(factor, np.vstack([rotation, *biases]))
    shares, units = np.vstack([np.ones(rank), shrinkage]), [each.line.unit for each in all_metrics]
    floors = _LEAST_SHARE * shrinkage.max(axis=1, initial=0)

    @functools.cache
    def deleted(which: int) -> dict[int, Deletion]:
        found = deletions(all_metrics[which], Local(lambda: [rows]), which)
        return {each.position: each for each in found}

    @functools.lru_cache(maxsize=4)
    def others(position: int) -> Moments:
        return batch_moments(without_rows(rows, np.array([position])))

    @functools.lru_cache(maxsize=len(ridges))
    def refit(position: int, ridge: float) -> list[Solution]:
        return solve_moments(others(position), factor.intercept, False, Ridge(float(ridge)))

    def of_part(part: Rows, span: slice) -> np.ndarray:
        values, (weights, counts) = turn(part), metrics.weights(part)
        sums = plain_product(shares, np.square(values[:rank], out=values[:rank]))
        sums *= weights
        out, released = values[rank:].reshape(len(all_metrics), len(ridges), -1), sums[1:]
        least = released.min(axis=0)
        for which, own in enumerate(all_metrics):
            one = part if len(all_metrics) == 1 else part.response(which)
            complement, residuals = 1 - sums[0], own.line.residual.of(one)[0]
            extremes = own.extremes(one, complement + least, residuals, weights, counts)
            is_interpolated = complement <= metrics.leverage_error
            complement[is_interpolated] = residuals[is_interpolated] = 0.0
            for at in extremes:
                if deletion := deleted(which).get(span.start + at):
                    complement[at] = deletion.complement
                    residuals[at] = deletion.complement and deletion.complement * deletion.error
            out[which] += residuals
            divisors = released + complement
            with np.errstate(all="ignore"):  # such a row is refitted below
                out[which] /= divisors
            out[which] *= units[which]
            for at in np.flatnonzero(complement + least < floors.max()).tolist():
                for k in np.flatnonzero(divisors[:, at] < floors):
                    line = refit(span.start + at, ridges[k])[which].line
                    out[which, k, at] = line.residuals(one.part(at, at + 1))[0]
        return out

    return in_parts(rows, metrics.mapping, of_part, rank + len(ridges) * (1 + len(all_metrics)))


def _after_whitening(factor: Factor, matrix: np.ndarray) -> Callable[[Rows], np.ndarray]:
    """From rows to a matrix times their coordinates, in one step where float64 allows."""
    mapping = whitening(factor)
    if not mapping.is_plain:
        return lambda rows: plain_product(matrix, mapping.of(rows))
    product = np.zeros((2, len(matrix), mapping.scaling.width))
    product[0] = plain_product(matrix, mapping.matrix[0])
    return replace(mapping, matrix=product).of
