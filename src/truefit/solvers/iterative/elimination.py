"""Exact treatment of a few dense columns beside many sparse ones.

Powers of a timestamp, or a number that hardly varies within a category's levels, make directions
so flat that iterations cannot find them. So the dense columns are replaced by orthonormal
combinations of all the columns, from which the sparse columns' share has been removed. Each is
worked out from the rows in double-double, so the new problem has the old one's solution.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.linalg

from truefit.base.rows import Rows
from truefit.model.combination import Combinations
from truefit.moments.scaling import Scaling
from truefit.solvers.iterative import curvature
from truefit.solvers.iterative.conjugate import Curvature, Goal, minimise
from truefit.solvers.iterative.quadratic import Quadratic
from truefit.solvers.iterative.scaled_block import ScaledBlock

_MOST_COLUMNS, _MOST_COEFFICIENTS = 128, 1 << 24
_WORK = 3e8  # entries to read for sparse columns that are suspected of aliasing
_FULL = 0.2  # a sparse column with entries in this share of the rows counts as dense
_FIRM_RIDGE = 1e-4  # the curvature from a ridge that leaves no direction too flat for iterations
_ROUNDS = 8  # each of which gains eight digits or more on a column that is nearly aliased
_DOUBTFUL = 1e-8  # what is left of a column that shrank so much may be only the round's roundings
_SHARE = 1e-4  # of a combination's squares, that may stay in the sparse columns' span
_MAGNIFICATION = 30  # of that, by which making the columns orthonormal does no harm
_ROWS_AT_ONCE = 4096


class Relation(NamedTuple):
    column: int  # the aliased one, among [1, predictors]
    coefficients: np.ndarray  # on those, which give zero
    norm: float  # within which they do


@dataclass
class Basis:
    """The combinations that replace the dense columns."""

    slots: np.ndarray  # of the dense columns
    columns: np.ndarray  # those that are kept, among [1, predictors]
    matrix: np.ndarray  # for each of those, its replacement's coefficients on [1, predictors]
    relations: list[Relation] = field(default_factory=list)
    curvature: Curvature = Curvature()  # of the new problem

    def applied_to(self, quadratic: Quadratic) -> Quadratic:
        if not len(self.slots):
            return quadratic
        held = functools.partial(_replacing, self.slots, self.combinations(quadratic))
        penalties = self.matrix[:, quadratic.columns] ** 2 @ quadratic.penalties
        return quadratic.over(quadratic.blocks.prepared(held), self.slots, penalties)

    def combinations(self, quadratic: Quadratic) -> Combinations:
        return combinations_of(self.matrix, quadratic)

    def coefficients(self, reduced: Quadratic, slopes: np.ndarray) -> np.ndarray:
        """From the new problem's slopes to pairs of floats on [1, predictors]."""
        own = reduced.combination(slopes)
        multiples = np.append(1.0, slopes[self.slots[: len(self.matrix)]])
        own[reduced.columns[self.slots]] = 0.0
        # The terms can cancel, so they are added in double-double, with a "row" for each column.
        matrix, count = np.zeros((2, 1, 1 + len(multiples))), len(multiples)
        matrix[0, 0, 1:] = multiples
        total = Combinations(matrix, Scaling.identity(1 + count))
        return total.pairs_of(Rows(len(own), [""] * count, [own, self.matrix.T]))[:, 0]

    def magnification(self, quadratic: Quadratic) -> float:
        """The most by which an error in the new problem's slopes grows in the old one's."""
        standardised = self.matrix[:, quadratic.columns] * quadratic.spreads
        return 1 + float(np.linalg.norm(standardised))

    def slopes_of(self, quadratic: Quadratic, slopes: np.ndarray) -> np.ndarray:
        """The new problem's slopes with the same fitted values as these."""
        if not slopes[self.slots].any():
            return slopes.copy()
        columns, kept = quadratic.columns, len(self.matrix)
        matrix = np.vstack([self.matrix, *(each.coefficients for each in self.relations)])
        multiples = np.linalg.solve(matrix[:, columns[self.slots]].T, slopes[self.slots])
        new = slopes - multiples @ matrix[:, columns]
        new[self.slots] = 0.0
        new[self.slots[:kept]] = multiples[:kept]
        return new


