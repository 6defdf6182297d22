"""Confidence and prediction intervals at new rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from truefit.base.arguments import check_choice
from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability
from truefit.inference.fitted import FittedModel, check_level
from truefit.inference.leverage import in_parts
from truefit.inference.prediction import over_rows
from truefit.inference.scales import Scale, inverse_for
from truefit.model.design import Design
from truefit.moments.checks import refuse_weight
from truefit.sources.frames import index_of, require_one_index
from truefit.sources.numbers import check_count, read_column, read_numbers

IntervalKind: TypeAlias = Literal["prediction", "confidence"]


def intervals(
    model: FittedModel,
    data: Any,
    kind: IntervalKind,
    level: float,
    weights: Any,
    options: dict[str, Any],
    scale: Scale = "formula",
) -> np.ndarray:
    limits = interval_function(model, kind, level, scale)
    blocks = read_new_rows(model.design, data, kind, weights, **options)
    return over_rows(blocks, limits, Estimability.of_intervals(model.solution), "interval", (0, 2))


def interval_function(
    model: FittedModel, kind: IntervalKind, level: float, scale: Scale = "formula"
) -> Callable[[Rows], np.ndarray]:
    """A function from rows to their lower and upper limits, whether determined or not."""
    check_choice("kind", kind, get_args(IntervalKind))
    check_level(level)
    inverse = inverse_for(model.design, scale)
    if (absorbed := model.solution.absorbed) and (model.meat or absorbed.level_weights is None):
        raise Error(
            "With absorbed effects, intervals need a single factor and classical errors, since "
            "they take in the errors of the effects."
        )
    covariance, line = model.covariance, model.solution.line
    quantile, sigma = covariance.quantile(level), model.sigma / line.unit

    def limits(rows: Rows) -> np.ndarray:
        out, variances_of = np.empty((rows.count, 2)), covariance.of_means(rows)

        def fill(part: Rows, span: slice) -> None:
            variances = variances_of(part)
            if absorbed:
                exponent = model.solution.sums.weight_exponent
                variances += absorbed.squared_lengths(part, exponent) * covariance.variance
            if kind == "prediction":
                with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                    variances += (sigma / np.sqrt(part.scaled_weights(0)[0])) ** 2
            half, middle = np.sqrt(variances) * (quantile * line.unit), line.predict(part)
            np.subtract(middle, half, out=out[span, 0])
            np.add(middle, half, out=out[span, 1])
            if inverse:
                out[span] = inverse(np.column_stack([middle, out[span]]))[:, 1:]

        held = len(covariance.factor.kept) if covariance.meat else 0
        deque(in_parts(rows, covariance.leverage.whitening, fill, held), maxlen=0)
        return out

    return limits


def read_new_rows(
    design: Design, data: Any, kind: IntervalKind | None, weights: Any, **options: Any
) -> Iterator[Rows]:
    """The rows for an interval of some kind, with the weights that their scatter depends on."""
    require_one_index([("the data", index_of(data)), ("weights", index_of(weights))])
    is_implied = weights is None and kind == "prediction"
    if isinstance(column := design.weights_column if is_implied else weights, str):
        pairs = design.read_with((data,), column, observed=False, optional=is_implied, **options)
        return (_weighted(design, rows, own) for rows, own in pairs)
    return with_weights(design, design.read((data,), observed=False, **options), kind, weights)


def _weighted(design: Design, rows: Rows, weights: np.ndarray | None) -> Rows:
    if weights is None:
        _require_no_weights(design)
    rows.weights = read_column(weights, "weights", rows.count)
    return checked_weights(rows)


def with_weights(
    design: Design, blocks: Iterable[Rows], kind: IntervalKind | None, weights: Any
) -> Iterator[Rows]:
    """The blocks with `weights`, which is None, a number, or one for each row of the input."""
    if weights is None:
        if kind == "prediction":
            _require_no_weights(design)
        yield from blocks
        return
    is_single = np.isscalar(weights) or (isinstance(weights, np.ndarray) and not weights.ndim)
    column = [weights] if is_single else weights
    column = read_column(column, "weights", read_numbers(column, "weights").count)
    start = 0
    for rows in blocks:
        length = rows.count if rows.kept is None else len(rows.kept)
        own = np.full(length, column[0]) if is_single else column[start : start + length]
        start += length
        if len(own) == length:  # or else the rows are only counted, for the error below
            rows.weights = own if rows.kept is None else own[rows.kept]
            yield checked_weights(rows)
    if not is_single:
        check_count(column.shape[0], "weights", start)


def _require_no_weights(design: Design) -> None:
    name = design.weights_column
    if name is not None or "weights" in design.needs:
        absent = "" if name is None else f", and the data has no column {name!r}"
        raise DataError(
            f"In a weighted fit, a prediction interval depends on the new row's weight{absent}. "
            "Give the weights, or ask for a confidence interval, which needs none."
        )


def checked_weights(rows: Rows) -> Rows:
    """The rows, unless a weight is negative or not finite."""
    weights = rows.scaled_weights(0)[0]
    if not (is_valid := (weights >= 0) & (weights < np.inf)).all():
        refuse_weight(rows, int(is_valid.argmin()))
    return rows
