"""A source's lasso on all its rows, and its errors on rows that are held out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from truefit.base import threads
from truefit.base.errors import ConvergenceWarning, warn
from truefit.base.partitions import Partitions
from truefit.base.rows import Rows
from truefit.model.source import Ability, Source
from truefit.moments import MAX_COLUMNS, batch_moments
from truefit.moments.summing import sum_rows
from truefit.solvers.lasso.fold_moments import (
    FoldMoments,
    TooManyFolds,
    mean_squares,
    relative_weights,
)
from truefit.solvers.lasso.folds import Folds
from truefit.solvers.lasso.from_moments import MomentsProblem
from truefit.solvers.lasso.held_out import HeldOut
from truefit.solvers.lasso.passes import Block
from truefit.solvers.lasso.problem import HELD_OUT, ZEROS, Form, Path, Penalties, Problem
from truefit.solvers.lasso.working_sets import WorkingSetProblem

_SHARED_WIDTH = 64  # columns, below which a path is over before another thread could help
# Columns past which working sets are quicker than all the moments: for one penalty on rows in
# memory, and for folds, which each have moments of their own.
_FEW_COLUMNS, _MOST_FOLDED = 128, 1200


class Validation:
    """For a source with one response. Without `folds`, only `whole` is of use. Folds divide
    the source's own blocks, or the `partitions` that were made from them."""

    whole: Problem

    def __init__(
        self, source: Source, form: Form, folds: Folds | None, partitions: Partitions | None = None
    ) -> None:
        self._width = source.width
        if folds:
            source.require(Ability.PARTITIONS, "Cross-validation")
            marked = folds.marked(partitions or source.partitions())
            self._folds = _folded(source, form, folds, marked)
            self.whole = self._folds.whole
        elif _suits_working_sets(source, False):
            source.require(Ability.PARTITIONS, f"A lasso on more than {MAX_COLUMNS:,} columns")
            self.whole = _working_sets(source, form)(source.partitions().prepared(Block))
        else:
            self.whole = MomentsProblem(source.moments(), source.exact_moments, form)

    def held_out(self, penalties: Penalties) -> HeldOut:
        return self._run(penalties, with_path=False)[0]

    def held_out_and_path(self, penalties: Penalties) -> tuple[HeldOut, Path]:
        held_out, (path,) = self._run(penalties, with_path=True)
        return held_out, path

    def _run(self, penalties: Penalties, *, with_path: bool) -> tuple[HeldOut, list[Path]]:
        folds, paths = self._folds, []
        errors, slope_errors = np.empty((2, len(folds.weights), len(penalties)))

        def task(at: int, _: int) -> None:
            if at < 0:
                paths.append(self.whole.path(penalties))
            else:
                errors[at], slope_errors[at] = folds.errors(at, penalties)

        spans = list(pairwise(range(-with_path, len(errors) + 1)))
        list(threads.in_order(task, spans, None if self._width >= _SHARED_WIDTH else 1))
        if unsure := np.count_nonzero(np.isinf(slope_errors).any(axis=0)):
            warn(
                ConvergenceWarning(
                    f"At {unsure:,} of the penalties a training set's optimum could not be "
                    "confirmed, so the held-out error may be wrong. Use larger penalties."
                )
            )
        return HeldOut(errors, self.whole.exponent, folds.weights, self.whole.nobs), paths


def _folded(source: Source, form: Form, folds: Folds, marked: Partitions) -> "_Folded":
    if not _suits_working_sets(source, True):
        with suppress(TooManyFolds):
            return _ByMoments(source, form, folds, marked)
    return _ByWorkingSets(source, form, folds, marked)


def _suits_working_sets(source: Source, has_folds: bool) -> bool:
    width, held = source.width, source.reread
    if width > MAX_COLUMNS or width <= _FEW_COLUMNS:
        return width > MAX_COLUMNS
    if not has_folds:
        return held is not None
    if width <= _MOST_FOLDED:
        return held is not None and width > 3 * held.rows.count
    # The folds' moments then take more room than the rows, unless those are many and dense.
    count = held.rows.count if held else source.count or source.moments().nobs
    return source.is_sparse or count < 5 * width