def combinations_of(matrix: np.ndarray, quadratic: Quadratic) -> Combinations:
    pairs = np.stack([matrix, np.zeros(matrix.shape)])
    return Combinations(pairs, quadratic.scaling[:-1])


def no_basis(quadratic: Quadratic, known: Curvature) -> Basis:
    none = np.zeros(0, np.int64)
    return Basis(none, none, np.zeros((0, quadratic.scaling.width - 1)), curvature=known)


def eliminate(quadratic: Quadratic, max_iterations: int, suspects: Sequence[int] = ()) -> Basis:
    """A basis for the dense columns, if they are few, and what is known of the curvature left.

    The sparse columns in the slots `suspects`, which may be aliased, count as dense.
    """
    if (least := curvature.by_ridge(quadratic)) >= _FIRM_RIDGE:
        return no_basis(quadratic, Curvature(least))
    slots = _dense_slots(quadratic, suspects)
    columns = quadratic.columns[slots]
    matrix = np.zeros((len(slots), quadratic.scaling.width - 1))
    matrix[np.arange(len(slots)), columns] = np.sqrt(quadratic.inverse_diagonal[slots])
    varies = matrix.any(axis=1)
    if not varies.any():
        if quadratic.ridge:
            return no_basis(quadratic, Curvature(curvature.by_ridge(quadratic)))
        return no_basis(quadratic, curvature.by_probe(quadratic, max_iterations))
    basis = Basis(np.append(slots[varies], slots[~varies]), columns[varies], matrix[varies])
    if quadratic.ridge:
        _with_ridge(basis, quadratic)
    else:
        _without_ridge(basis, quadratic, max_iterations)
    return basis


def can_eliminate(quadratic: Quadratic, basis: Basis, suspects: int) -> bool:
    """Whether so many more columns can be eliminated, at a solve each."""
    count = len(basis.slots) or np.count_nonzero(np.isinf(quadratic.counts))
    work = suspects * quadratic.work * max(basis.curvature.iterations, 1)
    return bool(count + suspects <= _most_columns(quadratic) and (suspects == 1 or work <= _WORK))


