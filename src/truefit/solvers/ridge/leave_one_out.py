"""Leave-one-out residuals of the normal equations: the ordinary ones over 1 - leverage."""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from truefit.base import threads
from truefit.kernels.panels import UPPER_RIGHT
from truefit.moments.products import Panels, row_squares
from truefit.solvers.ridge.inverses import CholeskyInverse
from truefit.solvers.ridge.problem import RANGE
from truefit.solvers.ridge.system import Detail, LeftOut

if TYPE_CHECKING:
    from truefit.solvers.ridge.primal import Primal

Result = TypeVar("Result")

_RIDGES_AT_ONCE = 4  # that share a pass for their leverages, each with matrices of its own
_TASK_ROWS, _TASK_VALUES = 192, 1 << 19


class _Candidate(NamedTuple):
    position: int  # among the ridges
    inverse: CholeskyInverse
    slopes: np.ndarray
    residual: np.ndarray  # sums of squares
    complements: np.ndarray  # 1 - leverage

    def guess(self) -> float:
        """At its total, as if every row had the same residuals."""
        return self.residual.sum() * np.mean(self.complements**-2)


class _Scored(NamedTuple):
    candidate: _Candidate
    by_row: np.ndarray  # the ordinary residuals' weighted squares, over all the responses
    total: float


def leave_out(system: "Primal", ridges: np.ndarray, detail: Detail) -> LeftOut:
    problem, inverses = system.problem, enumerate(system.choleskys(ridges))
    squares, best, error = np.full((problem.y.width, len(ridges)), np.inf), None, 0.0
    kept = np.empty((problem.count, *squares.shape)) if detail == "rows" else None
    while some := list(itertools.islice(inverses, _RIDGES_AT_ONCE)):
        for each in sorted(_candidates(system, some), key=_Candidate.guess):
            own, contraction = squares[:, each.position], system.contraction(each.inverse)
            doubt = contraction / each.complements.min()  # from the leverages
            if detail == "best" and best and _least_total(each, best) > best.total * (1 + doubt):
                continue
            own[:], by_row = _score(
                system, each, None if kept is None else kept[..., each.position]
            )
            # Fitted values are far better than slopes, but a close fit's residuals magnify them.
            closeness = (system.y.squares / own.clip(1 / RANGE**2)).max(initial=1)
            doubt += np.sqrt(closeness * contraction * system.epsilon * problem.width)
            error = np.maximum(error, doubt)
            if not best or own.sum() < best.total:
                best, system.best_inverse = _Scored(each, by_row, own.sum()), each.inverse
                system.best_regression = each.slopes, each.residual
    return LeftOut(squares, kept, float(error))


def _over_rows(system: "Primal", task: Callable[[slice], Result], outputs: int) -> Iterator[Result]:
    count, width = system.problem.count, system.problem.width
    most = max(_TASK_ROWS, _TASK_VALUES // (width + outputs))
    spans = threads.spans(count, width * outputs, _TASK_ROWS, most)
    return threads.in_order(lambda start, stop: task(slice(start, stop)), spans)


def _candidates(system: "Primal", some: list[tuple[int, CholeskyInverse]]) -> Iterator[_Candidate]:
    problem, triangles = system.problem, [Panels.of(each.triangle.T) for _, each in some]

    def distances(rows: slice) -> list[np.ndarray]:
        x = Panels.of(system.centred_predictors(rows).T)
        return [row_squares(x.times(each, UPPER_RIGHT)) for each in triangles]

    every = np.hstack(list(_over_rows(system, distances, problem.width * len(some))))
    leverages = problem.weights * (every + problem.intercept / problem.weight)
    for (position, inverse), own in zip(some, np.maximum(1 - leverages, 2.0**-53), strict=True):
        slopes, residual = system.regress(inverse)
        yield _Candidate(position, inverse, slopes, residual, own)


def _score(
    system: "Primal", candidate: _Candidate, kept: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The left-out residuals' squares by response, and the ordinary ones' by row."""
    problem, slopes = system.problem, system.negated(candidate.slopes)

    def task(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        residuals, complements = system.centred_responses(rows), candidate.complements[rows]
        Panels.of(system.centred_predictors(rows).T).add_times(slopes, residuals)
        if kept is not None:
            kept[rows] = residuals / complements[:, None]
        by_response = Panels.of(residuals, factors=problem.roots[rows] / complements).squares
        return by_response, row_squares(residuals) * problem.weights[rows]

    by_response, by_row = zip(*_over_rows(system, task, problem.y.width), strict=True)
    return np.sum(by_response, axis=0), np.concatenate(by_row)


def _least_total(candidate: _Candidate, known: _Scored) -> float:
    """A lower bound on a candidate's total, with no pass over the rows.

    Its residuals are the known r plus some d, and its total is Σ m·(r + d)² for multipliers m from
    its leverages. The normal equations give Σ d² and Σ r·d, so only the spread of m is left, which
    Cauchy and Schwarz bound.
    """
    ridge, known_ridge = candidate.inverse.ridges, known.candidate.inverse.ridges
    change, multipliers = candidate.slopes - known.candidate.slopes, candidate.complements**-2
    along, squares = float(np.einsum("ij,ij", change, candidate.slopes)), row_squares(change).sum()
    moved = max((known_ridge - ridge) * along - known_ridge * squares, 0.0)  # Σ d²
    shared, mean = -known_ridge * (along - squares), multipliers.mean()  # Σ r·d
    doubt = np.sqrt(np.sum((multipliers - mean) ** 2 * known.by_row) * moved)
    total = np.sum(multipliers * known.by_row) + multipliers.min() * moved
    return float(total + 2 * (mean * shared - doubt))