def _working_sets(source: Source, form: Form) -> Callable[..., WorkingSetProblem]:
    is_sparse, is_local = source.is_sparse, source.can(Ability.BLOCKS)
    return partial(WorkingSetProblem, form=form, is_sparse=is_sparse, is_local=is_local)


class _Folded(ABC):
    whole: Problem
    weights: np.ndarray  # of the held-out sets, relative

    @abstractmethod
    def errors(self, at: int, penalties: Penalties) -> tuple[np.ndarray, np.ndarray]:
        """One fold's mean squared errors, on the scale of the response in `whole`, and the errors
        of its training set's slopes."""


class _ByMoments(_Folded):
    def __init__(self, source: Source, form: Form, folds: Folds, marked: Partitions) -> None:
        summed = partial(FoldMoments, marked, folds)
        # Rows in memory are cheap to sum again, in the few cases where that is needed.
        self._moments = summed(partial(sum_rows, exact=False) if source.reread else batch_moments)
        self._exact: Callable[[], FoldMoments] = lambda: self._moments
        if source.reread:
            self._exact = cache(partial(summed, partial(sum_rows, exact=True)))
        self._form, self.weights = form, relative_weights(self._moments.held_out)
        self.whole = MomentsProblem(self._moments.whole, lambda: self._exact().whole, form)

    def errors(self, at: int, penalties: Penalties) -> tuple[np.ndarray, np.ndarray]:
        training = self._moments.training(at)
        problem = MomentsProblem(training, lambda: self._exact().training(at), self._form)
        path, errors = problem.path(penalties, error=HELD_OUT), []
        for segment in path.segments:
            lines = segment.scaling, segment.coefficients, self.whole.exponent
            found, is_precise = mean_squares(self._moments.held_out[at], *lines)
            errors.append(
                found if is_precise else mean_squares(self._exact().held_out[at], *lines)[0]
            )
        return np.concatenate(errors), path.errors


class _ByWorkingSets(_Folded):
    def __init__(self, source: Source, form: Form, folds: Folds, marked: Partitions) -> None:
        self._folds, self._problem_of = folds, _working_sets(source, form)
        self._blocks = marked.prepared(Block)
        self.whole = whole = self._problem_of(self._blocks)
        self._weight_exponent = whole.weighting.exponent
        found = self._blocks.fold(partial(_fold_weights, folds, self._weight_exponent), _added)
        self._keys = sorted(key for key, weight in found.items() if weight)
        self.weights = np.array([found[key] for key in self._keys])
        folds.check(len(self._keys), whole.weighting.nobs)

    def errors(self, at: int, penalties: Penalties) -> tuple[np.ndarray, np.ndarray]:
        split = partial(_split, self._folds, self._keys[at], self._weight_exponent)
        problem, errors, slope_errors = self._problem_of(self._blocks.prepared(split)), [], []
        for checked in problem.follow(penalties, ZEROS, HELD_OUT):
            exponent = checked.segment.scaling.exponents[-1] - self.whole.exponent
            with np.errstate(over="ignore"):
                errors.append(np.ldexp(checked.held_out, exponent) ** 2 / self.weights[at])
            slope_errors.append(checked.segment.errors)
        return np.concatenate(errors), np.concatenate(slope_errors)


def _held_out_weights(folds: Folds, fold: int, exponent: int, rows: Rows) -> np.ndarray:
    return replace(rows, frequencies=folds.held_out(rows, fold)).row_weights(exponent)


def _fold_weights(folds: Folds, exponent: int, block: Block) -> dict[int, float]:
    return {
        fold: float(_held_out_weights(folds, fold, exponent, block.rows).sum())
        for fold in folds.present(block.rows)
    }


def _added(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    return first | {key: first.get(key, 0.0) + value for key, value in second.items()}


def _split(folds: Folds, fold: int, exponent: int, block: Block) -> Block:
    training = replace(block.rows, frequencies=folds.training(block.rows, fold))
    return Block(training, _held_out_weights(folds, fold, exponent, block.rows))
