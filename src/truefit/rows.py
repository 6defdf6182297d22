"""A block of observations: what every source yields and every pass over the data reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Sparse(NamedTuple):
    """Mostly-zero predictors, in compressed-row form. A column appears at most once in a row."""

    starts: np.ndarray  # int64, one more than the rows
    columns: np.ndarray  # int32, positions among all the predictors
    values: np.ndarray  # float64, finite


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
    kept: np.ndarray | None = None  # mask over the input rows, if incomplete ones were left out
    locate: Callable[[int], str] = numbered  # a row's place in the user's data, for messages

    @property
    def dense_count(self) -> int:
        return sum(array.shape[1] if array.ndim == 2 else 1 for array in self.dense)
