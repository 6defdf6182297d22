"""A sheet's cells. Numbers stay floats, and are spelt only where text is asked for."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

Corners = tuple[tuple[int, int], tuple[int, int]]  # rows and columns from 0
_DAY_ZERO = datetime(1899, 12, 31)
_TIMED = {datetime, time, timedelta}


class Cells:
    """From the first column in use, but from row 1, so that rows keep their numbers."""

    def __init__(self, rows: list[list[Any]], merged: Iterable[Corners], decimal: str) -> None:
        """`rows` start at A1."""
        self._decimal, width = decimal, len(rows[0]) if rows else 0
        flat = np.fromiter(chain.from_iterable(rows), object, len(rows) * width)
        places = np.flatnonzero(np.not_equal(flat, None))  # type: ignore[call-overload]
        found, (down, across) = flat[places], np.divmod(places, max(width, 1))
        is_float = np.frombuffer(bytes(map(float.__instancecheck__, found)), bool)
        shape = width, len(rows)
        # By column and row: a number or NaN, and a position in `_words`, which starts with null.
        numbers, codes = np.full(shape, np.nan), np.zeros(shape, np.uint32)
        numbers[across[is_float], down[is_float]] = found[is_float].astype(float)
        words, across, down = found[~is_float].tolist(), across[~is_float], down[~is_float]
        codes[across, down] = np.arange(len(words)) + 1
        if _TIMED & set(map(type, words)):
            pairs = list(zip(across.tolist(), words, strict=True))
            timed = {column for column, word in pairs if type(word) in _TIMED}
            words = [_as_moment(word) if column in timed else word for column, word in pairs]
        self._words = pl.Series([None, *words], dtype=pl.String, strict=False)
        is_used = (codes > 0) | ~np.isnan(numbers)
        is_row_used = np.any(is_used, axis=0)
        # A merged cell holds for each of its rows, unless the row is only there to make it taller.
        for (top, left), (bottom, _) in merged:
            below = top + 1 + np.flatnonzero(is_row_used[top + 1 : bottom + 1])
            for grid in (numbers, codes) if len(below) and left < len(codes) else ():
                grid[left, below] = grid[left, top]
        first = int(np.any(is_used, axis=1).argmax()) if is_used.size else 0
        self._numbers, self._codes = numbers[first:], codes[first:]
        self.width, self.height = self._codes.shape

    def are_filled(self) -> np.ndarray:
        """By column and row, whether a cell holds more than spaces."""
        has_text = (self._words.str.strip_chars() != "").fill_null(False).to_numpy()
        return has_text[self._codes] | ~np.isnan(self._numbers)

    def floats(self, position: int, lines: np.ndarray) -> pl.Series | None:
        """None if some of the cells are not numbers."""
        if self._codes[position, lines - 1].any():
            return None
        return pl.Series(self._numbers[position, lines - 1], nan_to_null=True)

    def texts(self, positions: Sequence[int], lines: np.ndarray) -> dict[int, pl.Series]:
        """With every digit of the numbers."""
        block = np.ix_(np.array(positions, np.intp), lines - 1)
        numbers = pl.Series(self._numbers[block].ravel(), nan_to_null=True)
        cells = numbers.cast(pl.String).str.strip_suffix(".0")
        if self._decimal != ".":
            cells = cells.str.replace(".", self._decimal, literal=True)
        cells = cells.zip_with(
            numbers.is_not_null(), self._words.gather(self._codes[block].ravel())
        )
        return {i: cells.slice(n * len(lines), len(lines)) for n, i in enumerate(positions)}


def _as_moment(cell: Any) -> Any:
    """A sheet counts days, times of day and durations alike, from its own day 0."""
    if type(cell) is date:  # as a moment at midnight comes
        return datetime.combine(cell, time())
    if type(cell) is time:
        return datetime.combine(_DAY_ZERO, cell)
    return _DAY_ZERO + cell if type(cell) is timedelta else cell
