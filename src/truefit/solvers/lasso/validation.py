"""A source's lasso on all its rows, and its errors on rows that are held out."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.errors import DataError
from truefit.model.source import Ability, Source
from truefit.moments import batch_moments
from truefit.moments.summing import sum_rows
from truefit.solvers.lasso.fold_moments import FoldMoments, mean_squares, relative_weights
from truefit.solvers.lasso.folds import Folds
from truefit.solvers.lasso.from_moments import MomentsProblem
from truefit.solvers.lasso.problem import HELD_OUT, Form, Path, Penalties, Problem

_SHARED_WIDTH = 64  # columns, below which a path is over before another thread could help


class HeldOut(NamedTuple):
    errors: np.ndarray  # each fold's weighted mean squared error (rows) at each penalty
    weights: np.ndarray  # of the folds, relative

    @property
    def mean(self) -> np.ndarray:
        return np.average(self.errors, 0, self.weights)

    @property
    def standard_error(self) -> np.ndarray:
        """Of `mean`, from the spread between folds, as in glmnet."""
        with np.errstate(invalid="ignore"):
            gaps = (self.errors - self.mean) * np.sqrt(self.weights / self.weights.sum())[:, None]
        return np.hypot.reduce(gaps, 0) / math.sqrt(len(gaps) - 1)

    def choices(self) -> tuple[int, int]:
        """The position of the least error, and the first that is within a standard error of it."""
        mean = self.mean
        best = int(mean.argmin())
        if not np.isfinite(mean[best]) or (not mean[best] and mean.any()):
            raise DataError("The held-out errors lie outside float64's range. Rescale the data.")
        return best, int((mean <= mean[best] + self.standard_error[best]).argmax())


class Validation:
    """For a source with one response. Without `folds`, only `whole` is of use."""

    whole: Problem

    def __init__(self, source: Source, form: Form, folds: Folds | None) -> None:
        self._form, self._width = form, source.width
        if folds is None:
            self.whole = MomentsProblem(source.moments(), source.exact_moments, form)
            return
        source.require(Ability.PARTITIONS, "Cross-validation")
        summed = partial(FoldMoments, folds.marked(source.partitions()), folds)
        # Rows in memory are cheap to sum again, in the few cases where that is needed.
        self._moments = summed(partial(sum_rows, exact=False) if source.reread else batch_moments)
        self._exact: Callable[[], FoldMoments] = lambda: self._moments
        if source.reread:
            self._exact = cache(partial(summed, partial(sum_rows, exact=True)))
        self.whole = MomentsProblem(self._moments.whole, lambda: self._exact().whole, form)

    def held_out(self, penalties: Penalties) -> HeldOut:
        return self._run(penalties, with_path=False)[0]

    def held_out_and_path(self, penalties: Penalties) -> tuple[HeldOut, Path]:
        held_out, (path,) = self._run(penalties, with_path=True)
        return held_out, path

    def _run(self, penalties: Penalties, *, with_path: bool) -> tuple[HeldOut, list[Path]]:
        count, paths = len(self._moments.keys), []
        errors = np.empty((count, len(penalties)))

        def task(at: int, _: int) -> None:
            if at < 0:
                paths.append(self.whole.path(penalties))
            else:
                errors[at] = self._errors(at, penalties)

        spans = list(pairwise(range(-with_path, count + 1)))
        list(threads.in_order(task, spans, None if self._width >= _SHARED_WIDTH else 1))
        return HeldOut(errors, relative_weights(self._moments.held_out)), paths

    def _errors(self, at: int, penalties: Penalties) -> np.ndarray:
        training = self._moments.training(at)
        problem = MomentsProblem(training, lambda: self._exact().training(at), self._form)
        errors = []
        for segment in problem.path(penalties, error=HELD_OUT).segments:
            lines = segment.scaling, segment.coefficients
            found, is_precise = mean_squares(self._moments.held_out[at], *lines)
            errors.append(
                found if is_precise else mean_squares(self._exact().held_out[at], *lines)[0]
            )
        return np.concatenate(errors)
