"""Exact fits on rows that arrive in batches and are not kept."""

import threading
from dataclasses import replace
from typing import Any

from truefit.api.fitting import fit_source
from truefit.api.options import LassoChoice, RidgeChoice, read_arrays, read_options
from truefit.backends.host import HostBackend, read_batch
from truefit.backends.selection import backend_for
from truefit.base.arguments import check_flag
from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.model.keywords import explains_keywords
from truefit.model.options import Collinear, Options
from truefit.model.penalties import Ridge
from truefit.model.solution import Solution
from truefit.moments import Moments
from truefit.moments.batches import Variation, batch_moments, is_short
from truefit.moments.precision import has_digits_to_spare, is_accurate_in_every_direction, is_sound
from truefit.result import Fit
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.solvers.registry import SolverChoice
from truefit.sources.accumulated import Accumulated, Unverified
from truefit.sources.arrays import ArrayDesign
from truefit.sources.memory import MomentsSource
from truefit.storage.pickles import accumulator_state, restore_accumulator


class Accumulator:
    """An exact fit on rows that arrive in batches and are not kept.

    It holds the rows' moments, whose size depends on the columns alone. Any split of the rows into
    batches, in any order, gives the same fit to the promised digits. A batch that is refused
    leaves it unchanged. It can be shared between threads, and later releases open its pickles.

    Examples:
        >>> accumulator = truefit.Accumulator()
        >>> for x, y in [([1, 2], [3, 5]), ([3, 4, 5], [7, 9, 11])]:
        ...     accumulator.add(x, y)
        <Accumulator: 2 observations of 1 predictor>
        <Accumulator: 5 observations of 1 predictor>
        >>> accumulator.fit().params
        array([1., 2.])
    """

    _variation: Variation | None = None  # of some of its rows

    def __init__(self) -> None:
        self._accumulated: Accumulated | None = None  # replaced whole, so readers need no lock
        self._lock = threading.Lock()

    @classmethod
    def resume(cls, fit: Fit, *others: Fit) -> "Accumulator":
        """Go on from a fit, without its rows.

        Args:
            fit: A direct fit on arrays. It may have been saved or pickled.
            *others: Further fits from the same call to `fit_many`, or pickled together with it.

        Returns:
            A new accumulator that has seen the fit's rows, with a response for each fit.

        Raises:
            Error: The fit has a formula or came from another solver, or the fits came from
                different calls.

        Examples:
            >>> fit = truefit.fit([1, 2, 3], [3, 5, 7])
            >>> truefit.Accumulator.resume(fit).add([4], [19]).fit().params
            array([-4.,  5.])
        """
        accumulator = cls()
        accumulator._accumulated = _accumulated_by([fit, *others])
        return accumulator

    @property
    def nobs(self) -> int:
        """The observations so far: rows of weight above zero, counted by their frequencies."""
        return self._accumulated.moments.nobs if self._accumulated else 0

    @explains_keywords
    def add(self, X: Any, y: Any, weights: Any = None, *, frequencies: Any = None) -> "Accumulator":
        """Take in a batch of rows.

        Args:
            X: The predictors, as for `truefit.fit`. A frame's columns are matched by name to the
                first batch's.
            y: The response, or a column for each of several.
            weights: Precision weights. A row of weight 0 is not an observation.
            frequencies: How many times each row occurred.

        Returns:
            This accumulator.

        Raises:
            DataError: A value is missing or infinite, a weight is negative, the lengths differ, or
                the columns are not the first batch's.

        Examples:
            >>> truefit.Accumulator().add([1, 2], [3, 5], frequencies=[10, 20]).nobs
            30
        """
        arrays = read_arrays(X, y, weights=weights, frequencies=frequencies)
        backend, seen = backend_for(X), self._accumulated
        if not seen or type(backend) is not HostBackend:  # the others derive from it
            return self._take_in(Accumulated(*backend.batch(arrays, seen.design if seen else None)))
        design, rows = read_batch(arrays, seen.design)
        responses = tuple(rows.response_names)
        moments = self._beside(seen.moments, rows) if responses == seen.responses else None
        return self._take_in(Accumulated(design, responses, moments or batch_moments(rows)))

    def _beside(self, seen: Moments, rows: Rows) -> Moments | None:
        """A short batch's moments, as precise as they need be beside those of the rows so far."""
        if not is_short(rows, seen):
            return None
        variation = self._variation
        if not variation or seen.nobs > 4 * variation.nobs:
            variation = self._variation = Variation.of(seen.centred())
        return variation.moments_of(rows)

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Take in the rows that another accumulator has seen.

        Args:
            other: One with the same columns. It is left unchanged.

        Returns:
            This accumulator.

        Raises:
            DataError: The columns differ.
            Error: `other` is not an accumulator.

        Examples:
            >>> north = truefit.Accumulator().add([1, 2], [3, 5])
            >>> south = truefit.Accumulator().add([3, 4], [7, 9])
            >>> north.merge(south).nobs
            4
        """
        if not isinstance(other, Accumulator):
            raise Error(f"An Accumulator merges with another, not with {type(other).__name__}.")
        return self._take_in(other._accumulated) if other._accumulated else self

    @explains_keywords
    def fit(
        self,
        *,
        intercept: bool = True,
        solver: SolverChoice = "auto",
        ridge: RidgeChoice = 0.0,
        lasso: LassoChoice = 0.0,
        standardize: bool | None = None,
        positive: bool = False,
        collinear: Collinear = "auto",
    ) -> Fit:
        """Fit all the rows so far. More may be added afterwards.

        Args:
            intercept: Whether to fit one.
            solver: "auto", "direct", or batch descent. The others need the rows.
            ridge: The penalty on ‖slopes‖², as for `truefit.fit`.
            lasso: The penalty on ‖slopes‖₁. It cannot be "auto", which needs the rows.
            standardize: Whether penalties see each slope times its column's standard deviation.
            positive: Keep every slope at 0 or above.
            collinear: What to do with columns that others reproduce, as for `truefit.fit`.

        Returns:
            The fit, with classical standard errors: other kinds need the rows.

        Raises:
            DataError: There are no rows or several responses, or a fit that this was resumed from
                kept moments too coarse for these options.
            Error: An option is not valid, or the solver cannot honour it.

        Examples:
            >>> truefit.Accumulator().add([1, 2, 3], [2, 4, 6]).fit(intercept=False).params
            array([2.])
        """
        if self._accumulated and (count := len(self._accumulated.responses)) > 1:
            raise DataError(f"There are {count} responses, so use fit_many.")
        options = read_options(
            solver=solver,
            ridge=ridge,
            lasso=lasso,
            standardize=standardize,
            positive=positive,
            collinear=collinear,
        )
        return self._fit(intercept, options)[0]

    @explains_keywords
    def fit_many(
        self,
        *,
        intercept: bool = True,
        solver: SolverChoice = "auto",
        ridge: RidgeChoice = 0.0,
        lasso: LassoChoice = 0.0,
        standardize: bool | None = None,
        positive: bool = False,
        collinear: Collinear = "auto",
    ) -> list[Fit]:
        """Fit each response on all the rows so far.

        Args:
            intercept: Whether to fit one.
            solver: "auto", "direct", or batch descent. The others need the rows.
            ridge: The penalty on ‖slopes‖², as for `truefit.fit`.
            lasso: The penalty on ‖slopes‖₁. It cannot be "auto", which needs the rows.
            standardize: Whether penalties see each slope times its column's standard deviation.
            positive: Keep every slope at 0 or above.
            collinear: What to do with columns that others reproduce, as for `truefit.fit`.

        Returns:
            A fit for each column of `y`.

        Raises:
            DataError: There are no rows, or a fit that this was resumed from kept moments too
                coarse for these options.
            Error: An option is not valid, or the solver cannot honour it.

        Examples:
            >>> accumulator = truefit.Accumulator().add([1, 2, 3], [[3, 0], [5, -1], [7, -2]])
            >>> [fit.slopes for fit in accumulator.fit_many()]
            [array([2.]), array([-1.])]
        """
        options = read_options(
            solver=solver,
            ridge=ridge,
            lasso=lasso,
            standardize=standardize,
            positive=positive,
            collinear=collinear,
        )
        return self._fit(intercept, options)

    def _fit(self, intercept: bool, options: Options) -> list[Fit]:
        check_flag("intercept", intercept)
        seen = self._accumulated
        if not seen or not seen.moments.nobs:
            raise DataError(
                "There are no rows to fit: none with a weight above zero has been added."
            )
        design = replace(seen.design, intercept=bool(intercept))
        designs = [replace(design, response=name) for name in seen.responses]
        fits = fit_source(MomentsSource(designs, seen.moments.centred()), options)
        if not all(_is_sound(fit.solution, seen.unverified) for fit in fits):
            raise DataError(
                "This fit needs more precise moments than were kept by the fit that it goes on "
                "from, whose columns are nearly collinear or fit almost perfectly. Give all the "
                "rows to a new Accumulator, or to partial_fit from the start."
            )
        return fits

    def _take_in(self, more: Accumulated) -> "Accumulator":
        with self._lock:
            self._accumulated = self._accumulated.merge(more) if self._accumulated else more
        return self

    def __getstate__(self) -> dict[str, Any]:
        return accumulator_state(self._accumulated)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._accumulated, self._lock = restore_accumulator(state), threading.Lock()

    def __repr__(self) -> str:
        predictors = len(self._accumulated.design.predictors) if self._accumulated else 0
        return (
            f"<Accumulator: {self.nobs:,} observation{'s' * (self.nobs != 1)} "
            f"of {predictors:,} predictor{'s' * (predictors != 1)}>"
        )


def finer_accumulator(fits: list[Fit], X: Any, y: Any, weights: Any) -> Accumulator | None:
    """Of these fits' rows, if their own moments are too coarse to go on from with like options."""
    solutions, factor = [fit.solution for fit in fits], fits[0].solution.factor
    if not factor or factor.moments.is_exact or solutions[-1].factor is not factor:
        return None
    unverified: frozenset[Unverified] = frozenset()
    if not all(each.is_precise for each in solutions):  # they were refined on the rows
        unverified = _accumulated_by(fits).unverified
        solutions = solve_moments(factor.moments, factor.intercept, True, Ridge(solutions[0].ridge))
    if all(_is_sound(each, unverified) and has_digits_to_spare(each.error) for each in solutions):
        return None
    return Accumulator().add(X, y, weights)


