"""The penalised sum of squares as a function of the slopes, evaluated by passes over the rows.

The intercept is always the best one for the slopes, which centres the columns without filling them.
"""

import copy
import functools
import operator

import numpy as np

from truefit.base.errors import require_observations
from truefit.base.partitions import Local, Partitions
from truefit.base.rows import Rows, joined
from truefit.kernels.cholesky import column_tolerance
from truefit.kernels.sparse_rows import finish_product, inner
from truefit.model.combination import Line
from truefit.model.solution import Sums
from truefit.model.source import Ability, Source
from truefit.moments.scaling import Scaling
from truefit.solvers.iterative.descriptives import Descriptives, describe
from truefit.solvers.iterative.scaled_block import Layout, Product, ScaledBlock


class Quadratic:
    """Slopes are on the scaled columns, and in the `Layout`'s slots, as are the arrays here."""

    def __init__(self, source: Source, which: int, ridge: float, as_given: bool = False) -> None:
        """`as_given` is for textbook descent: no column is shifted, left out or set aside."""
        self._as_given, self.ridge = as_given, ridge
        self.has_formula = source.designs[0].formula is not None
        self.intercept, partitions = source.designs[0].intercept, _partitions(source)
        found = partitions.fold(functools.partial(_describe, which), Descriptives.merge)
        self.descriptives, self.weighting = found, found.weighting
        require_observations(self.weighting.nobs)
        weight_exponent = self.weighting.exponent
        measured = found.scaling.with_zeros_unscaled().unshifted(as_given or not self.intercept)
        self.scaling = measured.for_ridge(ridge, weight_exponent, slice(1, -1))
        layout = _layout(found, self.scaling, keep_empty=as_given)
        self.columns = columns = layout.columns  # of each slot, among [1, predictors, response]
        by_slot, self.counts = self.scaling[columns], found.counts[columns]
        self.penalties = by_slot.penalties(ridge, weight_exponent)
        squares = self._take(partitions.prepared(functools.partial(_block, layout, which)))
        self.decay = float(np.ldexp(ridge / self.weight, -weight_exponent))  # ridge / Σ w
        uncentred = np.sqrt(squares + by_slot.shifts**2 * self.weight)
        self.tolerances = column_tolerance(found.roundings[columns], uncentred, self.spreads)
        # A constant column is set aside by a zero here. Squares that underflow are not constant.
        varies = self.spreads > np.maximum(2 * self.tolerances, np.sqrt(1e-13 * squares))
        self._scale(varies | (by_slot.exponents > measured.exponents[columns]))

    def over(self, blocks: Partitions, slots: np.ndarray, penalties: np.ndarray) -> "Quadratic":
        """On blocks that hold other columns in these slots: one for each penalty, then zeros."""
        other, varies = copy.copy(self), self.inverse_diagonal > 0
        other.penalties, other.tolerances = self.penalties.copy(), self.tolerances.copy()
        other.penalties[slots] = other.tolerances[slots] = varies[slots] = 0
        filled = slots[: len(penalties)]
        other.penalties[filled], varies[filled] = penalties, True
        other._take(blocks)
        other._scale(varies)
        return other

    def fitting(self, target: int | None) -> "Quadratic":
        """With another of the blocks' targets as the response, or with a response of zeros."""
        other = copy.copy(self)
        other._target = target
        other.level, other.total = (0.0, 0.0) if target is None else self._targets[target]
        return other

    def _take(self, blocks: Partitions) -> np.ndarray:
        """Learn the blocks' means and spreads. Returns each slot's sum of squares."""
        self.blocks, width = blocks, len(self.counts)
        self.work = blocks.fold(operator.attrgetter("work"), operator.add)
        sums, squares = blocks.fold(ScaledBlock.column_sums, operator.add)
        self.weight = float(sums[width])
        means = sums / self.weight * self.intercept
        centred = np.maximum(squares - means * sums, 0)
        self.means, self.spreads = means[:width], np.sqrt(centred[:width])
        self._targets = np.column_stack([means[width + 1 :], centred[width + 1 :]]).tolist()
        self._target: int | None = 0
        self.level, self.total = self._targets[0]
        return squares[:width]

    def _scale(self, varies: np.ndarray) -> None:
        self.inverse_diagonal = 1 / np.where(varies, self.spreads**2 + self.penalties, np.inf)

    def curvature(self, direction: np.ndarray) -> tuple[np.ndarray, float]:
        """Half the Hessian times a direction, and that times the direction."""
        product, squares, penalty = self._product(direction, -inner(self.means, direction), None)
        return product, squares + penalty

    def measure(self, slopes: np.ndarray, constant: float | None = None) -> tuple[np.ndarray, Sums]:
        """Half the gradient, and the sums of squares. A given intercept is for the sums alone."""
        gradient, residual, penalty = self._product(
            slopes, self.constant(slopes) if constant is None else constant, self._target
        )
        sums = Sums(
            residual,
            self.total - residual,
            penalty,
            self.weight,
            int(self.scaling.exponents[-1]),
            *self.weighting,
        )
        return gradient, sums

    def constant(self, slopes: np.ndarray) -> float:
        return self.level - inner(self.means, slopes)

    def combination(self, slopes: np.ndarray) -> np.ndarray:
        """Coefficients on [1, predictors]: these slopes, and the best intercept for them."""
        return self.line(slopes).coefficients[0, :-1]

    def squared_norm(self, gradient: np.ndarray) -> float:
        """Of a gradient, on standardised columns, which no change of units alters."""
        return inner(gradient * self.inverse_diagonal, gradient)

    def line(self, slopes: np.ndarray, constant: float | None = None) -> Line:
        coefficients = np.zeros((2, self.scaling.width))
        coefficients[0, self.columns] = slopes
        coefficients[0, [0, -1]] = self.constant(slopes) if constant is None else constant, -1.0
        return Line(coefficients, self.scaling)

    def slopes_of(self, params: np.ndarray) -> np.ndarray:
        """From parameters in the user's units."""
        slopes = np.concatenate([[0.0] * (not self.intercept), params])
        columns, exponents = self.columns, self.scaling.exponents
        with np.errstate(over="ignore"):
            scaled = np.ldexp(slopes[columns], exponents[columns] - exponents[-1])
        return scaled if self._as_given else scaled * (self.inverse_diagonal > 0)

    def _product(
        self, vector: np.ndarray, constant: float, target: int | None
    ) -> tuple[np.ndarray, float, float]:
        call = operator.methodcaller("product", vector, constant, target)
        product, total, squares = self.blocks.fold(call, Product.merge)
        product = np.require(product, requirements="W")  # one from another process may not be
        return product, squares, finish_product(vector, self.means, total, self.penalties, product)


def _partitions(source: Source) -> Partitions:
    if not source.can(Ability.BLOCKS):
        return source.partitions()
    rows = joined(source.blocks())
    return Local(lambda: [rows])


def _one_response(which: int, rows: Rows) -> Rows:
    return rows.response(which) if len(rows.response_names) > 1 else rows


def _describe(which: int, rows: Rows) -> Descriptives:
    return describe(_one_response(which, rows))


def _block(layout: Layout, which: int, rows: Rows) -> ScaledBlock:
    return ScaledBlock(layout, _one_response(which, rows))


def _layout(found: Descriptives, scaling: Scaling, keep_empty: bool) -> Layout:
    counts = found.counts[1:-1]
    rarity = (65535 - np.minimum(counts, 65535)).astype(np.uint16)
    columns = 1 + np.argsort(rarity, kind="stable")
    columns = columns if keep_empty else columns[: np.count_nonzero(counts)]
    slots = np.zeros(scaling.width, np.int32)
    slots[columns] = np.arange(len(columns))
    return Layout(scaling, found.weighting.exponent, slots, columns)
