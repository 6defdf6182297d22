"""When a fit absorbs effects, and which options it can then honour."""

from typing import TYPE_CHECKING, cast

from truefit.base.errors import CollinearityWarning, DataError, Error, listed, warn
from truefit.inference.fitted import FittedModel
from truefit.inference.heteroskedastic import Heteroskedastic
from truefit.model.options import Feature, Options
from truefit.model.source import Source
from truefit.moments.state import MAX_COLUMNS, check_width
from truefit.solvers.automatic import AutomaticSolver
from truefit.solvers.direct.solver import DirectSolver

if TYPE_CHECKING:
    from truefit.formula.design import FormulaDesign

# Those that mean the same for a category's dummies as for its absorbed effects.
_FOR_DUMMIES = frozenset([Feature.ROBUST_ERRORS, Feature.DROP, Feature.REFUSE_COLLINEAR])
_FOR_EFFECTS = _FOR_DUMMIES | {Feature.MIN_NORM, Feature.RIDGE, Feature.POSITIVE}
_BY_LEVERAGE = Heteroskedastic("HC2"), Heteroskedastic("HC3")


def with_effects_absorbed(source: Source, options: Options) -> Source:
    """Those after `|`, and any category that makes the design too wide for the direct solver."""
    names = source.designs[0].absorbed_factors
    if not source.tables or not (names or source.width > MAX_COLUMNS):
        return source
    from truefit.backends.absorbed import AbsorbedSource
    from truefit.backends.survey import surveyed

    design, features = cast("FormulaDesign", source.designs[0]), set(options.features())
    is_direct = isinstance(options.solver, AutomaticSolver | DirectSolver)
    if is_direct and features <= _FOR_DUMMIES:
        design = design.with_wide_categories_absorbed()
    if not design.absorbed_factors:
        return source
    for feature in options.features():
        if feature not in _FOR_EFFECTS:
            raise Error(f"A fit that absorbs {listed(names)} cannot honour {feature.value}.")
    if not is_direct:
        raise Error(f"{options.solver.title} cannot absorb effects. Leave out solver.")
    if len(design.absorbed_factors) > 1 and options.errors in _BY_LEVERAGE:
        raise Error(
            "HC2 and HC3 rest on leverages, which take a single absorbed factor. Use cov='HC1'."
        )
    check_width(len(design.predictors))
    survey = surveyed(design, source.tables)
    if not names and survey.rows <= source.width:  # which gets the shortest slopes
        return source
    return AbsorbedSource(source, design, survey)


def report_redundant_levels(model: FittedModel, options: Options) -> None:
    """Of absorbed categories, whose levels have coefficients as if they were columns."""
    if model.dummies and (cause := model.dummies.redundancy):
        if options.collinear == "error":
            raise DataError(f"{cause} Put them after '|', or pass collinear='drop'.")
        warn(CollinearityWarning(cause))
