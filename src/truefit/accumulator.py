"""Exact fits on rows that arrive in batches and are not kept."""

import threading
from dataclasses import replace
from typing import Any

from truefit.api.fitting import fit_source
from truefit.api.options import RidgeChoice, read_arrays, read_options
from truefit.backends.selection import backend_for
from truefit.base.arguments import check_flag
from truefit.base.errors import DataError, Error, listed
from truefit.model.options import Collinear, Options
from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.moments import Moments
from truefit.moments.precision import has_digits_to_spare, is_accurate_in_every_direction, is_sound
from truefit.result import Fit
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.solvers.registry import SolverChoice
from truefit.sources.arrays import ArrayDesign
from truefit.sources.memory import MomentsSource

# A resumed fit checked its moments only for its own use. Other uses may need more of these.
_SLOPES, _RESIDUALS, _CENTRED_RESIDUALS = "slopes", "residuals", "residuals with an intercept"


class Accumulator:
    """The moments of rows, whose size depends on the columns alone.

    Any split of the rows into batches, in any order, gives the same fit to the promised digits.
    A batch that is refused leaves it unchanged. It can be pickled, and shared between threads.
    """

    def __init__(self) -> None:
        self._design: ArrayDesign | None = None
        self._responses: tuple[str, ...] = ()
        self._moments: Moments | None = None
        self._doubts: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    @classmethod
    def resume(cls, fit: Fit, *others: Fit) -> "Accumulator":
        """Go on from a direct fit on arrays, or from all the fits of one call to `fit_many`."""
        factor, accumulator, fits = fit.solution.factor, cls(), (fit, *others)
        if not factor or not isinstance(fit.design, ArrayDesign):
            raise Error(
                "Rows can be added only to a direct fit on arrays, which has their moments."
            )
        if any(each.solution.factor is not factor for each in others):
            raise Error(
                "These fits do not share their moments, so rows cannot be added to them together."
            )
        predictors = factor.moments.predictors
        moments = factor.moments.take(
            range(predictors), [each.solution.target - 1 - predictors for each in fits]
        )
        responses = tuple(each.design.response for each in fits)
        accumulator._absorb(fit.design, responses, moments, _doubts_of(fit, moments))
        return accumulator

    @property
    def nobs(self) -> int:
        """The observations so far."""
        return self._moments.nobs if self._moments else 0

    def add(self, X: Any, y: Any, weights: Any = None, *, frequencies: Any = None) -> "Accumulator":
        """Take in a batch. A frame's columns are matched by name to the first batch's."""
        arrays = read_arrays(X, y, weights=weights, frequencies=frequencies)
        self._absorb(*backend_for(X).batch(arrays, self._design))
        return self

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Take in the rows that another has seen. The other is unchanged."""
        if not isinstance(other, Accumulator):
            raise Error(f"An Accumulator merges with another, not with {type(other).__name__}.")
        with other._lock:
            design, responses, moments = other._design, other._responses, other._moments
            doubts = other._doubts
        if design and moments:
            self._absorb(design, responses, moments, doubts)
        return self

    def fit(
        self,
        *,
        intercept: bool = True,
        solver: SolverChoice = "auto",
        ridge: RidgeChoice = 0.0,
        positive: bool = False,
        collinear: Collinear = "auto",
    ) -> Fit:
        """The fit on all the rows so far. The options are those of `truefit.fit`."""
        if len(self._responses) > 1:
            raise DataError(f"There are {len(self._responses)} responses, so use fit_many.")
        return self._fit(
            intercept,
            read_options(solver=solver, ridge=ridge, positive=positive, collinear=collinear),
        )[0]

    def fit_many(
        self,
        *,
        intercept: bool = True,
        solver: SolverChoice = "auto",
        ridge: RidgeChoice = 0.0,
        positive: bool = False,
        collinear: Collinear = "auto",
    ) -> list[Fit]:
        """A fit for each column of `y`."""
        return self._fit(
            intercept,
            read_options(solver=solver, ridge=ridge, positive=positive, collinear=collinear),
        )

    def _fit(self, intercept: bool, options: Options) -> list[Fit]:
        check_flag("intercept", intercept)
        with self._lock:
            design, responses, moments = self._design, self._responses, self._moments
            doubts = self._doubts
        if not design or not moments or not moments.nobs:
            raise DataError(
                "There are no rows to fit: none with a weight above zero has been added."
            )
        designs = [replace(design, intercept=bool(intercept), response=name) for name in responses]
        fits = fit_source(MomentsSource(designs, moments.centred()), options)
        if not all(_is_sound(fit.solution, doubts) for fit in fits):
            raise DataError(
                "This fit needs more precise sums than were kept by the fit that it goes on from, "
                "whose columns are nearly collinear or fit almost perfectly. Give all the rows to "
                "a new Accumulator, or to partial_fit from the start."
            )
        return fits

    def _absorb(
        self,
        design: ArrayDesign,
        responses: tuple[str, ...],
        moments: Moments,
        doubts: frozenset[str] = frozenset(),
    ) -> None:
        """Nothing changes until all is known to be in order."""
        with self._lock:
            mine = self._design
            if not mine or not self._moments:
                self._design, self._responses, self._moments = design, responses, moments
                self._doubts = doubts
                return
            if len(responses) != len(self._responses):
                raise DataError(
                    f"y has {len(responses)} columns here, but {len(self._responses)} before."
                )
            if design.predictors != mine.predictors or design.time_units != mine.time_units:
                moments = moments.take(_order(mine, design))
            if responses != self._responses and set(responses) == set(self._responses):
                order = [responses.index(name) for name in self._responses]
                moments = moments.take(range(moments.predictors), order)
            self._moments, self._doubts = self._moments.merge(moments), self._doubts | doubts
            if design.needs != mine.needs:
                self._design = replace(mine, needs=tuple(sorted({*mine.needs, *design.needs})))

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        predictors = len(self._design.predictors) if self._design else 0
        return f"<Accumulator: {self.nobs:,} observations of {predictors} predictors>"


def finer_accumulator(fits: list[Fit], X: Any, y: Any, weights: Any) -> Accumulator | None:
    """Of these fits' rows, if their own moments are too coarse to go on from with like options."""
    solutions, factor = [fit.solution for fit in fits], fits[0].solution.factor
    if not factor or factor.moments.is_exact or solutions[-1].factor is not factor:
        return None
    doubts: frozenset[str] = frozenset()
    if not all(each.is_precise for each in solutions):  # they were refined on the rows
        doubts = Accumulator.resume(*fits)._doubts
        solutions = solve_moments(factor.moments, factor.intercept, True, Ridge(solutions[0].ridge))
    if all(_is_sound(each, doubts) and has_digits_to_spare(each.error) for each in solutions):
        return None
    return Accumulator().add(X, y, weights)


