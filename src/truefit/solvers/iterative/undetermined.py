"""What an iterative fit finds that the data do not determine, and how it says so."""

import numpy as np

from truefit.base.errors import CollinearityWarning
from truefit.model.collinearity import describe_relations, name_columns, too_few_rows
from truefit.model.design import Design
from truefit.model.solution import NullSpace, Solution
from truefit.solvers.iterative.elimination import Basis, Relation, combinations_of
from truefit.solvers.iterative.quadratic import Quadratic

_MARGIN = 30  # by which a term or a row's value must exceed its error in order to count


def is_short(quadratic: Quadratic) -> bool:
    """Whether there are no more rows than columns, and no ridge to choose among the solutions."""
    return not quadratic.ridge and quadratic.descriptives.rows <= quadratic.scaling.width - 2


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
    sentences, zeros = [], list(basis.relations)
    varying = quadratic.columns[quadratic.inverse_diagonal > 0]
    constants = np.setdiff1d(np.arange(1, len(design.predictors) + 1), varying)
    constants = constants[:0] if quadratic.ridge else constants  # for which 0 is the solution
    causes = {each.column - 1: _others(each, quadratic, basis) for each in basis.relations}
    causes |= dict.fromkeys((constants - 1).tolist(), [])
    is_dropped = design.formula is not None
    if causes:
        solution.aliased = tuple(sorted(causes))
        outcome = "An aliased column is left out, with NaN as its estimate."
        if not is_dropped:
            outcome = "With aliased columns, other slopes fit equally well."
        sentences += [describe_relations(design, causes), outcome]
    if (vector := basis.curvature.null_vector) is not None:
        zeros.append(Relation(0, _centred(vector, quadratic), basis.curvature.null_norm))
        terms = name_columns(design, _others(zeros[-1], quadratic, basis))
        sentences.append(
            f"The data do not determine the slopes of {terms}, since some of these reproduce "
            "others. Other slopes fit equally well."
        )
    if not sentences:
        return
    _note(solution, " ".join(sentences))
    if is_dropped:
        solution.if_aliased = "drop"
        zeros += [_of_constants(constants, quadratic)] * bool(len(constants))
        solution.null_space = _null_space(zeros, quadratic)
    elif basis.relations:
        _move_nearest(solution, quadratic, basis.relations, start)


def _note(solution: Solution, note: str) -> None:
    solution.notes, solution.warnings = (note,), (CollinearityWarning(note),)


def _centred(slopes: np.ndarray, quadratic: Quadratic) -> np.ndarray:
    return quadratic.fitting(None).combination(slopes)


def _others(relation: Relation, quadratic: Quadratic, basis: Basis) -> list[int]:
    """The positions of the predictors that take part in a relation, but for the aliased one."""
    columns = quadratic.columns
    terms = np.abs(relation.coefficients[columns]) * quadratic.spreads
    error = _MARGIN * relation.norm / np.sqrt(basis.curvature.least or 1.0)
    is_involved = (terms >= min(error, terms.max() / 100)) & (columns != relation.column)
    return (np.sort(columns[is_involved]) - 1).tolist()


def _of_constants(constants: np.ndarray, quadratic: Quadratic) -> Relation:
    """One relation for them all, with random multiples so that no row's departures cancel."""
    coefficients = np.zeros(quadratic.scaling.width - 1)
    coefficients[constants] = np.random.default_rng(0).uniform(1, 2, len(constants))
    slopes = coefficients[quadratic.columns]
    coefficients[0] = -float(slopes @ quadratic.means)
    return Relation(0, coefficients, float(slopes @ quadratic.tolerances))


def _null_space(zeros: list[Relation], quadratic: Quadratic) -> NullSpace:
    """A relation's norm is over all the rows, so it bounds its value on even the lightest one."""
    matrix = np.array([each.coefficients for each in zeros])
    norms = np.array([each.norm for each in zeros])
    tolerances = _MARGIN * norms / np.sqrt(quadratic.descriptives.least_weight)
    return NullSpace(combinations_of(matrix, quadratic), tolerances)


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
