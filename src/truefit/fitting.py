"""From a summary, and rows where they are needed again, to fits: the steps that all calls share."""

import importlib
from collections.abc import Sequence

from truefit.design import Design
from truefit.errors import CollinearityWarning, DataError, Error, require_observations, warn
from truefit.moments import MAX_COLUMNS
from truefit.options import Options
from truefit.problem import Problem, Source
from truefit.result import Fit
from truefit.routing import choose_solver, exact_solver
from truefit.solvers import direct
from truefit.solvers.solution import Solution

# Each takes a Source and the Options, and returns a Solution for each response.
_WITHOUT_SUMMARY = {
    "dual": ("truefit.solvers.dual", "solve_dual"),
    "iterative": ("truefit.iterative.solver", "solve_iteratively"),
    "wide descent": ("truefit.iterative.descent", "descend_widely"),
}


def fit_source(source: Source, options: Options) -> list[Fit]:
    is_wide = len(source.designs[0].predictors) > MAX_COLUMNS
    if options.method == "dual" or is_wide and options.is_direct:
        source = source.in_memory(MAX_COLUMNS)  # if they are so few, the dual solver takes them
    solver = choose_solver(source, options)
    solutions = source.intercede and source.intercede(options)
    if not solutions and solver in _WITHOUT_SUMMARY:
        if not source.blocks and not source.partitions:
            raise Error(f"The {solver} solver needs the rows in memory, or on Dask's workers.")
        _require_parameters(source.designs[0])
        solutions = _solve_from_rows(solver, source, options)
        is_short_of_it = options.method == "auto" and not all(x.converged for x in solutions)
        if is_short_of_it and (exact := exact_solver(source, options)):
            solutions = _solve_from_rows(exact, source, options) if exact == "dual" else None
    if not solutions:
        return fit_problem(source.problem(), options)
    for warning in {str(x): x for each in solutions for x in each.warnings}.values():
        warn(warning)
    return [
        Fit(design, each, None, source.dropped)
        for design, each in zip(source.designs, solutions, strict=True)
    ]


def _solve_from_rows(solver: str, source: Source, options: Options) -> list[Solution]:
    module, function = _WITHOUT_SUMMARY[solver]
    return getattr(importlib.import_module(module), function)(source, options)


def fit_problem(problem: Problem, options: Options) -> list[Fit]:
    design = problem.designs[0]
    require_observations(problem.moments.nobs)
    _require_parameters(design)
    if options.is_direct:
        solutions = solve_directly(problem, options)
        _report_aliasing(design, solutions[0], options)
    elif options.method != "descent":
        raise Error(
            f"The {options.method} solver needs the rows, and there is only their summary here."
        )
    else:
        from truefit.descent import descend

        solutions = descend(problem, options)
    meats: Sequence = [None] * len(solutions)
    if options.is_robust:
        from truefit.inference.robust import sandwich_meats

        meats = sandwich_meats(solutions, problem, options.cov)
    return [
        Fit(design, solution, meat, problem.dropped)
        for design, solution, meat in zip(problem.designs, solutions, meats, strict=True)
    ]


def solve_directly(problem: Problem, options: Options) -> list[Solution]:
    design, collinear = problem.designs[0], options.collinear
    drop = design.formula is not None if collinear == "auto" else collinear != "min_norm"
    return direct.solve(
        problem.moments,
        design.intercept,
        drop,
        options.ridge,
        options.positive,
        problem.exact_moments,
        problem.reread,
        design.precedence,
    )


def _require_parameters(design: Design) -> None:
    if not design.intercept and not design.predictors:
        raise DataError(
            "The model has neither predictors nor an intercept, so there is nothing to fit."
        )


def _report_aliasing(design: Design, solution: Solution, options: Options) -> None:
    if not solution.aliased:
        return
    from truefit.inference.aliasing import aliasing_cause, aliasing_outcome

    cause = aliasing_cause(design, solution)
    if options.collinear == "error":
        raise DataError(f"{cause} Remove such columns, or pass collinear='drop' or 'min_norm'.")
    warn(CollinearityWarning(f"{cause} {aliasing_outcome(solution)}"))
