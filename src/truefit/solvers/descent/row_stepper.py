"""The epochs of stochastic descent on rows in this process."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from truefit.base import threads
from truefit.kernels.descent_steps import State
from truefit.kernels.descent_visits import row_steps
from truefit.model.descent_settings import GradientDescent
from truefit.solvers.descent.buffers import Visits
from truefit.solvers.descent.moments_stepper import padded_vectors
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.sampler import RowSampler
from truefit.solvers.descent.stochastic import MANY_STEPS, StochasticStepper

_SHARED_COST = 1e7  # of an epoch, in multiply-adds, past which a second thread pays
_GATHERING = 3  # times what an epoch in place costs


class RowStepper(StochasticStepper):
    def __init__(
        self,
        objective: Objective,
        settings: GradientDescent,
        start: np.ndarray,
        sampler: RowSampler,
    ) -> None:
        super().__init__(objective, settings, start, sampler)
        self._rows, cost = sampler, self.epoch_cost * (_GATHERING if sampler.is_gathered else 1)
        self._has_threads = cost > _SHARED_COST and threads.thread_count() > 1
        # Whatever speaks of single steps needs them to form one sequence.
        self._is_halved = (
            self._has_threads
            and settings.is_accelerated
            and not (self.keeps_steps or settings.schedule or settings.max_steps)
            and settings.shuffle
            and self.steps_in_epoch > MANY_STEPS
        )
        if self._is_halved:
            self.burn_in /= 2

    def visit_rows(self) -> None:
        if self._is_halved:
            self._in_halves()
        else:
            self._in_sequence()

    def _fetched(self) -> Iterator[Visits]:
        """An epoch's visits. Other threads gather rows ahead of the steps."""
        if not (self._has_threads and self._rows.is_gathered):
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
            count, path = self._visit(visits, self.padded, self.steps, seen)
            seen += len(visits.order)
            self.count_steps(count)
            if len(path):
                self.keep(path)
            if not self.steps_left or not math.isfinite(self.state.position[0]):
                break

    def _in_halves(self) -> None:
        """Two threads each descend on half of the rows, and the epoch ends midway between them."""
        copied = padded_vectors(len(self.padded), self.objective.size)
        copied[:] = self.padded
        states, seen, parts = [self.padded, State(*copied)], [0, 0], self._rows.epoch()

        def task(which: int, _: int) -> None:
            visits = pair[which]()
            self._visit(visits, states[which], self.steps + seen[which] // self.batch, seen[which])
            seen[which] += len(visits.order)

        while pair := list(itertools.islice(parts, 2)):
            threads.run(task, [(which, which + 1) for which in range(len(pair))])
        self.count_steps(self.steps_in_epoch)
        self.padded.mean[:] = (states[0].mean + states[1].mean) / 2

    def _visit(self, visits: Visits, state: State, step: int, seen: int) -> tuple[int, np.ndarray]:
        """Returns the number of steps taken, and if they are kept the position after each."""
        batch, ends_epoch = self.batch, seen + len(visits.order) == self._rows.visits
        count = (seen % batch + len(visits.order) + (batch - 1) * ends_epoch) // batch
        path = np.empty((count * self.keeps_steps, self.objective.size))
        row_steps(
            visits.rows,
            visits.order,
            visits.responses,
            visits.weights,
            state,
            self.rule,
            self.rates(count),
            step,
            batch,
            seen % batch,
            ends_epoch,
            self.weight_scale,
            self._rows.max_curvature,
            path,
        )
        return count, path