def _doubts_of(fit: Fit, moments: Moments) -> frozenset[str]:
    if is_accurate_in_every_direction(moments):
        return frozenset()
    # Residuals can shrink below those checked only if something held that fit back.
    if not fit.has_inference:
        return frozenset([_SLOPES, _RESIDUALS])
    return frozenset([_SLOPES] if fit.design.intercept else [_SLOPES, _CENTRED_RESIDUALS])


def _is_sound(solution: Solution, doubts: frozenset[str]) -> bool:
    factor = solution.factor
    if not doubts or solution.is_precise or not factor:
        return True
    may_shrink = _RESIDUALS in doubts or (factor.intercept and _CENTRED_RESIDUALS in doubts)
    return is_sound(factor, solution.target, are_residuals_known=not may_shrink)


def _order(mine: ArrayDesign, theirs: ArrayDesign) -> list[int]:
    """Where each of my predictors stands among theirs."""
    count, by_name = len(mine.predictors), mine.is_named and theirs.is_named
    if len(theirs.predictors) != count or (
        by_name and set(mine.predictors) != set(theirs.predictors)
    ):
        raise DataError(
            f"The columns differ: {listed(mine.predictors)} against {listed(theirs.predictors)}."
        )
    order = (
        [theirs.predictors.index(name) for name in mine.predictors]
        if by_name
        else list(range(count))
    )
    for name, position in zip(mine.predictors, order, strict=True):
        if mine.time_units.get(name) != theirs.time_units.get(theirs.predictors[position]):
            raise DataError(f"Column {name!r} holds times in different units on the two sides.")
    return order
