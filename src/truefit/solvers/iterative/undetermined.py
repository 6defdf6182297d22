"""What an iterative fit finds that the data do not determine, and how it says so."""

from functools import partial

import numpy as np

from truefit.base.errors import CollinearityWarning
from truefit.model.collinearity import describe_relations, name_columns, too_few_rows
from truefit.model.combination import Combinations
from truefit.model.design import Design
from truefit.model.solution import NullSpace, Solution
from truefit.solvers.iterative.elimination import Basis, Relation, combinations_of
from truefit.solvers.iterative.quadratic import Quadratic
from truefit.solvers.iterative.scaled_block import ScaledBlock

_MARGIN = 30  # by which a term must exceed its error in order to count
_MOST_CONSTANTS = 128  # to test new rows against singly
# Times a relation's largest value on the fit's rows, that a further row may have. A null vector is
# found by iterating, and its errors add up along a chain of levels.
_RELATION_MARGIN, _NULL_VECTOR_MARGIN = 4, 1000
_ROWS_AT_ONCE = 1 << 16
_NEGLIGIBLE = 1e-9  # of a relation's largest term


def is_short(quadratic: Quadratic) -> bool:
    """Whether there are no more rows than columns, and no ridge to choose among the solutions."""
    # A formula's empty cells are aliased, and no reason to give up on its other columns.
    width = len(quadratic.columns) if quadratic.has_formula else quadratic.scaling.width - 2
    return not quadratic.ridge and quadratic.descriptives.rows <= width


def suspects(design: Design, quadratic: Quadratic, basis: Basis) -> list[int]:
    """The slots of a formula's columns in the null space, but for the term that has most there.

    If that is the only term, its last column.
    """
    if not quadratic.has_formula or not (relation := _null_relation(quadratic, basis)):
        return []
    involved = set(_others(relation, quadratic, basis))
    by_term = [involved.intersection(own) for own in design.terms.values()]
    positions = sorted(involved - max(by_term, key=len)) or [max(involved)]
    slots = np.flatnonzero(np.isin(quadratic.columns - 1, positions))
    return slots[np.argsort(quadratic.columns[slots])].tolist()


def report(
    solution: Solution,
    design: Design,
    quadratic: Quadratic,
    basis: Basis,
    start: np.ndarray,
    is_shortest: bool,
) -> None:
    """Give a solution its aliased columns, notes, warning and null space."""
    if is_short(quadratic):
        if quadratic.descriptives.rows < (parameters := len(design.predictors) + design.intercept):
            _note(solution, too_few_rows(solution.sums.nobs, None, parameters, is_shortest))
        return
    # Under a ridge, a constant column's slope of 0 is the one solution.
    is_constant = np.full(len(design.predictors) + 1, not quadratic.ridge)
    is_constant[0] = is_constant[quadratic.columns[quadratic.inverse_diagonal > 0]] = False
    constants = np.flatnonzero(is_constant)
    causes = {each.column - 1: _others(each, quadratic, basis) for each in basis.relations}
    causes |= dict.fromkeys((constants - 1).tolist(), [])
    null = _null_relation(quadratic, basis)
    involved = _others(null, quadratic, basis) if null else []
    sentences = [describe_relations(design, causes)] if causes else []
    if involved:
        sentences.append(
            f"The data do not determine the slopes of {name_columns(design, involved)}, since some "
            "of these reproduce others."
        )
    if not sentences:
        return
    if quadratic.has_formula:
        _note(solution, " ".join([*sentences, "Such a column has NaN as its estimate."]))
        solution.aliased, solution.if_aliased = tuple(sorted({*causes, *involved})), "drop"
        relations = [*basis.relations, *_of_constants(constants, quadratic)]
        solution.null_space = _null_space(relations, null, quadratic)
        return
    _note(solution, " ".join([*sentences, "Other slopes fit equally well."]))
    solution.aliased = tuple(sorted(causes))
    if basis.relations:
        _move_nearest(solution, quadratic, basis.relations, start)


def _note(solution: Solution, note: str) -> None:
    solution.notes, solution.warnings = (note,), (CollinearityWarning(note),)


def _null_relation(quadratic: Quadratic, basis: Basis) -> Relation | None:
    if (vector := basis.curvature.null_vector) is None:
        return None
    return Relation(0, quadratic.fitting(None).combination(vector), basis.curvature.null_norm)


def _others(relation: Relation, quadratic: Quadratic, basis: Basis) -> list[int]:
    """The positions of the predictors that take part in a relation, but for the aliased one."""
    columns = quadratic.columns
    terms = np.abs(relation.coefficients[columns]) * quadratic.spreads
    error = _MARGIN * relation.norm / np.sqrt(basis.curvature.least or 1.0)
    is_involved = (terms >= min(error, terms.max() / 100)) & (columns != relation.column)
    return (np.sort(columns[is_involved]) - 1).tolist()


def _of_constants(constants: np.ndarray, quadratic: Quadratic) -> list[Relation]:
    """The dense ones have a relation each. The rest share one, with random multiples so that no
    row's departures cancel."""
    is_dense = np.isinf(quadratic.descriptives.counts[constants])
    is_dense &= np.cumsum(is_dense) <= _MOST_CONSTANTS
    relations, random = [], np.random.default_rng(0)
    for columns in filter(len, [*constants[is_dense, None], constants[~is_dense]]):
        coefficients = np.zeros(quadratic.scaling.width - 1)
        coefficients[columns] = random.uniform(1, 2, len(columns))
        coefficients[0] = -float(coefficients[quadratic.columns] @ quadratic.means)
        relations.append(Relation(0, coefficients, 0.0))
    return relations


def _null_space(
    relations: list[Relation], null: Relation | None, quadratic: Quadratic
) -> NullSpace:
    margins = [_RELATION_MARGIN] * len(relations) + [_NULL_VECTOR_MARGIN] * bool(null)
    matrix = np.array([each.coefficients for each in (*relations, null) if each])
    combinations = combinations_of(matrix, quadratic)
    largest = quadratic.blocks.fold(partial(_largest_values, combinations), _larger)
    terms = np.abs(matrix[:, quadratic.columns]) * quadratic.spreads / quadratic.weight**0.5
    return NullSpace(combinations, margins * largest + _NEGLIGIBLE * terms.max(axis=1, initial=0))


def _larger(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.maximum(first, second)


def _largest_values(combinations: Combinations, block: ScaledBlock) -> np.ndarray:
    largest = np.zeros(len(combinations.matrix[0]))
    for start in range(0, block.rows.count, _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        values = np.abs(combinations.of(block.rows.part(part.start, part.stop)))
        largest = np.maximum(largest, values.max(axis=1, initial=0, where=block.weights[part] > 0))
    return largest


def _move_nearest(
    solution: Solution, quadratic: Quadratic, relations: list[Relation], start: np.ndarray
) -> None:
    """Along the relations, to the slopes that are nearest the start on standardised columns."""
    columns, coefficients = quadratic.columns, solution.line.coefficients
    matrix = np.array([each.coefficients for each in relations])
    gaps = (start - coefficients[0, columns]) * quadratic.spreads
    multiples = np.linalg.lstsq((matrix[:, columns] * quadratic.spreads).T, gaps)[0]
    # A relation holds only to roundings, which a long move along it would bring into the fit.
    change = np.abs(multiples) @ [each.norm for each in relations]
    harmless = 1e-7 * solution.sums.residual**0.5 + 1e-11 * quadratic.total**0.5
    if change <= harmless and not (solution.line.cancels or quadratic.ridge):
        coefficients[0, :-1] += multiples @ matrix