def _most_columns(quadratic: Quadratic) -> int:
    return min(_MOST_COLUMNS, max(_MOST_COEFFICIENTS // quadratic.scaling.width, 8))


def _dense_slots(quadratic: Quadratic, suspects: Sequence[int]) -> np.ndarray:
    """Slots come fullest first. There are none here unless sparse columns are left beside them."""
    counts, most = quadratic.counts, _most_columns(quadratic)
    is_dense = np.isinf(counts)
    full = np.flatnonzero(~is_dense & (counts >= _FULL * quadratic.descriptives.rows))
    if is_dense.all() or is_dense.sum() > most:
        return np.zeros(0, np.int64)
    slots = np.concatenate([np.flatnonzero(is_dense), full, np.array(suspects, np.int64)])[:most]
    # Levels come first, so that a number that is constant within them is the one aliased.
    return slots[np.lexsort((quadratic.columns[slots], is_dense[slots]))]


def _with_ridge(basis: Basis, quadratic: Quadratic) -> None:
    """The ridge bounds the curvature, so the sparse columns' share can stay."""
    is_settled = any(_orthonormalise(basis, quadratic) for _ in range(_ROUNDS))
    # Rotated so that each combination has a penalty of its own.
    columns = quadratic.columns[basis.slots]
    roots = basis.matrix[:, columns] * np.sqrt(quadratic.penalties[basis.slots])
    basis.matrix = np.linalg.svd(roots, full_matrices=False)[0].T @ basis.matrix
    shares = np.where(quadratic.inverse_diagonal > 0, quadratic.penalties, np.nan)
    shares[basis.slots] = np.nan
    least = float(np.nanmin(shares * quadratic.inverse_diagonal, initial=1))
    # The sparse columns' largest curvature is at most the entries in a row, over 1 - fullness.
    largest = 2 * quadratic.descriptives.longest_row
    basis.curvature = Curvature(is_settled * least / (2 + largest))


def _without_ridge(basis: Basis, quadratic: Quadratic, max_iterations: int) -> None:
    known = None
    for _ in range(_ROUNDS):
        held = functools.partial(_without, basis.slots, basis.combinations(quadratic))
        sparse = quadratic.over(quadratic.blocks.prepared(held), basis.slots, np.zeros(0))
        known = known or curvature.by_probe(sparse, max_iterations)
        is_known = known.least > 0
        for row, coefficients in enumerate(basis.matrix[: len(basis.matrix) * is_known]):
            auxiliary, slopes = sparse.fitting(1 + row), np.zeros(len(sparse.counts))
            goal = Goal(_SHARE, known, 1e-22 * auxiliary.total)
            is_known &= minimise(auxiliary, slopes, goal, max_iterations).converged
            coefficients -= auxiliary.combination(slopes)
        del sparse
        if _orthonormalise(basis, quadratic):
            basis.curvature = known._replace(least=is_known * known.least / 2)
            return


def _orthonormalise(basis: Basis, quadratic: Quadratic) -> bool:
    """Gram-Schmidt on the combinations, which finds the aliased ones. True if it changed little."""
    if not len(matrix := basis.matrix):
        return True
    of_block = functools.partial(_triangle, basis.combinations(quadratic), quadratic.intercept)
    upper = quadratic.blocks.fold(of_block, _merged)
    if quadratic.intercept:
        matrix[:, 0] -= upper[0, 1:] / upper[0, 0]
    columns, dense = quadratic.columns, basis.slots
    roots = matrix[:, columns[dense]] * np.sqrt(quadratic.penalties[dense])
    vectors = np.hstack([upper[1:, 1:].T, roots])
    norms = np.linalg.norm(vectors, axis=1)
    least = np.linalg.svd(vectors / np.where(norms > 0, norms, 1)[:, None], compute_uv=False)[-1]
    is_settled, pivots, kept = bool(least > 1 / _MAGNIFICATION), list[int](), []
    for row, column in enumerate(basis.columns):
        for _ in range(2):
            multiples = vectors[pivots] @ vectors[row]
            vectors[row] -= multiples @ vectors[pivots]
            matrix[row] -= multiples @ matrix[pivots]
        norm = float(np.linalg.norm(vectors[row]))
        tolerance = float(np.abs(matrix[row, columns]) @ quadratic.tolerances)
        if norm <= tolerance:
            basis.relations.append(Relation(int(column), matrix[row].copy(), tolerance))
            multiples = matrix[row + 1 :, column, None] / matrix[row, column]
            matrix[row + 1 :] -= multiples * matrix[row]
            vectors[row + 1 :] -= multiples * vectors[row]
            matrix[row + 1 :, column] = 0.0
            is_settled &= not multiples.any()
            continue
        matrix[row] /= norm
        vectors[row] /= norm
        kept.append(row)
        pivots += [row] * (norm > _DOUBTFUL)
        is_settled &= norm > _DOUBTFUL
    basis.matrix, basis.columns = matrix[kept], basis.columns[kept]
    return is_settled


def _triangle(combinations: Combinations, intercept: bool, block: ScaledBlock) -> np.ndarray:
    """R of the weighted columns [1, combinations]. Without an intercept its first row is apart."""
    values, roots = combinations.of(block.rows), np.sqrt(block.weights)
    upper = np.eye(1 + len(values), 1) * np.eye(1, 1 + len(values)) * (not intercept)
    for start in range(0, len(roots), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        upper = _merged(
            upper, np.vstack([roots[part] * intercept, values[:, part] * roots[part]]).T
        )
    return upper


def _merged(upper: np.ndarray, rows: np.ndarray) -> np.ndarray:
    stacked = np.vstack([upper, rows])
    return scipy.linalg.qr(stacked, mode="r", check_finite=False)[0][: len(upper)]


def _values(combinations: Combinations, block: ScaledBlock) -> np.ndarray:
    if not combinations.matrix.size:
        return np.zeros((0, block.rows.count))
    values = combinations.of(block.rows)
    values[:, block.weights == 0] = 0.0
    return values


def _replacing(slots: np.ndarray, combinations: Combinations, block: ScaledBlock) -> ScaledBlock:
    return block.replacing(slots, _values(combinations, block))


def _without(slots: np.ndarray, combinations: Combinations, block: ScaledBlock) -> ScaledBlock:
    return block.without(slots, _values(combinations, block))
