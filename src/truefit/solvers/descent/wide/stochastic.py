"""Stochastic and mini-batch descent where there are no moments: a step costs its non-zeros."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from truefit.base.errors import Error
from truefit.kernels.descent_steps import LEAST_SHARE
from truefit.kernels.sparse_rows import inner
from truefit.kernels.sparse_steps import (
    COLUMN,
    SparseRows,
    add_squares,
    dual_steps,
    gradient_steps,
    row_curvatures,
)
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.shuffling import in_turn
from truefit.solvers.descent.wide.steppers import WideStepper
from truefit.solvers.iterative.conjugate import ROUNDING
from truefit.solvers.iterative.quadratic import Quadratic

_ROWS_AT_ONCE = 1 << 20  # between which Ctrl-C is answered
_DENSE_AT_ONCE = 1 << 19  # values, which are copied for their steps
_MOST_VISITS = 1 << 28

_LEAST_PROXIMITY = 0.3  # of a typical row's curvature
_IN_TURN = 3.0  # times the proximal weight, for rows in their own order, whose errors add up
_DIRECTIONS = 3  # earlier moves to which each is made conjugate
_HEAVY = 10.0  # times the median row's mean square, past which a row is capped in column scales
_MOST_RESCALINGS, _MOST_REPEATS = 12, 100


class _RowStepper(WideStepper):
    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(quadratic, settings, position)
        self.block = block = quadratic.blocks.fold(lambda block: block, lambda a, _: a)
        starts, slots, values = block.entries
        self.rows = SparseRows(
            starts, slots, values, block.dense_slots, block.response, block.weights
        )
        self.order = np.flatnonzero(block.weights > 0)
        self.columns = np.zeros(len(position), COLUMN)
        self.columns["scale"][:-1] = block.scales
        self._random, self._dense = np.random.default_rng(settings.seed), block.dense_reader()
        width = len(block.dense_slots)
        self._at_once = -(-_DENSE_AT_ONCE // width) if width else _ROWS_AT_ONCE

    def summed(self, kernel: Callable[..., None], rows: SparseRows, size: int) -> np.ndarray:
        """What a kernel writes in one pass over the rows."""
        out = np.zeros(size)
        for part in in_turn(self.order, self._at_once):
            kernel(rows, self.columns, part, self._dense(part), out)
        return out

    def visit_rows(self, steps: Callable[..., None], extra: Any) -> None:
        order, settings = self.order, self.settings
        batch = settings.rows_in_batch(len(order))
        if settings.replace:
            order = self._random.choice(order, len(order))
        elif settings.shuffle:
            order = self._random.permutation(order)
        for part in in_turn(order[: self.steps_left * batch], -(-self._at_once // batch) * batch):
            rates, multiples = self.rates(-(-len(part) // batch)), np.empty(batch)
            self.count_steps(len(rates))
            steps(self.rows, self.columns, part, self._dense(part), rates, multiples, extra)


class TextbookStepper(_RowStepper):
    """A row is visited once for each of its repeats, with weights whose mean is 1."""

    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(quadratic, settings, position)
        weights, frequencies = self.rows.weights, self.block.rows.frequencies
        if frequencies is not None:
            if self.sums.nobs > _MOST_VISITS:
                raise Error("The frequencies add up to too many steps. Use learning_rate='auto'.")
            counts = np.asarray(frequencies[:], np.int64)
            self.order = self.order.repeat(counts[self.order])
            weights = weights / np.maximum(counts, 1)
        self.rows = self.rows._replace(weights=weights * len(self.order) / quadratic.weight)
        self.columns["coefficient"] = self.position
        self.columns["step"] = self.metric * quadratic.weight

    def epoch(self) -> None:
        self.visit_rows(gradient_steps, self.quadratic.decay)
        self.move_to(self.columns["coefficient"].copy())

    def batch_curvature(self) -> float:
        weights = self.rows.weights
        rows = self.summed(row_curvatures, self.rows, len(weights))
        largest = float((rows + weights * self.quadratic.intercept).max())
        return self.curvature() + largest * self.settings.sampling_variance(len(self.order))


class DualStepper(_RowStepper):
    """The automatic form. An epoch of dual coordinate ascent nearly minimises the loss plus a
    proximal term about the present position. That gives a direction, along which the loss is then
    minimised exactly, as in flexible conjugate gradients. So the loss never rises.

    Rows far larger than the rest are visited several times in an epoch.
    """

    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(quadratic, settings, position)
        self.rate, self._duals = 1.0, np.zeros(len(self.rows.weights))
        self._moves: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_DIRECTIONS)
        self._measured, proximity = (self.loss, self.squared_norm), self._proximity()
        metric, sizes = self.metric, self._row_sizes(self.metric)
        if np.minimum(sizes, _HEAVY).sum() < 0.8 * sizes.sum():
            metric, sizes = self._robust_metric(sizes)
            visits = np.sqrt(sizes[self.order] / 3).clip(1, _MOST_REPEATS).astype(int)
            self.order = np.concatenate([self.order[visits > k] for k in range(visits.max())])
        # What is left of a position under the ridge and the proximal term alone.
        self._shrinkage = proximity / (proximity + np.append(quadratic.penalties, 0.0) * metric)
        self.columns["step"] = metric * self._shrinkage / proximity
        self.columns["coefficient"] = self._shrinkage * self.position

    def epoch(self) -> None:
        self.visit_rows(dual_steps, self._duals)
        before = self.position
        self._search(self.columns["coefficient"][:-1] - before[:-1])
        self.columns["coefficient"] += self._shrinkage * (self.position - before)

    def _search(self, direction: np.ndarray) -> None:
        quadratic = self.quadratic
        for move, product, curvature in self._moves:
            direction -= inner(direction, product) / curvature * move
        product, curvature = quadratic.curvature(direction)
        # Once the gradient is only rounding, moves would chase it where there is no curvature.
        if curvature == 0 or self.squared_norm <= ROUNDING * quadratic.total * len(direction):
            return
        self._moves.append((direction, product, curvature))
        length = -inner(direction, self.gradient[:-1]) / curvature
        slopes = self.position[:-1] + length * direction
        self.position = np.append(slopes, quadratic.constant(slopes))
        self.loss -= length * length * curvature / (2 * quadratic.weight)
        self.gradient[:-1] += length * product
        self.squared_norm = quadratic.squared_norm(self.gradient[:-1])
        # Updates spare a pass over the rows, until they have lost some digits.
        loss, squared_norm = self._measured
        if self.loss > LEAST_SHARE * loss and self.squared_norm > LEAST_SHARE**2 * squared_norm:
            penalty = inner(quadratic.penalties * slopes, slopes)
            residual = max(2 * quadratic.weight * self.loss - penalty, 0.0)
            explained = quadratic.total - residual
            self.sums = self.sums._replace(residual=residual, explained=explained, penalty=penalty)
        else:
            self.move_to(self.position)
            self._measured = self.loss, self.squared_norm

    def _proximity(self) -> float:
        """The proximal term's weight. At a typical batch's curvature, one epoch settles most of
        the rest. Past a standardised column's own, it is what holds the descent back."""
        count, moves = len(self.order), self.metric > 0
        densities = np.append(np.minimum(self.quadratic.counts / count, 1), 1)[moves]
        uses = 1 + (self.settings.rows_in_batch(count) - 1) * densities
        weight = max(min(uses.sum(), count), _LEAST_PROXIMITY * max(len(uses), 1)) / count
        return weight * (1.0 if self.settings.shuffle else _IN_TURN)

    def _robust_metric(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One in which a few huge rows do not set the columns' scales, or the others would barely
        move the slopes; and the rows' sizes in it."""
        metric = self.metric
        moves, penalties = metric > 0, np.append(self.quadratic.penalties, 0.0)
        for _ in range(_MOST_RESCALINGS):
            capped = self.rows._replace(weights=self.rows.weights / np.maximum(sizes / _HEAVY, 1))
            squares = self.summed(add_squares, capped, len(metric)) + penalties
            rescaled = np.maximum(self.metric, moves / np.where(squares > 0, squares, np.inf))
            if np.log(rescaled[moves] / metric[moves]).mean() < 0.2:
                break
            metric, sizes = rescaled, self._row_sizes(rescaled)
        return metric, sizes

    def _row_sizes(self, metric: np.ndarray) -> np.ndarray:
        """The mean square of each row's entries, on the scale of their columns' entries, over the
        median row's. A rare category is no larger than a common one."""
        counts = np.minimum(self.quadratic.counts, len(self.order))
        self.columns["step"][:-1] = metric[:-1] * counts
        sizes = self.summed(row_curvatures, self.rows, len(self._duals))
        sizes /= np.maximum(np.diff(self.rows.starts) + len(self.rows.dense_slots), 1)
        positive = sizes[sizes > 0]
        return sizes / np.median(positive[:: len(positive) // 4096 + 1]) if len(positive) else sizes
