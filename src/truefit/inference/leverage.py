"""Rows in orthonormal coordinates, beside their residuals: what every pass for inference reads."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.inference.coordinates import whitening
from truefit.inference.selection import take_rows
from truefit.inference.sparse_basis import SparseBasis
from truefit.inference.statistics import residual_noise
from truefit.model.combination import Combinations, plain_product
from truefit.model.solution import Solution
from truefit.moments.factor import Factor

Result = TypeVar("Result")

_ROW_OVERHEAD = 200  # of the arithmetic that follows a mapping, in multiply-adds
_ENTRY_WORK = 40  # of a sparse entry in one combination, likewise
_MARGIN = 1e9  # of a figure over its possible error, to leave eight digits
_TYPICAL = 0.1  # of the moments' bound on their noise
# No more than a few rows for each parameter can be this extreme. It is not a simple fraction,
# which rows could equal, to fall on either side by rounding.
_WIDEST = 0.3679
_HIGH_LEVERAGE = 0.9
_NEARLY_ONE = 1e-8  # 1 - leverage, below which it has fewer than eight digits
_LEAST_ERROR = 2.0**-50  # of a leverage


def values_per_row(rows: Rows) -> int:
    """That are stored, on average, with the constant."""
    entries = rows.sparse.starts[-1] - rows.sparse.starts[0] if rows.sparse else 0
    return 1 + rows.dense_count + math.ceil(entries / max(rows.count, 1))


def in_parts(
    rows: Rows, mapping: Combinations, task: Callable[[Rows, slice], Result], held: int = 0
) -> Iterator[Result]:
    """A task's results on runs of rows, of which `held` values each fit in the cache."""
    held = max(held, 8 if mapping.is_plain else len(mapping.matrix[0]))
    work = mapping.row_work
    if rows.sparse is not None:
        work = _ENTRY_WORK * values_per_row(rows) * len(mapping.matrix[0])
    work += _ROW_OVERHEAD + 4 * held
    spans = threads.spans(rows.count, work, most=max((1 << 18) // held, 1024))
    if len(spans) == 1:
        return iter([task(rows, slice(0, rows.count))])
    return threads.in_order(lambda *span: task(rows.part(*span), slice(*span)), spans)


class Leverage:
    """xᵀ·(XᵀWX)⁻¹·x for rows x: the squared length of their orthonormal coordinates."""

    def __init__(self, factor: Factor) -> None:
        self._factor = factor

    @cached_property
    def whitening(self) -> Combinations:
        return whitening(self._factor)

    @cached_property
    def basis(self) -> SparseBasis:
        return SparseBasis(self._factor)

    def squared_lengths(self, rows: Rows, weights: Any = 0.0) -> np.ndarray:
        """Given the rows' weights, 1 - leverage keeps its digits too."""
        if rows.sparse is None or not len(self._factor.kept):
            return self._by_coordinates(rows)
        lengths, is_unsure = self.basis.squared_length.of(self.basis.entries(rows))
        if len(again := np.flatnonzero(is_unsure | (lengths * weights > _HIGH_LEVERAGE))):
            lengths[again] = self._by_coordinates(take_rows(rows, again))
        return lengths

    def _by_coordinates(self, rows: Rows) -> np.ndarray:
        rank = len(self._factor.kept)
        return self.whitening.of(rows, rank)[0] if rank else np.zeros(rows.count)


class RowMetrics:
    """Measures rows against a direct fit, and tells those that float64 cannot measure.

    Such an *extreme* row has a leverage near 1, or makes up nearly all of the sum of squares.
    Either way, what the other rows contribute is lost in a difference. See `deletion`.
    """

    def __init__(self, solution: Solution, *, minds_squares: bool = False) -> None:
        assert solution.factor is not None
        self.factor, self.sums = solution.factor, solution.sums
        self.rank, self.df = len(self.factor.kept), solution.df_resid
        self.absorbed = absorbed = solution.absorbed
        self.parameters = self.rank + (absorbed.rank if absorbed else 0)
        # Effects that are nested in the clusters take nothing from the variation between those.
        self.cluster_df = self.df + (absorbed.rank - absorbed.cluster_rank if absorbed else 0)
        self.needs_squares = minds_squares and self.df > 1 and not self.sums.is_perfect
        self._solution, self.line = solution, solution.line
        self.leverage = Leverage(self.factor)
        # A close fit needs precise residuals, which must not make the coordinates as slow.
        self._is_joint = self.line.residual.is_plain or not self.factor.is_well_conditioned

    @cached_property
    def mapping(self) -> Combinations:
        """From a row to its coordinates, and where that costs no more, to its residual."""
        coordinates = self.leverage.whitening
        return coordinates.above(self.line.residual) if self._is_joint else coordinates

    def coordinates(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The rows' coordinates, as columns, and their residuals."""
        values = self.mapping.of(rows)
        return values[: self.rank], self._residuals(rows, values)

    def lengths(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The squared lengths of the rows' coordinates, and their residuals."""
        if rows.sparse is not None:
            lengths = self.leverage.squared_lengths(rows, self.weights(rows)[0])
            return lengths, self.line.residual.of(rows)[0]
        values = self.mapping.of(rows, self.rank)
        lengths = values[0] if self.rank else np.zeros(rows.count)
        if self.absorbed:
            lengths = lengths + self.of_effects(rows)
        return lengths, self._residuals(rows, values)

    def of_effects(self, rows: Rows) -> Any:
        """What an absorbed factor adds to the rows' squared lengths."""
        return (
            self.absorbed.squared_lengths(rows, self.sums.weight_exponent) if self.absorbed else 0
        )

    def _residuals(self, rows: Rows, values: np.ndarray) -> np.ndarray:
        return values[-1] if self._is_joint else self.line.residual.of(rows)[0]

    def weights(self, rows: Rows) -> tuple[Any, Any]:
        """Each row's weight, which is 0 if it is not an observation, and its frequency."""
        if not rows.weighting:
            return 2.0**-self.sums.weight_exponent, 1.0
        weights, counts = rows.scaled_weights(self.sums.weight_exponent)
        return weights * (counts > 0), counts

    @cached_property
    def leverage_error(self) -> float:
        """A leverage this close to 1 cannot be told from it."""
        return 4 * self.factor.error_bound

    def extremes(
        self, rows: Rows, complement: np.ndarray, residuals: np.ndarray, weights: Any, counts: Any
    ) -> np.ndarray:
        """The positions of the extreme rows, given 1 - leverage."""
        if self.absorbed:
            # Demeaned rows cannot be refitted without one, so its leverage is taken to be 1.
            least = max(_NEARLY_ONE, 100 * self.leverage_error)
            is_alone = 1 - weights * self.of_effects(rows) < least
            return np.flatnonzero((complement < least) & (counts == 1) & ~is_alone & (self.df > 0))
        sums, factor = self.sums, self.factor
        if self.needs_squares:
            unsure = min(_MARGIN * self._residual_noise / sums.residual, _WIDEST)
            complement = complement * (1 - unsure) - residuals**2 * (weights / sums.residual)
        if not self.df or not complement.min(initial=1) < self.least_complement(
            self.leverage_error
        ):
            return np.zeros(0, np.intp)
        found = np.flatnonzero(
            (complement < self.least_complement(self.leverage_error)) & (counts == 1)
        )
        if (complement[found] < self.least_complement(_LEAST_ERROR)).all():
            return found
        # That bound is for the worst direction, and would flag every row of a near-square table.
        coordinates = self.coordinates(take_rows(rows, found))[0]
        squared_loadings = plain_product(factor.inverse[0].T, coordinates) ** 2
        squared_loadings *= np.broadcast_to(weights, rows.count)[found]
        moments = factor.moments
        squares, noise = (
            np.einsum("i,ij->j", each[factor.kept], squared_loadings)
            for each in (moments.squares, moments.noise * _TYPICAL)
        )
        noise += _TYPICAL * moments.relative_error
        rounding = _LEAST_ERROR + 2.0**-52 * np.sqrt(squares) * self.mapping.is_plain
        return found[
            complement[found] < self.least_complement(noise + factor.epsilon * squares + rounding)
        ]

    def least_complement(self, bound: Any) -> Any:
        """The smallest 1 - leverage that leaves eight digits, given the error of a leverage."""
        # A residual shrinks with the root of 1 - leverage, and its error does not.
        error = bound * self._residual_noise
        error += 2.0**-104 * abs(self.sums.explained) * self.line.residual.is_plain
        error *= self.df / (self.sums.residual or math.inf)
        return np.minimum(_MARGIN * bound + _MARGIN**2 * error, _WIDEST)

    @cached_property
    def _residual_noise(self) -> float:
        """What the moments' roundings do to the residual sum of squares."""
        return _TYPICAL * residual_noise(self._solution)
