"""Frames of derived estimates: combinations, adjusted means, their differences, and slopes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from truefit.base.errors import CollinearityWarning, Error, listed, warn
from truefit.formula.averages.grid import Cells, ReferenceGrid
from truefit.formula.averages.rows import rows_used
from truefit.formula.averages.slopes import average_slopes
from truefit.formula.averages.sums import added
from truefit.formula.averages.variables import Variables, as_names
from truefit.formula.design import FormulaDesign
from truefit.inference.covariance import ratio
from truefit.inference.fitted import FittedModel, check_level
from truefit.inference.hypotheses import read_combinations
from truefit.inference.linear_combinations import Estimand, Estimates, as_pairs
from truefit.inference.studentized_range import StudentizedRange

MOST_PAIRS = 200_000
_WEIGHTS_AT_ONCE = 2**20
_SAME_POINT = 1e-11  # of each predictor's standard deviation
_STATISTICS = "estimate", "se", "t", "p", "lower", "upper"


def estimate(model: FittedModel, combinations: Any, level: float) -> pl.DataFrame:
    check_level(level)
    covariance = model.covariance
    names, weights, constants = read_combinations(model, combinations)
    found = Estimand(covariance, Estimand.set_aside(covariance)).estimates(as_pairs(weights))
    return _frame(model, {"name": pl.Series(names)}, _moved(found, constants), level)


def means(
    model: FittedModel, of: Any, data: Any, by: Any, at: Any, level: float, options: dict[str, Any]
) -> pl.DataFrame:
    check_level(level)
    if model.design.absorbed_factors:
        raise Error(
            "With absorbed effects, a mean has no standard error, since it takes in theirs. "
            "Use pairs for differences, or write a factor with few levels as a term."
        )
    estimand = Estimand(model.covariance, False)
    cells = _cells(model, "means", of, data, by, at, options)
    found = estimand.estimates(with_intercept(cells.weights, model.design.intercept))
    return _frame(model, _labelled(cells.labels), _moved(found, cells.offsets), level)


def pairs(
    model: FittedModel, of: Any, data: Any, by: Any, at: Any, level: float, options: dict[str, Any]
) -> pl.DataFrame:
    check_level(level)
    estimand = Estimand(model.covariance, False)
    labels, weights, offsets = _cells(model, "pairs", of, data, by, at, options)
    compared = [labels.pop(name).cast(pl.String) for name in as_names("of", of)]
    size = math.prod(each.n_unique() for each in compared)
    if not 0 < len(offsets) * (size - 1) // 2 <= MOST_PAIRS:
        raise Error(
            f"pairs needs two levels or more, and at most {MOST_PAIRS:,} pairs, but "
            f"{listed(as_names('of', of))} has {size:,}. Choose the levels with at=."
        )
    starts = np.arange(0, len(offsets), size)[:, None]
    first, second = ((starts + each).ravel() for each in np.triu_indices(size, 1))
    # Levels that meet, as in g:scale(x) at the mean, differ by rounding, which has no test.
    negligible = _SAME_POINT * _deviations(model)
    parts, step = [], max(_WEIGHTS_AT_ONCE // weights.shape[2], 1)
    for start in range(0, len(first), step):
        own = slice(start, start + step)
        differences = added(weights[:, first[own]], -weights[:, second[own]])
        differences[:, (np.abs(differences[0]) <= negligible).all(axis=1)] = 0.0
        parts.append(estimand.estimates(with_intercept(differences, False)))
    found = _moved(
        Estimates(*map(np.hstack, zip(*parts, strict=True))), offsets[first] - offsets[second]
    )
    names = pl.select(pl.concat_str(compared, separator=" ")).to_series()
    columns = _labelled(
        {name: each.gather(first) for name, each in labels.items()},
        contrast=names.gather(first) + " - " + names.gather(second),
    )
    # As in emmeans, a family is of as many means as would give its determined pairs.
    counts = np.isfinite(found.values).reshape(len(starts), -1).sum(axis=1)
    families = np.repeat((1 + np.sqrt(1 + 8 * counts)) / 2, len(first) // len(starts))
    return _frame(model, columns, found, level, families)


def marginal_effects(
    model: FittedModel, of: Any, data: Any, by: Any, level: float, options: dict[str, Any]
) -> pl.DataFrame:
    check_level(level)
    estimand, design = Estimand(model.covariance, False), formula_of(model, "marginal_effects")
    table = design.open((data,), options)
    slopes = average_slopes(design, table, _required(of), as_names("by", by))
    found = _moved(estimand.estimates(with_intercept(slopes.weights, False)), slopes.offsets)
    values, errors = np.ldexp(found[:2], -slopes.exponents)
    labels = _labelled(slopes.labels, name=slopes.columns)
    return _frame(model, labels, Estimates(values, errors, found.breaks), level)


def formula_of(model: FittedModel, call: str) -> FormulaDesign:
    if not isinstance(model.design, FormulaDesign):
        raise Error(
            f"{call} needs a formula, to know how the predictors are made from the data. Fit with "
            "truefit.lm, or write out the combination for estimate."
        )
    return model.design


def with_intercept(weights: np.ndarray, has_intercept: bool) -> np.ndarray:
    """From weights on the predictors."""
    weights = np.pad(weights, ((0, 0), (0, 0), (1, 0)))
    weights[0, :, 0] = has_intercept
    return weights


def _required(of: Any) -> list[str]:
    if not isinstance(of, str | list | tuple) or not of:
        raise Error("First give a column's name or a list of names, and then the data.")
    return as_names("The first argument", of)


def _cells(
    model: FittedModel, call: str, of: Any, data: Any, by: Any, at: Any, options: dict[str, Any]
) -> Cells:
    design, at = formula_of(model, call), {} if at is None else at
    if not isinstance(at, Mapping) or not all(isinstance(name, str) for name in at):
        raise Error(f"at gives values by column, as in at={{'age': [30, 60]}}, not {at!r:.80}.")
    shown = [*_required(of), *as_names("by", by)]
    for name in _required(of):
        Variables(design.layout).refuse_absorbed(name)
    grid = ReferenceGrid(design, [*shown, *(name for name in at if name not in shown)], at)
    for cases, _, frequencies in rows_used(design, design.open((data,), options)):
        grid.add(cases, frequencies)
    return grid.cells()


def _deviations(model: FittedModel) -> np.ndarray:
    """Of the predictors, in their own units."""
    factor = model.covariance.factor
    own = slice(1, 1 + len(model.slopes))
    scaled = factor.spreads[own] / math.sqrt(factor.moments.squares[0])
    return np.ldexp(scaled, factor.moments.scaling.exponents[own])


def _moved(found: Estimates, constants: np.ndarray) -> Estimates:
    return found._replace(values=found.values + constants)


def _labelled(labels: Mapping[str, pl.Series], **first: pl.Series) -> dict[str, pl.Series]:
    """A column of the data that has the name of one of the frame's own gets backticks."""
    taken = {*first, *_STATISTICS}
    return first | {f"`{name}`" if name in taken else name: x for name, x in labels.items()}


