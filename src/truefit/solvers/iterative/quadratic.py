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
from truefit.kernels.survey import LEAST_EXPONENT
from truefit.model.combination import Line
from truefit.model.solution import Sums
from truefit.model.source import Ability, Source
from truefit.solvers.direct.penalised import least_exponent
from truefit.solvers.iterative.block import Block, Frame, Product
from truefit.solvers.iterative.extent import Extent, measure_extent


class Quadratic:
    """Slopes are in the frame's units and slots, as are the arrays here."""

    def __init__(self, source: Source, which: int, ridge: float, as_given: bool = False) -> None:
        """`as_given` is for textbook descent: no column is shifted, left out or set aside."""
        self._as_given, self.ridge = as_given, ridge
        self.intercept, partitions = source.designs[0].intercept, _partitions(source)
        self.extent = extent = partitions.fold(functools.partial(_extent, which), Extent.merge)
        require_observations(extent.nobs)
        self.frame = frame = _frame(extent, self.intercept and not as_given, as_given, ridge)
        self.counts = extent.counts[frame.columns]
        self.penalties = np.ldexp(
            ridge, -2 * frame.exponents[frame.columns] - frame.weight_exponent
        )
        squares = self._take(partitions.prepared(functools.partial(_block, frame, which)))
        self.decay = float(np.ldexp(ridge / self.weight, -frame.weight_exponent))  # ridge / Σ w
        uncentred = np.sqrt(squares + frame.shifts[frame.columns] ** 2 * self.weight)
        self.tolerances = column_tolerance(extent.roundings[frame.columns], uncentred, self.spreads)
        # A constant column is set aside by a zero here. Squares that underflow are not constant.
        varies = self.spreads > np.maximum(2 * self.tolerances, np.sqrt(1e-13 * squares))
        self._scale(varies | (frame.exponents > extent.exponents)[frame.columns])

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
        sums, squares = blocks.fold(Block.column_sums, operator.add).T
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
        extent = self.extent
        sums = Sums(
            residual,
            self.total - residual,
            penalty,
            self.weight,
            int(self.frame.exponents[-1]),
            extent.weight_exponent,
            extent.nobs,
            extent.log_weights,
        )
        return gradient, sums

    def constant(self, slopes: np.ndarray) -> float:
        return self.level - inner(self.means, slopes)

    def combination(self, slopes: np.ndarray) -> np.ndarray:
        """Coefficients on [1, predictors]: these slopes, and the best intercept for them."""
        return self.line(slopes).coefficients[0, :-1]

    def size(self, gradient: np.ndarray) -> float:
        """A gradient's squared norm on standardised columns, which no change of units alters."""
        return inner(gradient * self.inverse_diagonal, gradient)

    def line(self, slopes: np.ndarray, constant: float | None = None) -> Line:
        coefficients = np.zeros((2, len(self.frame.slots)))
        coefficients[0, self.frame.columns] = slopes
        coefficients[0, [0, -1]] = self.constant(slopes) if constant is None else constant, -1.0
        return Line(coefficients, self.frame.exponents, self.frame.shifts)

    def slopes_of(self, params: np.ndarray) -> np.ndarray:
        """From parameters in the user's units."""
        frame, slopes = self.frame, np.concatenate([[0.0] * (not self.intercept), params])
        with np.errstate(over="ignore"):
            scaled = np.ldexp(
                slopes[frame.columns], frame.exponents[frame.columns] - frame.exponents[-1]
            )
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


def _extent(which: int, rows: Rows) -> Extent:
    return measure_extent(_one_response(which, rows))


def _block(frame: Frame, which: int, rows: Rows) -> Block:
    return Block(frame, _one_response(which, rows))


def _frame(extent: Extent, shift: bool, keep_empty: bool, ridge: float) -> Frame:
    exponents, shifts = extent.exponents.copy(), extent.shifts * shift
    is_empty = exponents == LEAST_EXPONENT
    if ridge:
        exponents[1:-1] = np.maximum(exponents[1:-1], least_exponent(ridge, extent.weight_exponent))
    exponents[is_empty] = 0  # zeros have no scale, and this one cannot overflow
    rarity = (65535 - np.minimum(extent.counts[1:-1], 65535)).astype(np.uint16)
    columns = 1 + np.argsort(rarity, kind="stable")
    columns = columns if keep_empty else columns[: np.count_nonzero(extent.counts[1:-1])]
    slots = np.zeros(len(exponents), np.int32)
    slots[columns] = np.arange(len(columns))
    extent.exponents[is_empty] = 0
    return Frame(
        exponents,
        np.ldexp(shifts, extent.exponents - exponents),
        slots,
        columns,
        extent.weight_exponent,
    )
