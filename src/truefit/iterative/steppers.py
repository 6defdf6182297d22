"""The epochs of gradient descent where there is no summary. A position is [slopes, intercept]."""

import math
from abc import ABC, abstractmethod

import numpy as np

from truefit.descent.settings import GradientDescent
from truefit.descent.shuffling import in_turn
from truefit.descent.stepper import Pace
from truefit.errors import Error
from truefit.iterative.quadratic import Quadratic
from truefit.kernels.descent_steps import look_ahead
from truefit.kernels.sparse_rows import inner
from truefit.kernels.sparse_steps import COEFFICIENT, SCALE, STEP, row_reaches, sparse_steps
from truefit.rows import Rows

_ROWS_AT_ONCE = 1 << 20  # between which Ctrl-C is answered
_MOST_MOMENTUM = 0.9
_LEAST_FIRMNESS = 0.3  # of a typical row
_IN_TURN = 3.0  # times as firm an anchor for rows in their own order, whose errors add up
_DENSE_AT_ONCE = 1 << 19  # values, which are copied for their steps
_MOST_VISITS = 1 << 28


class WideStepper(Pace, ABC):
    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(settings)
        self.quadratic = quadratic
        # How far a unit of gradient moves each parameter: standardised, or in the user's units.
        if settings.is_automatic:
            self.metric = np.append(
                quadratic.inverse_diagonal, quadratic.intercept / quadratic.weight
            )
        else:
            units = np.ldexp(1.0, 2 * quadratic.frame.exponents[quadratic.frame.columns])
            self.metric = np.append(units, quadratic.intercept) / quadratic.weight
        self.move_to(position)

    @abstractmethod
    def epoch(self) -> None: ...

    def move_to(self, position: np.ndarray) -> None:
        quadratic, slopes = self.quadratic, position[:-1]
        constant = quadratic.constant(slopes)
        if self.settings.is_automatic:  # standardised columns leave the intercept nothing to learn
            position = np.append(slopes, constant)
        self.position, (gradient, self.sums) = position, quadratic.measure(slopes, position[-1])
        total = quadratic.weight * (position[-1] - constant)
        self.gradient = np.append(gradient + quadratic.means * total, total)
        self.size = quadratic.size(gradient) + total * total / quadratic.weight
        self.squares = self.sums.residual + self.sums.penalty

    def curvature(self) -> float:
        """The Hessian's largest eigenvalue under the metric, by power iteration, from above."""
        quadratic, largest = self.quadratic, 0.0
        direction = np.random.default_rng(0).normal(size=len(self.metric)) * np.sqrt(self.metric)
        for _ in range(40):
            product, total = quadratic.curvature(direction[:-1])[0], 0.0
            if not self.settings.is_automatic:
                total = quadratic.weight * (direction[-1] + inner(quadratic.means, direction[:-1]))
            product = np.append(product + quadratic.means * total, total)
            before, size = largest, inner(product * self.metric, product)
            if not 0 < size < math.inf:
                return size
            largest = size / inner(product, direction)
            direction = product * self.metric / math.sqrt(size)
            if largest < before * 1.001:
                break
        return 1.05 * largest


class WideBatch(WideStepper):
    """Plain steps at a given rate, or Nesterov's with restarts at the automatic one."""

    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(quadratic, settings, position)
        if settings.is_automatic:
            self.rate = 1 / (self.curvature() or math.inf)
        self._before, self._streak = (self.position, self.gradient), 0.0

    def epoch(self) -> None:
        momentum, squares = look_ahead(self._streak), self.squares
        now = self.position, self.gradient
        position, gradient = (
            a + momentum * (a - b) for a, b in zip(now, self._before, strict=True)
        )
        self.move_to(position - self.rates(1)[0] * self.metric * gradient)
        self.count_steps(1)
        if self.settings.is_automatic:
            self._before, self._streak = now, (self._streak + 1) * (self.squares <= squares)
            if self.squares > squares * (1 + 1e-9) and not momentum:
                self.rate /= 2


