"""From a source to fits: the steps that all calls share."""

from truefit.api.effects import report_redundant_levels, with_effects_absorbed
from truefit.base.errors import CollinearityWarning, DataError, warn
from truefit.inference.fitted import FittedModel
from truefit.model.design import Design
from truefit.model.options import Options
from truefit.model.solution import Solution
from truefit.model.source import Ability, Source
from truefit.result import Fit


def fit_source(source: Source, options: Options) -> list[Fit]:
    source = with_effects_absorbed(source, options)
    design = source.designs[0]
    if not (design.intercept or design.predictors or design.absorbed_factors):
        raise DataError(
            "The model has neither predictors nor an intercept, so there is nothing to fit."
        )
    if options.errors:
        source.require(Ability.PARTITIONS, "Computing robust or clustered errors")
    solutions = options.solver.solve(source, options)
    solutions[0].absorb(source.absorbed, design.response)
    if solutions[0].aliased and solutions[0].factor:
        report_aliasing(design, solutions[0], options)
    for warning in {str(x): x for each in solutions for x in each.warnings}.values():
        warn(warning)
    meats = options.errors.meats(solutions, source) if options.errors else [None] * len(solutions)
    models = [
        FittedModel(design, solution, meat, source.dropped)
        for design, solution, meat in zip(source.designs, solutions, meats, strict=True)
    ]
    report_redundant_levels(models[0], options)
    return list(map(Fit, models))


def report_aliasing(design: Design, solution: Solution, options: Options) -> None:
    from truefit.inference.aliasing import aliasing_cause, aliasing_outcome

    assert solution.factor
    is_constant = not solution.factor.spreads[solution.factor.aliased].any()
    if solution.ridge and is_constant and not options.drops_aliased(design):
        return  # as a ridge gives a slope of 0 to a column that does not vary at all
    cause = aliasing_cause(design, solution)
    if options.collinear == "error":
        raise DataError(f"{cause} Remove such columns, or pass collinear='drop' or 'min_norm'.")
    warn(CollinearityWarning(f"{cause} {aliasing_outcome(solution)}"))
