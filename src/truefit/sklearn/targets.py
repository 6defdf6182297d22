"""Fitting an estimator's targets, with a ridge for each, on rows that are summed once."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from truefit.api.fitting import fit_source
from truefit.api.options import read_arrays, read_options
from truefit.api.ridges import read_rows
from truefit.backends.host import HostBackend
from truefit.base.errors import Error
from truefit.base.rows import Rows
from truefit.inference.leave_one_out import leave_one_out
from truefit.kernels.columns import TILE
from truefit.model.penalties import Ridge
from truefit.model.source import Source
from truefit.moments import MAX_COLUMNS
from truefit.moments.checks import refuse_non_finite
from truefit.moments.precision import can_rank_ridges
from truefit.result import Fit
from truefit.sklearn.fitted import EachFitted, Fitted, FittedTogether
from truefit.solvers.automatic import short_source
from truefit.solvers.direct.normal_equations import solve_source
from truefit.solvers.dual.rotation import rotated
from truefit.solvers.ridge.solver import Ridges, is_cheap, is_quicker_together, is_short
from truefit.solvers.ridge.system import Detail, LeftOut
from truefit.sources.arrays import ArrayDesign, read_responses
from truefit.sources.memory import array_source

BULKY_COLUMNS = 200  # from here, the moments are megabytes beside a fit of kilobytes
_FEW_RIDGES = 4  # for which a factorisation each is as quick as one by eigenvectors
_LARGEST_SYSTEM = 20_000  # rows or columns, whose matrices take some ten gigabytes


class Targets:
    def __init__(self, X: Any, y: np.ndarray, weights: Any, intercept: bool, width: int) -> None:
        self._arrays = read_arrays(X, y, intercept=intercept, weights=weights)
        self._width, self.count = width, y.shape[1] if y.ndim == 2 else 1
        self._is_summed = False  # whether leaving rows out has made the shared products
        self._is_cheap = is_cheap(len(y), width, issparse(X))
        self._is_quicker_together = len(y) > width >= BULKY_COLUMNS or is_quicker_together(
            len(y), width, self.count
        )

    def fit(self, ridges: np.ndarray, *, positive: bool = False, is_once: bool = False) -> Fitted:
        """With a ridge for each target. `is_once` says that no other ridges will follow."""
        distinct = set(ridges.tolist())
        is_quicker = self._is_quicker_together or len(distinct) > _FEW_RIDGES
        is_plain = not positive and 0 not in distinct
        if is_plain and (self._is_summed or is_quicker and self._is_cheap):
            found = is_once and self._ridges.solve_in_float32(ridges) or self._ridges.solve(ridges)
            if found:
                design, rows = self._read
                return FittedTogether(design, rows.response_names, found)
        if len(distinct) > 1:
            return self._fit_by_ridge(ridges, positive)
        options = read_options(ridge=distinct.pop(), positive=positive)
        return EachFitted([fit for each in self._sources for fit in fit_source(each, options)])

    def _fit_by_ridge(self, ridges: np.ndarray, positive: bool) -> Fitted:
        X, y, intercept, weights, *_ = self._arrays
        fits: dict[int, Fit] = {}
        for ridge in np.unique(ridges):
            own = np.flatnonzero(ridges == ridge)
            targets = Targets(X, y[:, own], weights, intercept, self._width)
            fitted = targets.fit(ridges[own], positive=positive)
            fitted = fitted.without_moments() if self._width >= BULKY_COLUMNS else fitted
            fits.update(zip(own.tolist(), fitted.fits, strict=True))
        return EachFitted([fits[which] for which in range(self.count)])

    @cached_property
    def _sources(self) -> list[Source]:
        return list(HostBackend().array_sources(self._arrays, many=True))

    @cached_property
    def _read(self) -> tuple[ArrayDesign, Rows]:
        return read_rows(self._arrays)

    @cached_property
    def _ridges(self) -> Ridges:
        return Ridges(self._read[1], self._arrays.intercept)

    def leave_one_out(self, ridges: np.ndarray, detail: Detail) -> LeftOut:
        """For every target under each of these ridges."""
        # On tall data shared products cost a pass for each ridge, but next to nothing for a target.
        is_quicker = is_short(len(self._arrays.y), self._width) or (
            self._is_quicker_together and len(ridges) <= _FEW_RIDGES + self.count
        )
        if is_quicker and self._is_cheap and (found := self._left_out(ridges, detail)):
            return found
        source = array_source(self._arrays, read_responses(self._arrays.y))
        short = short_source(source)
        if not short and self._width > MAX_COLUMNS:
            if min(source.count, self._width) <= _LARGEST_SYSTEM and (
                found := self._left_out(ridges, detail, is_last_resort=True)
            ):
                return found
            for start in range(0, source.count, TILE):
                refuse_non_finite(source.rows, start)
            raise Error(
                f"Leave-one-out validation on {source.count:,} rows of {self._width:,} columns "
                f"needs at most {_LARGEST_SYSTEM:,} of one or the other, and "
                "alphas that are not tiny beside them. Give cv=5."
            )
        if short:
            source = rotated(short, Ridge(float(ridges.min())))[0]
        unpenalised = solve_source(source, drop=True)
        if not short:
            assert unpenalised[0].factor
            self._sources = [source.with_moments(unpenalised[0].factor.moments)]
        weights, squares, kept, done = source.rows.row_weights(0), 0.0, [], 0
        for run in leave_one_out(unpenalised, source.rows, ridges):
            squares += np.einsum("kri,kri,i->kr", run, run, weights[done : done + run.shape[2]])
            kept += [run.transpose(2, 0, 1)] * (detail == "rows")
            done += run.shape[2]
        return LeftOut(np.asarray(squares), np.concatenate(kept) if kept else None, 0.0)

    def _left_out(
        self, ridges: np.ndarray, detail: Detail, *, is_last_resort: bool = False
    ) -> LeftOut | None:
        """From the shared products, if they are precise enough."""
        found = self._ridges.leave_one_out(ridges, detail)
        self._is_summed = bool(
            found and can_rank_ridges(found.error, is_last_resort=is_last_resort)
        )
        return found if self._is_summed else None
