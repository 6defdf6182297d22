"""What the normal equations and their dual have in common: solving, checking and refining."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from truefit.base import threads
from truefit.moments.float_factor import OWN_COLUMNS
from truefit.moments.precision import TooCoarse, has_digits_to_spare, keep_ridge_promises
from truefit.moments.products import row_squares
from truefit.solvers.ridge.fits import Products, RidgeFits
from truefit.solvers.ridge.inverses import CholeskyInverse, Eigenvectors, Inverse, SpectralInverse
from truefit.solvers.ridge.problem import RANGE, Problem, Totals

ROW_ERROR = 2.0**-50  # of a product with residuals, whose terms have mixed signs
_MOST_REFINEMENTS = 8

# What is wanted of leaving rows out: the best ridge's sum of squares over all the responses, every
# ridge's for each response, or the residuals of each row too.
Detail: TypeAlias = Literal["best", "responses", "rows"]


class Estimate(NamedTuple):
    """With a row or an entry for each response."""

    slopes: np.ndarray
    residual: np.ndarray  # sum of squares
    residual_error: Any
    error: np.ndarray  # of the slopes times their columns' spreads, not relative
    duals: Any = None


class LeftOut(NamedTuple):
    """Each row's residual from the fit without it."""

    squares: np.ndarray  # weighted, by response and ridge; may be infinite where not wanted
    residuals: np.ndarray | None  # by row, response and ridge, if they were asked for
    error: float  # relative


class System(ABC):
    """(matrix + ridge·I)·solution = right-hand side, for every response."""

    solver: ClassVar[str]
    problem: Problem
    matrix: np.ndarray  # its lower triangle
    x: Totals
    y: Totals
    best_inverse: CholeskyInverse | None = (
        None  # of the ridge that did best when rows were left out
    )

    def solve(self, given: np.ndarray) -> RidgeFits:
        """With a ridge for each response, in the user's units."""
        problem = self.problem
        inverse = self._inverse(problem.ridges(given))
        estimate, before, contraction = self._estimate(inverse), np.inf, self.contraction(inverse)
        for refinements in range(_MOST_REFINEMENTS):
            sizes = self._sizes(estimate.slopes)
            errors = self._relative(estimate.error, sizes)
            penalty = inverse.ridges * row_squares(estimate.slopes)
            if keep_ridge_promises(errors, estimate.residual_error, estimate.residual + penalty):
                return RidgeFits(
                    solver=self.solver,
                    intercept=problem.intercept,
                    weighting=problem.weighting,
                    weight=problem.weight,
                    x=self.x,
                    y=self.y,
                    ridges=given,
                    slopes=estimate.slopes,
                    residual=estimate.residual,
                    explained=np.maximum(problem.spreads(self.y) ** 2 - estimate.residual, 0),
                    penalty=penalty,
                    sizes=sizes,
                    errors=errors,
                    df_model=np.broadcast_to(self._df_model(inverse), len(given)),
                    is_precise=not refinements and has_digits_to_spare(errors.max()),
                    products=self._products() if np.ndim(inverse.ridges) == 0 else None,
                )
            if not (np.max(contraction) < 0.1 and errors.max() < before / 4):
                break
            estimate, before = self._refine(inverse, estimate, contraction), errors.max()
        raise TooCoarse

    def _inverse(self, ridges: np.ndarray) -> Inverse:
        if (ridges == ridges[0]).all():
            return self._cholesky(ridges[0])
        return SpectralInverse(self._eigenvectors, ridges)

    @cached_property
    def _eigenvectors(self) -> Eigenvectors:
        return Eigenvectors(self.matrix)

    def _cholesky(self, ridge: float) -> CholeskyInverse:
        known = self.best_inverse
        return known if known and known.ridges == ridge else CholeskyInverse(self.matrix, ridge)

    def choleskys(self, ridges: np.ndarray) -> Iterator[CholeskyInverse]:
        spans = [(which, which + 1) for which in range(len(ridges))]
        at_once = 1 if len(self.matrix) > OWN_COLUMNS else None  # LAPACK has its own threads
        return threads.in_order(lambda which, _: self._cholesky(ridges[which]), spans, at_once)

    def _sizes(self, slopes: np.ndarray) -> np.ndarray:
        return np.sqrt(row_squares(slopes, self.problem.spreads(self.x) ** 2))

    def _relative(self, errors: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Errors as the promise of ten digits measures them."""
        return errors / np.maximum(sizes, self.problem.spreads(self.y).clip(1 / RANGE) / 1000)

    def _products(self) -> Products | None:
        return None

    @abstractmethod
    def _estimate(self, inverse: Inverse) -> Estimate:
        """From the sums alone."""

    @abstractmethod
    def _refine(self, inverse: Inverse, estimate: Estimate, contraction: Any) -> Estimate:
        """Correct it by the residuals of the rows themselves."""

    @abstractmethod
    def contraction(self, inverse: Inverse) -> Any:
        """The relative error of a solution, and so the most of an error that refining leaves."""

    @abstractmethod
    def _df_model(self, inverse: Inverse) -> Any:
        """The trace of the hat matrix."""

    @abstractmethod
    def leave_one_out(self, ridges: np.ndarray, detail: Detail) -> LeftOut:
        """For every response under each of these ridges, all on the scale of the weights."""
