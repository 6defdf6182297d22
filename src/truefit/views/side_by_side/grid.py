"""What a table of several models holds, whatever its format."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar, cast

from truefit.base.errors import Error
from truefit.inference.fitted import FittedModel
from truefit.views.instruments import instrument_concerns
from truefit.views.text import number

if TYPE_CHECKING:
    from truefit.formula.design import FormulaDesign

Written = TypeVar("Written")
Models = Mapping[str, FittedModel]  # by their headings

_PLAIN_POWERS = range(-5, 10)  # of ten, at which a figure is written without an exponent


class Figure(NamedTuple):
    value: float  # an int for a count
    stars: str = ""

    def text(self, digits: int) -> str:
        """With so many significant digits, trailing zeros included."""
        if not self.value or not math.isfinite(self.value):
            return number(self.value)
        scientific = f"{self.value:.{digits - 1}e}"
        if (power := int(scientific.partition("e")[2])) not in _PLAIN_POWERS:
            return scientific
        return f"{self.value:.{max(digits - 1 - power, 0)}f}"


Cell = Figure | str


class Row(NamedTuple):
    label: str
    cells: Sequence[Cell]
    statistic: Literal["", "estimate", "se"] = ""


class Grid(NamedTuple):
    headings: Sequence[str]
    sections: Sequence[Sequence[Row]]  # the responses, estimates, specification and statistics
    notes: Sequence[str]
    digits: int

    def written(
        self, text: Callable[[str], Written], figure: Callable[[str, str], Written]
    ) -> list[list[list[Written]]]:
        """Each section's cells, with the headings atop the first and the errors in parentheses.

        A format says how it writes text, and a figure with its stars.
        """

        def written(row: Row, cell: Cell) -> Written:
            if isinstance(cell, str):
                return text(cell)
            if isinstance(cell.value, int):
                return text(f"{cell.value:,}")
            shown = cell.text(self.digits)
            return figure(f"({shown})" if row.statistic == "se" else shown, cell.stars)

        first, *others = self.sections
        return [
            [
                [text("" if row.statistic == "se" else row.label)]
                + [written(row, cell) for cell in row.cells]
                for row in section
            ]
            for section in ([Row("", self.headings), *first], *others)
        ]


def grid_of(
    models: Models,
    keep: Sequence[str] | None,
    rename: Mapping[str, str],
    stars: Sequence[float],
    digits: int,
) -> Grid:
    fits = list(models.values())
    responses = [model.design.response for model in fits]
    factors = list(dict.fromkeys(x for model in fits for x in _effects(model)))
    names = _names(fits)
    for name in rename:
        _require_known("rename", name, [*names, *responses, *factors])

    def label(name: str) -> str:
        return rename.get(name, name)

    estimates = [_estimates(model, stars) for model in fits]
    coefficients = []
    for name in names if keep is None else _kept(fits, names, keep):
        values, errors = zip(*(own.get(name, ("", "")) for own in estimates), strict=True)
        coefficients += [Row(label(name), values, "estimate"), Row(label(name), errors, "se")]
    effects = [
        Row(f"{label(name)} effects", ["yes" if name in _effects(x) else "no" for x in fits])
        for name in factors
    ]
    sections = (
        [Row("Response", list(map(label, responses)))],
        coefficients,
        effects + _rows([_specification(model, label) for model in fits]),
        _rows(list(map(_statistics, fits))),
    )
    filled = [[row for row in section if any(row.cells)] for section in sections]
    return Grid(list(models), list(filter(None, filled)), list(_notes(models, stars)), digits)


def _names(fits: Sequence[FittedModel]) -> list[str]:
    """In order of first appearance, after any intercept."""
    intercept = ["Intercept"] * any(model.shown.design.intercept for model in fits)
    return list(
        dict.fromkeys([*intercept, *(name for model in fits for name in model.shown.names)])
    )


def _kept(fits: Sequence[FittedModel], names: Sequence[str], keep: Sequence[str]) -> list[str]:
    columns_of = {name: [name] for name in names}
    for design in (model.shown.design for model in fits):
        for term, positions in design.terms.items():
            columns_of.setdefault(term, []).extend(design.predictors[j] for j in positions)
    for name in keep:
        _require_known("keep", name, list(columns_of))
    return list(dict.fromkeys(column for name in keep for column in columns_of[name]))


def _require_known(option: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        hint = "".join(f" Did you mean {x!r}?" for x in get_close_matches(name, known, 1))
        raise Error(f"{option} names {name!r}, which none of the models has.{hint}")


def _estimates(model: FittedModel, stars: Sequence[float]) -> dict[str, tuple[Cell, Cell]]:
    shown = model.shown
    # These show where another model has a parameter for the level, and so another baseline.
    found: dict[str, tuple[Cell, Cell]] = dict.fromkeys(shown.design.baselines, ("baseline", ""))
    for j, (name, value) in enumerate(zip(shown.names, shown.params.tolist(), strict=True)):
        if math.isnan(value):
            found[name] = "aliased", ""
        elif model.has_inference:
            marks = "*" * sum(shown.p[j] < level for level in stars)
            found[name] = Figure(value, marks), Figure(shown.se.item(j))
        else:
            found[name] = Figure(value), ""
    return found


def _rows(columns: Sequence[Mapping[str, Cell]]) -> list[Row]:
    return [Row(label, [column[label] for column in columns]) for label in columns[0]]


def _effects(model: FittedModel) -> Sequence[str]:
    """Those after `|`. A category that was absorbed unasked has its coefficients instead."""
    return model.shown.design.absorbed_factors


def _specification(model: FittedModel, label: Callable[[str], str]) -> dict[str, Cell]:
    design, solution = model.design, model.solution
    instrumented = model.instrumentation.first_stages if model.instrumentation else ()
    errors = model.cov if model.has_inference else "none"
    roles = cast("FormulaDesign", design).layout.compiled.roles if design.formula else None
    if errors == "cluster":
        errors = f"by {' and '.join(map(label, roles.cluster))}" if roles else "clustered"
    return {
        "Instrumented": ", ".join(map(label, instrumented)),
        "Weights": design.weights_column or "yes" * ("weights" in design.needs),
        "Subset": roles and roles.subset or "",
        "Lasso": Figure(float(solution.lasso)) if solution.lasso else "",
        "Ridge": Figure(float(solution.ridge)) if solution.ridge else "",
        "Standard errors": errors,
    }


def _statistics(model: FittedModel) -> dict[str, Cell]:
    def figure(value: float) -> Cell:
        return "" if math.isnan(value) else Figure(float(value))

    least_f = math.nan
    if model.instrumentation:
        first_stages, tests = model.instrumentation
        least_f = min(test.value for test in tests[: len(first_stages)])
    return {
        "Observations": Figure(int(model.nobs)),
        "R-squared": figure(model.r2),
        "Adjusted R-squared": figure(model.adj_r2),
        "Within R-squared": figure(model.r2_within) if _effects(model) else "",
        "Residual std. error": figure(model.sigma),
        "First-stage F": figure(least_f),
    }


def _notes(models: Models, stars: Sequence[float]) -> Iterator[str]:
    if any(model.has_inference for model in models.values()):
        yield "Standard errors are in parentheses."
        if stars:
            yield ", ".join(f"{'*' * k} p < {level:g}" for k, level in enumerate(stars, 1)) + "."
    headings_of: dict[str, list[str]] = {}
    for heading, model in models.items():
        for remark in _remarks(model):
            headings_of.setdefault(remark, []).append(heading)
    for remark, headings in headings_of.items():
        is_general = len(headings) == len(models)
        yield remark if is_general else f"{', '.join(headings)}: {remark}"


def _remarks(model: FittedModel) -> Iterator[str]:
    """What a reader needs that the rows cannot hold."""
    if model.meat and not model.cov.startswith("HC"):
        yield f"Errors are {model.meat.estimator.description}."
    if not model.is_centred:
        yield "R-squared is about zero, for want of an intercept."
    if not model.solution.converged:
        yield "The solver did not converge."
    if model.instrumentation and len(model.instrumentation.first_stages) > 1:
        yield "The first-stage F is the least of several."
    for topic, _ in instrument_concerns(model):
        yield f"{topic}."