def _accumulated_by(fits: list[Fit]) -> Accumulated:
    if strays := [each for each in fits if not isinstance(each, Fit)]:
        advice = " Give the fits of fit_many as resume(*fits)." * isinstance(strays[0], list)
        raise Error(
            f"An Accumulator resumes from a Fit, not from {type(strays[0]).__name__}.{advice}"
        )
    design, factor = fits[0].design, fits[0].solution.factor
    if not factor or not isinstance(design, ArrayDesign):
        raise Error("Rows can be added only to a direct fit on arrays, which has their moments.")
    if any(each.solution.factor is not factor for each in fits):
        raise Error(
            "These fits do not share their moments, so rows cannot be added to them together."
        )
    predictors = factor.moments.predictors
    moments = factor.moments.take(
        range(predictors), [each.solution.target - 1 - predictors for each in fits]
    )
    responses = tuple(each.design.response for each in fits)
    return Accumulated(design, responses, moments, _unverified_by(fits[0], moments))


def _unverified_by(fit: Fit, moments: Moments) -> frozenset[Unverified]:
    if is_accurate_in_every_direction(moments):
        return frozenset()
    # Residuals can shrink below those checked only if something held that fit back.
    if not fit.has_inference:
        return frozenset(["slopes", "residuals"])
    return frozenset(["slopes"] if fit.design.intercept else ["slopes", "centred_residuals"])


def _is_sound(solution: Solution, unverified: frozenset[Unverified]) -> bool:
    factor = solution.factor
    if not unverified or solution.is_precise or not factor:
        return True
    may_shrink = "residuals" in unverified or (
        factor.intercept and "centred_residuals" in unverified
    )
    return is_sound(factor, solution.target, are_residuals_known=not may_shrink)
