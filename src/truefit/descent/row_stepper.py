"""The epochs of stochastic descent on rows in this process."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from truefit import threads
from truefit.descent.deck import RowDeck
from truefit.descent.objective import Objective
from truefit.descent.settings import GradientDescent
from truefit.descent.stepper import blank_state
from truefit.descent.stochastic import MANY_STEPS, StochasticStepper
from truefit.descent.windows import Visits
from truefit.kernels.descent_steps import MEAN, POSITION
from truefit.kernels.descent_visits import row_steps

_SHARED_COST = 1e7  # of an epoch, in multiply-adds, past which a second thread pays
_GATHERING = 3  # times what an epoch in place costs


class RowStepper(StochasticStepper):
    def __init__(
        self, objective: Objective, settings: GradientDescent, start: np.ndarray, deck: RowDeck
    ) -> None:
        super().__init__(objective, settings, start, deck)
        self._rows, cost = deck, self.epoch_cost * (_GATHERING if deck.is_gathered else 1)
        self._has_help = cost > _SHARED_COST and threads.thread_count() > 1
        # Whatever speaks of single steps needs them to form one sequence.
        self._is_halved = (
            self._has_help
            and settings.is_accelerated
            and not (self.keeps_steps or settings.schedule or settings.max_steps)
            and settings.shuffle
            and self.steps_in_epoch > MANY_STEPS
        )
        if self._is_halved:
            self.unaveraged *= 2

    def visit_rows(self) -> None:
        if self._is_halved:
            self._in_halves()
        else:
            self._in_sequence()

    def _fetched(self) -> Iterator[Visits]:
        """An epoch's visits. Other threads gather rows ahead of the steps."""
        if not (self._has_help and self._rows.is_gathered):
            return (fetch() for fetch in self._rows.epoch())
        fetches = list(self._rows.epoch())
        return threads.in_order(
            lambda k, _: fetches[k](), [(k, k + 1) for k in range(len(fetches))]
        )

    def _in_sequence(self) -> None:
        seen = 0
        for visits in self._fetched():
            allowed = min(self.steps_left * self.batch - seen % self.batch, self._rows.visits)
            visits = visits._replace(order=visits.order[:allowed])
            count, trail = self._visit(visits, self.state, self.steps, seen)
            seen += len(visits.order)
            self.count_steps(count)
            if len(trail):
                self.keep(trail)
            if not self.steps_left or not math.isfinite(self.state[POSITION, 0]):
                break

    def _in_halves(self) -> None:
        """Two threads each descend on half of the rows, and the epoch ends midway between them."""
        states = [self.state, blank_state(self.objective.size)]
        seen, parts = [0, 0], self._rows.epoch()
        states[1][:] = self.state

        def task(which: int, _: int) -> None:
            visits = pair[which]()
            self._visit(visits, states[which], self.steps + seen[which] // self.batch, seen[which])
            seen[which] += len(visits.order)

        while pair := list(itertools.islice(parts, 2)):
            threads.run(task, [(which, which + 1) for which in range(len(pair))])
        self.count_steps(self.steps_in_epoch)
        self.state[MEAN] = (states[0][MEAN] + states[1][MEAN]) / 2

    def _visit(
        self, visits: Visits, state: np.ndarray, step: int, seen: int
    ) -> tuple[int, np.ndarray]:
        """Returns the number of steps taken, and if they are kept the position after each."""
        batch, ends_epoch = self.batch, seen + len(visits.order) == self._rows.visits
        count = (seen % batch + len(visits.order) + (batch - 1) * ends_epoch) // batch
        trail = np.empty((count * self.keeps_steps, self.objective.size))
        row_steps(
            *visits[:-1],
            state,
            self.rule,
            self.rates(count),
            step,
            batch,
            seen % batch,
            ends_epoch,
            self.boost,
            self._rows.most_curvature,
            trail,
        )
        return count, trail