def _frame(
    model: FittedModel,
    labels: Mapping[str, pl.Series],
    found: Estimates,
    level: float,
    families: np.ndarray | None = None,
) -> pl.DataFrame:
    """With Tukey's adjustment, if each row is a difference in a family of so many means."""
    covariance, (values, errors, breaks) = model.covariance, found
    t = ratio(values, errors)
    p, reach = covariance.p_values(t), np.full(len(t), covariance.quantile(level))
    for size in np.unique(families[families > 2]) if families is not None and covariance.df else ():
        distribution, own = StudentizedRange(size, covariance.df), families == size
        p[own] = distribution.tail(np.abs(t[own]) * math.sqrt(2))
        reach[own] = distribution.quantile(level) / math.sqrt(2)
    if breaks.any():
        warn(_undetermined(model, labels, breaks))
    statistics = values, errors, t, p, values - reach * errors, values + reach * errors
    return pl.DataFrame({**labels, **dict(zip(_STATISTICS, statistics, strict=True))})


def _undetermined(
    model: FittedModel, labels: Mapping[str, pl.Series], breaks: np.ndarray
) -> CollinearityWarning:
    rows = np.flatnonzero(breaks.any(axis=0)).tolist()
    first = ", ".join(str(each[rows[0]]) for each in labels.values())
    which = f"{first!r}" if len(rows) == 1 else f"{len(rows):,} rows, first {first!r}"
    aliased = model.covariance.factor.aliased[breaks.any(axis=1)]
    names = listed([model.design.predictors[column - 1] for column in aliased])
    return CollinearityWarning(
        f"The data do not determine the estimate for {which}, so it is NaN. In the rows that were "
        f"fitted, other columns reproduced {names}, as they do where a combination of levels "
        "has no rows."
    )
