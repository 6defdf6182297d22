"""A fit's rows in short runs, each with its place in the input."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.inference.selection import dense_columns
from truefit.moments.checks import refuse_non_finite, refuse_weight

_PART_ROWS = 1 << 17


class Part(NamedTuple):
    """A bounded run of rows."""

    rows: Rows
    positions: np.ndarray  # of each row in the input, incomplete rows included
    counts: np.ndarray  # the observations that each row stands for: 0 if it has no weight

    def predictor(self, position: int) -> np.ndarray:
        return require_finite(self.rows, np.asarray(dense_columns(self.rows)[position], float))

    def response(self) -> np.ndarray:
        """Less any offset."""
        return np.asarray(self.rows.responses[0], float).ravel()

    def observed(self) -> np.ndarray:
        return self.response() + (0.0 if self.rows.offset is None else self.rows.offset)


def parts_of(blocks: Iterable[Rows], purpose: str = "draw") -> Iterator[Part]:
    """Blocks cut small enough that working on one takes little memory."""
    start, seen = 0, False
    for block in blocks:
        kept = None if block.kept is None else np.flatnonzero(block.kept)
        for first in range(0, block.count, _PART_ROWS):
            rows = block.part(first, first + _PART_ROWS)
            places = np.arange(first, first + rows.count)
            part = Part(rows, start + (places if kept is None else kept[places]), _counts(rows))
            require_finite(rows, part.response())
            seen = seen or bool(part.counts.any())
            yield part
        start += block.count if block.kept is None else len(block.kept)
    if not seen:
        raise DataError(
            f"There is nothing to {purpose}: the data have no complete row with a weight."
        )


def require_finite(rows: Rows, values: np.ndarray) -> np.ndarray:
    if not (finite := np.isfinite(values)).all():
        refuse_non_finite(rows, int(finite.argmin()))
    return values


def _counts(rows: Rows) -> np.ndarray:
    counts = (
        np.ones(rows.count) if rows.frequencies is None else np.asarray(rows.frequencies, float)
    )
    weights = 1.0 if rows.weights is None else np.asarray(rows.weights, float)
    is_valid = np.isfinite(counts) & (counts >= 0) & np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        refuse_weight(rows, int(is_valid.argmin()))
    return counts * (weights > 0)
