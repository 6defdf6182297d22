"""From options to solutions: a given penalty, or the one that cross-validation picks."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

from truefit.base.errors import CollinearityWarning, ConvergenceWarning, DataError, Error, listed
from truefit.base.partitions import Partitions
from truefit.base.rows import Rows
from truefit.model.design import Design
from truefit.model.options import Options
from truefit.model.penalties import CrossValidatedRidge
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source
from truefit.moments import MAX_COLUMNS, Moments
from truefit.moments.factorising import column_norms
from truefit.moments.rereading import RereadRows
from truefit.solvers.direct.normal_equations import solve_source
from truefit.solvers.direct.penalised import cross_validated_ridge
from truefit.solvers.lasso.folds import Seeded
from truefit.solvers.lasso.paths import falling_penalties
from truefit.solvers.lasso.problem import Form, Penalties
from truefit.solvers.lasso.validation import Validation

FOLDS, PENALTIES = 10, 100  # by default
_MANY = 8  # responses


def solve_lasso(source: Source, options: Options) -> list[Solution]:
    design = source.designs[0]
    form = form_of(design, options.standardize, options.positive)
    if options.lasso == "auto":
        source.require(Ability.PARTITIONS, "lasso='auto'")
    solutions = []
    for own in _by_response(source):
        is_chosen = isinstance(options.penalty, CrossValidatedRidge)
        ridge = _standardised_ridge(own) if is_chosen else options.penalty.strength
        if options.lasso == "auto":
            solution = _cross_validated(
                Validation(own, form, Seeded(FOLDS, allows_fewer=True)), ridge
            )
        else:
            problem = Validation(own, form, None).whole
            penalty = np.array([options.lasso]), np.array([problem.per_weight(ridge)])
            solution = problem.solution(Penalties(*penalty))
        solution.ridge = ridge
        solutions.append(explained(solution, design, options.collinear == "error"))
    return solutions


def form_of(design: Design, standardize: bool | None, positive: bool) -> Form:
    if standardize is None:
        standardize = design.formula is not None
    return Form(design.intercept, bool(standardize), bool(positive))


def explained(solution: Solution, design: Design, refuses_ties: bool = False) -> Solution:
    """With a note and a warning if it is not the only optimum, or was not reached."""
    if solution.aliased:
        names = listed([design.predictors[position] for position in solution.aliased])
        cause = (
            f"The lasso has many optima, because columns with slopes reproduce {names}, which "
            "could take a share of them at no cost."
        )
        if refuses_ties:
            raise DataError(f"{cause} Remove such columns, or add a ridge to share the slopes.")
        note = f"{cause} Earlier columns were preferred, and the fitted values are not affected."
        solution.notes += (note,)
        solution.warnings += (CollinearityWarning(note),)
    if not solution.converged:
        note = (
            "The lasso's optimum could not be confirmed, as so weak a penalty barely determines "
            "the slopes. Use a larger lasso or ridge."
        )
        solution.notes += (note,)
        solution.warnings += (ConvergenceWarning(note),)
    return solution


def _cross_validated(study: Validation, ridge: float) -> Solution:
    l1 = falling_penalties(study.whole, PENALTIES)
    penalties = Penalties(l1, np.full(len(l1), study.whole.per_weight(ridge)))
    held_out = study.held_out(penalties)
    best, folds = held_out.choices()[0], len(held_out.weights)
    solution = study.whole.solution(penalties[best])
    solution.notes += (f"The lasso's penalty was chosen by {folds}-fold cross-validation.",)
    return solution


def _standardised_ridge(source: Source) -> float:
    """The one that generalised cross-validation picks."""
    if source.width > MAX_COLUMNS:
        raise Error(
            f"With standardize=True, ridge='auto' takes at most {MAX_COLUMNS:,} columns. "
            "Use truefit.lasso_path with l1_ratio=0."
        )
    (plain,) = solve_source(source, True)
    assert plain.factor
    moments = plain.factor.moments
    norms = column_norms(moments, True)
    # A constant column is all but unpenalised.
    deviations = np.maximum(norms.spreads, norms.tolerances) / np.sqrt(moments.gram[0, 0])
    return cross_validated_ridge(plain.factor, plain.target, deviations)


def _by_response(source: Source) -> Iterator[Source]:
    if len(source.designs) == 1:
        yield source
        return
    exact = source.exact_moments and cache(source.exact_moments)
    for which in range(len(source.designs)):
        yield _OneResponse(source, which, exact)


class _OneResponse(Source):
    """One of a source's responses. They share its moments."""

    def __init__(self, whole: Source, which: int, exact: Callable[[], Moments] | None) -> None:
        self._whole, self._which, self._exact = whole, which, exact
        self.designs, self.lacks = [whole.designs[which]], whole.lacks
        self.count, self.is_sparse = whole.count, whole.is_sparse

    def sum_moments(self) -> Moments:
        return self._own(self._whole.moments)

    @property
    def exact_moments(self) -> Callable[[], Moments] | None:
        return self._exact and partial(self._own, self._exact)

    @property
    def reread(self) -> RereadRows | None:
        """Many responses are quicker by the moments that they share, unless the rows are few."""
        rows = self._whole.reread and self._whole.reread.rows
        is_worthwhile = rows and (len(self._whole.designs) < _MANY or rows.count < self.width)
        return RereadRows(rows.response(self._which)) if rows and is_worthwhile else None

    def blocks(self) -> Iterable[Rows]:
        return (rows.response(self._which) for rows in self._whole.blocks())

    def partitions(self) -> Partitions:
        return self._whole.partitions().mapped(partial(Rows.response, which=self._which))

    def _own(self, moments: Callable[[], Moments]) -> Moments:
        return moments().take(range(self.width), [self._which])