class WideStochastic(WideStepper):
    """The automatic form remembers each row's last pull, so its steps' noise dies away, and damps
    each step by the row's own reach, so no row can overshoot. That is dual coordinate ascent on the
    loss plus a pull toward an anchor, which moves on with Nesterov's momentum after each epoch."""

    def __init__(
        self, quadratic: Quadratic, settings: GradientDescent, position: np.ndarray
    ) -> None:
        super().__init__(quadratic, settings, position)
        block = quadratic.blocks.fold(lambda block: block, lambda a, _: a)
        rows, self._random = block.rows, np.random.default_rng(settings.seed)
        self._table = np.zeros((len(position), 3))
        self._table[:-1, SCALE] = block.scales
        self._design = *block.entries, block.dense_slots, self._table
        self._dense, width = block.dense_reader(), len(block.dense_slots)
        self._at_once = -(-_DENSE_AT_ONCE // width) if width else _ROWS_AT_ONCE
        self._response, self._weights = block.response, block.weights
        self._order = np.flatnonzero(block.weights > 0)
        self._memory = self._reaches = np.zeros(0)
        if not settings.is_automatic:
            self._prepare_textbook(rows)
        self._batch = settings.rows_in_batch(len(self._order))
        if settings.is_automatic:
            self._prepare_automatic()

    def _prepare_textbook(self, rows: Rows) -> None:
        """A row is visited once for each of its repeats, with weights whose mean is 1."""
        quadratic = self.quadratic
        if rows.frequencies is not None:
            if self.sums.nobs > _MOST_VISITS:
                raise Error("The frequencies add up to too many steps. Use learning_rate='auto'.")
            counts = np.asarray(rows.frequencies[:], np.int64)
            self._order, self._weights = (
                self._order.repeat(counts[self._order]),
                self._weights / np.maximum(counts, 1),
            )
        self._weights = self._weights * len(self._order) / quadratic.weight
        self._table[:, COEFFICIENT], self._table[:, STEP] = (
            self.position,
            self.metric * quadratic.weight,
        )

    def _prepare_automatic(self) -> None:
        quadratic, count, self.rate = self.quadratic, len(self._order), 1.0
        # Rows of one batch that share a column all move it, so each must allow for the others.
        crowding = 1 + (self._batch - 1) * np.append(np.minimum(quadratic.counts / count, 1), 1)
        # The anchor pulls as hard as a typical row, so that one epoch settles most of the rest.
        # Past a standardised column's own curvature, it is what holds the descent back.
        moving = crowding[self.metric > 0] / count
        firmness = max(min(moving.sum(), 1.0), _LEAST_FIRMNESS * max(len(moving), 1) / count)
        firmness *= 1.0 if self.settings.shuffle else _IN_TURN
        penalties = np.append(quadratic.penalties, 0.0)
        self._hold = firmness / (firmness + penalties * self.metric)
        steps = self.metric * self._hold / firmness
        self._table[:, STEP] = steps * crowding
        self._memory, self._reaches = np.zeros((2, len(self._weights)))
        for part in in_turn(self._order, self._at_once):
            row_reaches(*self._design, part, self._dense(part), self._reaches)
        self._table[:, STEP], self._table[:, COEFFICIENT] = steps, self._hold * self.position
        self._anchor, self._reached, self._streak = self.position, self.position, 0.0

    def epoch(self) -> None:
        if not self.settings.is_automatic:
            self._pass(self.quadratic.decay)
            self.move_to(self._table[:, COEFFICIENT].copy())
            return
        self._pass(0.0)
        reached, squares = self._table[:, COEFFICIENT].copy(), self.squares
        before, self._reached = self._reached, reached
        self.move_to(reached)
        self._streak = (self._streak + 1) * (self.squares <= squares)
        anchor = reached + min(look_ahead(self._streak), _MOST_MOMENTUM) * (reached - before)
        self._table[:, COEFFICIENT] += self._hold * (anchor - self._anchor)
        self._anchor = anchor

    def _pass(self, decay: float) -> None:
        order, batch, settings = self._order, self._batch, self.settings
        if settings.shuffle:
            order = (
                self._random.choice(order, len(order))
                if settings.replace
                else self._random.permutation(order)
            )
        for part in in_turn(order[: self.steps_left * batch], -(-self._at_once // batch) * batch):
            rates = self.rates(-(-len(part) // batch))
            self.count_steps(len(rates))
            sparse_steps(
                *self._design,
                part,
                self._dense(part),
                self._response,
                self._weights,
                rates,
                decay,
                self._memory,
                self._reaches,
                np.empty(batch),
            )
