"""How well a model predicts any rows, in one pass over them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.inference.estimability import Estimability, determined
from truefit.inference.fitted import FittedModel
from truefit.inference.scales import Scale, inverse_for

_ROWS_IN_CACHE = 2**15


@dataclass(frozen=True, eq=False)
class Score(Mapping[str, float]):
    """How well a fit predicts some rows, from `Fit.score`. It can also be read as a dict.

    Attributes:
        r2: 1 less the squared errors over the squares about these rows' own mean. It is negative
            if that mean predicts better, and NaN if the response does not vary.
        rmse: The root of the mean squared error.
        mae: The mean absolute error.
        nobs: The number of observations that were scored.

    Examples:
        >>> score = truefit.fit([1, 2, 3], [2, 4, 6]).score([4, 5], [7, 11])
        >>> round(score.rmse, 6), round(score["r2"], 6)
        (1.0, 0.75)
    """

    r2: float
    rmse: float
    mae: float
    nobs: int

    def __getitem__(self, name: str) -> float:
        return asdict(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(asdict(self))

    def __len__(self) -> int:
        return len(asdict(self))


class _Means(NamedTuple):
    """Weighted means and their roots, which stay in range where sums of squares would not."""

    nobs: int
    weight: float
    response: float  # from an origin that all the blocks share
    spread: float
    rmse: float
    mae: float

    def merge(self, other: "_Means") -> "_Means":
        weight, gap = self.weight + other.weight, other.response - self.response
        mine, theirs = self.weight / weight, other.weight / weight
        a, b = math.sqrt(mine), math.sqrt(theirs)
        return _Means(
            self.nobs + other.nobs,
            weight,
            self.response + theirs * gap,
            math.hypot(a * self.spread, b * other.spread, a * b * gap),
            math.hypot(a * self.rmse, b * other.rmse),
            mine * self.mae + theirs * other.mae,
        )


def score(model: FittedModel, data: Sequence[Any], scale: Scale, options: dict[str, Any]) -> Score:
    if not (parts := list(_means_of_blocks(model, data, scale, options))):
        raise DataError("There are no rows to score: none is complete and can be predicted.")
    total = reduce(_Means.merge, parts)
    share = total.rmse / total.spread if total.spread else math.nan
    return Score(1 - share * share, total.rmse, total.mae, total.nobs)


def _means_of_blocks(
    model: FittedModel, data: Sequence[Any], scale: Scale, options: dict[str, Any]
) -> Iterator[_Means]:
    line, inverse = model.solution.line, inverse_for(model.design, scale)
    check, origin = Estimability.of_predictions(model.solution), None
    for block in model.design.held_out(data, **options):
        residuals = determined(check, block, line.residuals(block))
        for start in range(0, block.count, _ROWS_IN_CACHE):
            stop = start + _ROWS_IN_CACHE
            rows, errors = block.part(start, stop), residuals[start:stop]
            observed = np.asarray(rows.responses[0][:]).reshape(rows.count)
            if rows.offset is not None:
                observed = observed + rows.offset
            if inverse:
                observed, predicted = inverse(observed.astype(float)), inverse(observed - errors)
                errors = observed - predicted
            weights = rows.row_weights(0) if rows.weighting else np.ones(rows.count)
            counts = None if rows.frequencies is None else np.asarray(rows.frequencies[:])
            if not (is_scored := (weights > 0) & ~np.isnan(errors)).all():
                weights, observed, errors = (x[is_scored] for x in (weights, observed, errors))
            if len(errors):
                nobs = len(errors) if counts is None else int(counts[is_scored].sum(dtype=float))
                origin = observed[0] if origin is None else origin
                yield _means(nobs, weights, _less(observed, origin), errors)
    if check:
        check.report("prediction")


def _less(values: np.ndarray, origin: Any) -> np.ndarray:
    """64-bit integers are shifted before they are converted."""
    if values.dtype == origin.dtype == np.int64 and np.abs(values - float(origin)).max() < 2**62:
        return (values - origin).astype(float)
    return np.subtract(values, origin, dtype=float)


def _means(nobs: int, weights: np.ndarray, observed: np.ndarray, errors: np.ndarray) -> _Means:
    shares = weights / (weight := float(weights.sum()))
    mean, mae = (float(np.einsum("i,i", shares, each)) for each in (observed, np.abs(errors)))
    spread, rmse = (_root_mean_square(shares, each) for each in (observed - mean, errors))
    return _Means(nobs, weight, mean, spread, rmse, mae)


def _root_mean_square(shares: np.ndarray, values: np.ndarray) -> float:
    if not 0 < (largest := float(max(values.max(), -values.min()))) < math.inf:
        return largest
    scaled = values / largest
    return largest * math.sqrt(np.einsum("i,i", shares, np.square(scaled, out=scaled)))
