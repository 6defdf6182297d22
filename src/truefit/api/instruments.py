"""A fit by two-stage least squares, with its first stages and tests."""

from typing import cast

from truefit.api.effects import with_effects_absorbed
from truefit.api.fitting import report_aliasing
from truefit.base.errors import CollinearityWarning, DataError, Error, warn
from truefit.formula.design import FormulaDesign
from truefit.formula.stage_designs import stage_designs
from truefit.inference.fitted import FittedModel, Instrumentation
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.inference.instruments import StageErrors
from truefit.model.collinearity import name_columns
from truefit.model.design import Design
from truefit.model.options import Feature, Options
from truefit.model.source import Ability, Source
from truefit.result import Fit
from truefit.solvers.instruments.solver import solve_stages
from truefit.solvers.registry import BY_NAME
from truefit.sources.memory import in_memory

_HONOURED = frozenset([Feature.ROBUST_ERRORS, Feature.DROP, Feature.REFUSE_COLLINEAR])


def check_instrumented(options: Options) -> None:
    """Refuses what two-stage least squares cannot honour, before any data is read."""
    for feature in options.features():
        if feature not in _HONOURED:
            raise Error(f"A fit with instruments cannot honour {feature.value}.")
    if options.solver not in (BY_NAME["auto"], BY_NAME["direct"]):
        raise Error("A fit with instruments is solved directly. Leave out solver.")
    if options.errors in (Heteroskedastic("HC2"), Heteroskedastic("HC3")):
        raise Error(
            "HC2 and HC3 rest on leverages, which a fit with instruments does not have. "
            "Use cov='HC1'."
        )


def fit_instrumented(source: Source, options: Options) -> Fit:
    """The source has the columns of both stages."""
    source = with_effects_absorbed(source, options)
    if options.errors:
        source.require(Ability.PARTITIONS, "Computing robust or clustered errors")
    designs = stage_designs(cast(FormulaDesign, source.designs[0]))
    stages = solve_stages(source, designs.columns)
    first, second, names = stages.first, stages.second, designs.second.predictors
    second.absorb(source.absorbed, designs.second.response)
    for j, solution in first.items():
        solution.absorb(source.absorbed, names[j])
    if second.aliased:
        report_aliasing(designs.second, second, options)
    if redundant := stages.spans.redundant:
        second.notes += (_report_redundant(source.designs[0], redundant, options),)

    if options.errors and source.reread:  # rows that are held anyway need be read only once more
        source = in_memory(source, source.reread.rows.count) or source
    errors = StageErrors(stages, source, options.errors)
    first_stages = {
        names[j]: FittedModel(designs.first[j], solution, errors.first_meats[j], source.dropped)
        for j, solution in first.items()
    }
    instrumentation = Instrumentation(first_stages, tuple(errors.tests(names)))
    return Fit(
        FittedModel(designs.second, second, errors.second_meat(), source.dropped, instrumentation)
    )


def _report_redundant(design: Design, redundant: list[int], options: Options) -> str:
    """Returns the warning's words."""
    cause = f"The other columns reproduce {name_columns(design, redundant)}, among the instruments."
    if options.collinear == "error":
        raise DataError(f"{cause} Remove such instruments, or pass collinear='drop'.")
    warn(CollinearityWarning(note := f"{cause} Such an instrument adds nothing, and is left out."))
    return note
