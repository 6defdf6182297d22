"""A block of observations: what every source yields and every pass over the data reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np


class Sparse(NamedTuple):
    """Mostly-zero predictors, in compressed-row form. Within a row the columns rise."""

    starts: np.ndarray  # int64, one more than the rows
    columns: np.ndarray  # int32, positions among all the predictors
    values: np.ndarray  # finite, as integers, float32 or float64


def numbered(row: int) -> str:
    return f"row {row}"


@dataclass(slots=True)
class Rows:
    """Views of the caller's arrays, in any real dtype and layout. Nothing writes to them."""

    count: int
    names: Sequence[str]  # of every predictor, dense or sparse; the intercept is not one
    dense: Sequence[np.ndarray]  # 1-D columns or 2-D groups of them, side by side
    responses: Sequence[np.ndarray] = ()  # likewise, with any offset already taken off
    response_names: Sequence[str] = ("y",)
    weights: np.ndarray | None = None
    frequencies: np.ndarray | None = None
    sparse: Sparse | None = None
    positions: np.ndarray | None = None  # of the dense columns among the predictors, with `sparse`
    offset: np.ndarray | None = None  # added to predictions
    clusters: Sequence[np.ndarray] = ()  # codes from 0, which mean the same in every block
    effects: Sequence[np.ndarray] = ()  # likewise, as int32, of the factors that are absorbed
    periods: np.ndarray | None = None  # int64, if a formula's rows have an order in time
    units: np.ndarray | None = None  # codes from 0 of the series that the rows are split into
    kept: np.ndarray | None = None  # mask over the input rows, if incomplete ones were left out
    locate: Callable[[int], str] = numbered  # a row's place in the user's data, for messages

    @property
    def height(self) -> int:
        """The number of the input's rows that these stand for."""
        return self.count if self.kept is None else len(self.kept)

    @property
    def dense_count(self) -> int:
        return sum(array.shape[1] if array.ndim == 2 else 1 for array in self.dense)

    @property
    def dense_positions(self) -> np.ndarray:
        """Where the dense predictors stand among them all."""
        return np.arange(self.dense_count) if self.positions is None else self.positions

    @property
    def weighting(self) -> tuple[str, ...]:
        """Which of "weights" and "frequencies" these rows have."""
        weights, frequencies = self.weights is not None, self.frequencies is not None
        return ("weights",) * weights + ("frequencies",) * frequencies

    def scaled_weights(self, exponent: int) -> tuple[Any, Any]:
        """The weights over 2**exponent, and the frequencies. An absent one is 1.0."""
        weights = 1.0 if self.weights is None else np.asarray(self.weights[:], float)
        counts = 1.0 if self.frequencies is None else np.asarray(self.frequencies[:], float)
        return np.ldexp(weights, -exponent), counts

    def row_weights(self, exponent: int) -> np.ndarray:
        """Each row's frequency times its weight over 2**exponent."""
        with np.errstate(over="ignore"):  # the exponent is blind to rows that never occurred
            weights, counts = self.scaled_weights(exponent)
        return np.multiply(weights, counts, np.zeros(self.count), where=counts != 0)

    def part(self, start: int, stop: int, step: int = 1) -> "Rows":
        """Views of some of the rows. Sparse ones take no `step`."""
        which = slice(start, stop, step)

        def cut(array: np.ndarray | None) -> Any:
            return None if array is None else array[which]

        return replace(
            self,
            count=len(range(self.count)[which]),
            dense=[array[which] for array in self.dense],
            responses=[array[which] for array in self.responses],
            weights=cut(self.weights),
            frequencies=cut(self.frequencies),
            sparse=self.sparse
            and self.sparse._replace(starts=self.sparse.starts[start : stop + 1]),
            offset=cut(self.offset),
            clusters=[codes[which] for codes in self.clusters],
            effects=[codes[which] for codes in self.effects],
            periods=cut(self.periods),
            units=cut(self.units),
            kept=None,
            locate=lambda row: self.locate(start + row * step),
        )

    def response(self, which: int) -> "Rows":
        """The same rows with only one of their responses."""
        columns = [
            column
            for array in self.responses
            for column in (array.T if array.ndim == 2 else [array])
        ]
        return replace(
            self, responses=[columns[which]], response_names=[self.response_names[which]]
        )

    def aligned(self, values: np.ndarray) -> np.ndarray:
        """Values for these rows, spread over the input's rows with NaN for those left out."""
        if self.kept is None:
            return values
        out = np.full((len(self.kept), *values.shape[1:]), np.nan)
        out[self.kept] = values
        return out


def joined(blocks: Iterable[Rows]) -> Rows:
    """Observed blocks of one design as a single block. One block is not copied."""
    first, *_ = parts = list(blocks)
    if len(parts) == 1:
        return first

    def stacked(arrays: Iterable[Any]) -> Any:
        arrays = list(arrays)
        return None if arrays[0] is None else np.concatenate(arrays)

    sparse = None
    if entries := [part.sparse for part in parts if part.sparse]:
        lengths = stacked([np.zeros(1, np.int64), *(np.diff(each.starts) for each in entries)])
        sparse = Sparse(np.cumsum(lengths), *(stacked(each[k] for each in entries) for k in (1, 2)))
    return Rows(
        sum(part.count for part in parts),
        first.names,
        [stacked(column) for column in zip(*(part.dense for part in parts), strict=True)],
        [stacked(column) for column in zip(*(part.responses for part in parts), strict=True)],
        first.response_names,
        stacked(part.weights for part in parts),
        stacked(part.frequencies for part in parts),
        sparse,
        first.positions,
        effects=[stacked(own) for own in zip(*(part.effects for part in parts), strict=True)],
        periods=stacked(part.periods for part in parts),
        units=stacked(part.units for part in parts),
    )


class Dropped(NamedTuple):
    """Rows left out for missing values. One row can count under several variables."""

    total: int = 0
    by_variable: Mapping[str, int] = {}
