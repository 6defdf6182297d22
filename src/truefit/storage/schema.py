"""The record of a fitted model, and the number of its format."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from truefit.base.rows import Dropped
from truefit.inference.fitted import FittedModel, Instrumentation
from truefit.inference.meat import Estimator, Meat
from truefit.model.combination import Combinations, Line
from truefit.model.design import Design
from truefit.model.solution import NullSpace, Solution, Sums
from truefit.moments.factor import Factor
from truefit.sources.arrays import ArrayDesign
from truefit.storage.absorbed import absorbed_record, read_absorbed
from truefit.storage.array_design import array_design_record, read_array_design
from truefit.storage.fields import Fields
from truefit.storage.instruments import read_tests, tests_record
from truefit.storage.moments import read_scaling, scaling_record

if TYPE_CHECKING:
    from truefit.formula.design import FormulaDesign

FORMAT = 2

# Between a model's `moments` and their factor, with the response's column in them.
FactorWriter = Callable[[Factor, int], dict[str, Any]]
FactorReader = Callable[[Fields, Design, Solution], tuple[Factor, int]]


def model_record(model: FittedModel, write_factor: FactorWriter) -> dict[str, Any]:
    dropped, factor, instrumentation = model.dropped, model.solution.factor, model.instrumentation
    return {
        "formula": model.design.formula,
        "design": _design_record(model.design),
        "dropped": {
            "total": int(dropped.total),
            "by_variable": {name: int(count) for name, count in dropped.by_variable.items()},
        },
        **_solution_record(model.solution),
        "meat": model.meat and _meat_record(model.meat),
        "moments": factor and write_factor(factor, model.solution.target),
        "instruments": instrumentation and _instrumentation_record(instrumentation, write_factor),
    }


def read_model(fields: Fields, read_factor: FactorReader) -> FittedModel:
    """`read_factor` is called if the record has `moments`."""
    # The line's shape vouches for the width first, since a few levels can cross to make millions.
    solution = _read_solution(fields, fields.part("design").count("width"))
    design, meat = _read_design(fields), None
    if fields.has("moments"):
        solution.factor, solution.target = read_factor(fields.part("moments"), design, solution)
        if fields.has("meat"):
            meat = _read_meat(fields.part("meat"), solution.factor)
    fields.require("moments", solution.factor or solution.without_inference)
    fields.require("absorbed", bool(solution.absorbed) == bool(design.absorbed_factors))
    dropped = fields.part("dropped")
    causes = dropped.part("by_variable")
    by_variable = {name: causes.count(name) for name in causes}
    instrumentation = None
    if fields.has("instruments"):
        instrumentation = _read_instrumentation(fields.part("instruments"), read_factor)
    return FittedModel(
        design, solution, meat, Dropped(dropped.count("total"), by_variable), instrumentation
    )


def _instrumentation_record(given: Instrumentation, write_factor: FactorWriter) -> dict[str, Any]:
    stages = {name: model_record(each, write_factor) for name, each in given.first_stages.items()}
    return {"first_stages": stages, "tests": tests_record(given.tests)}


def _read_instrumentation(fields: Fields, read_factor: FactorReader) -> Instrumentation:
    stages = fields.part("first_stages")
    fields.require("first_stages", not any(stages.part(x).has("instruments") for x in stages))
    models = {name: read_model(stages.part(name), read_factor) for name in stages}
    return Instrumentation(models, read_tests(fields, models))


def _design_record(design: Design) -> dict[str, Any]:
    if isinstance(design, ArrayDesign):
        return array_design_record(design)
    from truefit.storage.formula_design import formula_design_record  # which needs Polars

    return formula_design_record(cast("FormulaDesign", design))


def _read_design(fields: Fields) -> Design:
    if not fields.has("formula"):
        return read_array_design(fields.part("design"))
    from truefit.storage.formula_design import read_formula_design

    return read_formula_design(fields.part("design"))


def _solution_record(solution: Solution) -> dict[str, Any]:
    df_model = solution.df_model
    return {
        "solver": solution.solver,
        "route": solution.route,
        "line": _line_record(solution.line),
        "sums_of_squares": _sums_record(solution.sums),
        "ridge": float(solution.ridge),
        "lasso": float(solution.lasso),
        "standardize": bool(solution.standardize),
        "duality_gap": float(solution.gap),
        "rank": None if solution.rank is None else int(solution.rank),
        "df_model": df_model.item() if isinstance(df_model, np.generic) else df_model,
        "aliased": [int(position) for position in solution.aliased],
        "if_aliased": solution.if_aliased,
        "error_bound": float(solution.error),
        "moments_suffice": bool(solution.is_precise),
        "without_inference": solution.why_no_inference,
        "converged": bool(solution.converged),
        "history": solution.history,
        "path": solution.path,
        "step_losses": solution.step_losses,
        "null_space": solution.null_space and _null_space_record(solution.null_space),
        "notes": solution.notes,
        "absorbed": solution.absorbed and absorbed_record(solution.absorbed),
    }


def _read_solution(fields: Fields, predictors: int) -> Solution:
    line = _read_line(fields.part("line"), predictors + 2)
    aliased = fields.integers("aliased", 0, predictors - 1).tolist()
    fields.require("aliased", len(set(aliased)) == len(aliased))
    null_space = None
    if fields.has("null_space"):
        null_space = _read_null_space(fields.part("null_space"), predictors + 1)
    return Solution(
        solver=fields.text("solver"),
        route=fields.value("route", str, None),
        line=line,
        sums=_read_sums(fields.part("sums_of_squares")),
        ridge=fields.number("ridge"),
        lasso=fields.number("lasso"),
        standardize=fields.flag("standardize"),
        gap=fields.number("duality_gap"),
        rank=fields.value("rank", int, None),
        df_model=fields.value("df_model", int, float, None),
        aliased=tuple(aliased),
        if_aliased=fields.choice("if_aliased", ("drop", "min_norm", "any")),
        error=fields.number("error_bound"),
        is_precise=fields.flag("moments_suffice"),
        without_inference=fields.value("without_inference", str, None),
        converged=fields.flag("converged"),
        history=fields.floats("history", -1),
        path=fields.optional_floats("path", -1, -1),
        step_losses=fields.optional_floats("step_losses", -1),
        null_space=null_space,
        notes=fields.texts("notes"),
        absorbed=read_absorbed(fields.part("absorbed")) if fields.has("absorbed") else None,
    )


def _line_record(line: Line) -> dict[str, Any]:
    return {
        "coefficients": line.coefficients,
        **scaling_record(line.scaling),
        "fitted_values_cancel": bool(line.cancels),
        "residuals_cancel": bool(line.is_close),
    }


def _read_line(fields: Fields, width: int) -> Line:
    return Line(
        coefficients=fields.floats("coefficients", 2, width),
        scaling=read_scaling(fields, width),
        cancels=fields.flag("fitted_values_cancel"),
        is_close=fields.flag("residuals_cancel"),
    )


def _sums_record(sums: Sums) -> dict[str, Any]:
    return {
        "residual": float(sums.residual),
        "explained": float(sums.explained),
        "penalty": float(sums.penalty),
        "weight": float(sums.weight),
        "exponent": int(sums.exponent),
        "weight_exponent": int(sums.weight_exponent),
        "nobs": int(sums.nobs),
        "log_weights": float(sums.log_weights),
    }


def _read_sums(fields: Fields) -> Sums:
    fields.require("nobs", fields.count("nobs") > 0)
    fields.require("weight", fields.number("weight") > 0)
    return Sums(
        residual=fields.number("residual"),
        explained=fields.number("explained"),
        penalty=fields.number("penalty"),
        weight=fields.number("weight"),
        exponent=fields.exponent("exponent"),
        weight_exponent=fields.exponent("weight_exponent"),
        nobs=fields.count("nobs"),
        log_weights=fields.number("log_weights"),
    )


def _null_space_record(null_space: NullSpace) -> dict[str, Any]:
    return {
        "matrix": null_space.combinations.matrix,
        **scaling_record(null_space.combinations.scaling),
        "tolerances": null_space.tolerances,
    }


def _read_null_space(fields: Fields, width: int) -> NullSpace:
    tolerances = fields.floats("tolerances", -1)
    combinations = Combinations(
        matrix=fields.floats("matrix", 2, len(tolerances), width),
        scaling=read_scaling(fields, width),
    )
    return NullSpace(combinations, tolerances)


def _meat_record(meat: Meat) -> dict[str, Any]:
    return {
        "name": meat.estimator.name,
        "description": meat.estimator.description,
        "df": meat.estimator.df,
        "max_rank": meat.estimator.max_rank,
        "subtracts": meat.estimator.subtracts,
        "matrix": meat.matrix,
        "axes": meat.axes,
        "shifts": meat.shifts,
        "undetermined": meat.undetermined,
        "dfbetas": meat.dfbetas,
    }


def _read_meat(fields: Fields, factor: Factor) -> Meat:
    rank = len(factor.kept)
    shape = (2, rank, rank) if fields.has("shifts") else (rank, rank)
    estimator = Estimator(
        name=fields.text("name"),
        description=fields.text("description"),
        df=fields.count("df") if fields.has("df") else None,
        max_rank=fields.count("max_rank") if fields.has("max_rank") else None,
        subtracts=fields.flag("subtracts"),
    )
    return Meat(
        estimator=estimator,
        matrix=fields.floats("matrix", *shape),
        axes=fields.optional_floats("axes", rank, rank),
        shifts=fields.optional_floats("shifts", rank),
        undetermined=fields.optional_floats("undetermined", -1, rank),
        dfbetas=fields.optional_floats("dfbetas", 2, -1, 1 + factor.moments.predictors),
    )
