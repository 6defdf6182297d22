"""A bounded choice among any number of points, made a block at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_POINTS = 3000  # up to here every row is drawn
_CELLS = {1: 8192, 2: 360, 3: 56}  # the most along each axis, by the number of axes


class Cloud:
    """Points, thinned to one real point in each cell of a grid once there are many.

    A random sample would lose the rare rows that matter most. Here no row is further than a cell
    from a point that is kept, and each point carries the number of rows that it stands for.
    """

    def __init__(self, axes: int = 2) -> None:
        self.points = np.empty((axes, 0))
        self.counts = np.empty(0)
        self.is_thinned = False

    def add(self, *coordinates: np.ndarray, counts: np.ndarray) -> None:
        """Points with a count of 0, or with a NaN or infinite coordinate, are left out."""
        pairs = zip(self.points, coordinates, strict=True)
        points = np.array([np.concatenate(pair) for pair in pairs])
        counts = np.concatenate([self.counts, counts])
        if not (usable := np.isfinite(points).all(axis=0) & (counts > 0)).all():
            points, counts = points[:, usable], counts[usable]
        self.points, self.counts = points, counts
        if self.is_thinned or len(counts) > MOST_POINTS:
            self._thin()

    def cells(self, axis: int) -> np.ndarray:
        """Each point's cell along an axis.

        Widths are powers of two, so as the range grows cells merge whole and no count drifts.
        """
        values = self.points[axis]
        low, high = values.min(), values.max()
        _, exponent = np.frexp((high / 2 - low / 2) / (_CELLS[len(self.points)] / 2))
        width = np.ldexp(1.0, exponent)
        return (np.floor(values / width) - np.floor(low / width)).astype(np.intp)

    def _thin(self) -> None:
        cell = self.cells(0)
        for axis in range(1, len(self.points)):
            cell = cell * (_CELLS[len(self.points)] + 1) + self.cells(axis)
        totals: np.ndarray = np.bincount(cell, self.counts)
        chosen = np.empty(len(totals), np.intp)
        chosen[cell] = np.arange(len(cell))
        occupied = np.flatnonzero(totals)
        self.points, self.counts = self.points[:, chosen[occupied]], totals[occupied]
        self.is_thinned = True


class MarkedRow(NamedTuple):
    size: float
    place: str  # in the user's data
    values: dict[str, float]


class LargestRows:
    """The few rows on which some measure is largest, largest first."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.rows: list[MarkedRow] = []

    def add(
        self, sizes: np.ndarray, locate: Callable[[int], str], columns: dict[str, np.ndarray]
    ) -> None:
        least = self.rows[-1].size if len(self.rows) == self.most else 0.0
        candidates = np.flatnonzero(sizes > least)
        if len(candidates) > self.most:
            largest = np.argpartition(sizes[candidates], -self.most)[-self.most :]
            candidates = np.sort(candidates[largest])
        for row in candidates.tolist():
            values = {name: float(column[row]) for name, column in columns.items()}
            self.rows.append(MarkedRow(float(sizes[row]), locate(row), values))
        self.rows = sorted(self.rows, key=lambda row: -row.size)[: self.most]
