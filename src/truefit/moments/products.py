"""Products of large matrices in float64, on our own threads."""

import itertools
import math

import numpy as np

from truefit.base import threads
from truefit.kernels import panels
from truefit.kernels.columns import FLOAT32, FLOAT64, aligned
from truefit.kernels.lanes import LANES

_KINDS = {np.dtype("f8"): FLOAT64, np.dtype("f4"): FLOAT32}
_PACKING_WORK = 30  # for a value, in multiply-adds
_LEAST_SPAN = 512  # columns of a left matrix, which repay bringing the right one into the cache
_MAPPED_ROWS = 192  # fewer, so that their own panels stay in the cache too
_HUGE_PAGE = 1 << 18  # floats
_ADD = np.zeros(0)


class Panels:
    """Room for a matrix of up to `depth` rows, as one side of products."""

    def __init__(self, depth: int, width: int, shifts: np.ndarray | None = None) -> None:
        self.depth, self.width = depth, width
        count = -(-width // (panels.ACROSS * LANES)) * panels.ACROSS
        length = (depth | 1) * LANES  # odd, to keep panels out of each other's cache sets
        self._values = _empty(count, length)
        self._values[-(-width // LANES) :] = 0.0
        self._shifts, self._totals = np.zeros(count * LANES), np.zeros((2, count * LANES))
        if shifts is not None:
            self._shifts[:width] = shifts

    @classmethod
    def of(
        cls, matrix: np.ndarray, shifts: np.ndarray | None = None, factors: np.ndarray | None = None
    ) -> "Panels":
        return cls(len(matrix), matrix.shape[1], shifts).fill(matrix, factors)

    def fill(self, matrix: np.ndarray, factors: np.ndarray | None = None) -> "Panels":
        """Hold these rows, less the shifts and each times its factor."""
        matrix = matrix if matrix.dtype in _KINDS else matrix.astype(float)
        layout, self.depth = layout_of(matrix), len(matrix)
        factors = np.ones(self.depth) if factors is None else factors

        def task(start: int, stop: int) -> None:
            arrays = self._shifts, factors, self._values, self._totals, np.empty(LANES)
            panels.pack(layout, *_panel_span(start, stop), *arrays)

        threads.run(task, threads.spans(self.width, _PACKING_WORK * self.depth, self.width))
        return self

    @property
    def sums(self) -> np.ndarray:
        """Each column's products with the factors, over all the rows that it has held."""
        return self._totals[0, : self.width]

    @property
    def squares(self) -> np.ndarray:
        """Likewise, with itself."""
        return self._totals[1, : self.width]

    def matrix(self) -> np.ndarray:
        """The rows that it holds."""
        by_panel = self._values.reshape(len(self._values), -1, LANES)[:, : self.depth]
        return by_panel.swapaxes(0, 1).reshape(self.depth, -1)[:, : self.width]

    def times(self, right: "Panels", shape: int = panels.WHOLE) -> np.ndarray:
        """selfᵀ·right"""
        out = _empty(self.width, right.width)
        self._multiply(right, shape, np.zeros(right.width), out)
        return out

    def add_times(self, right: "Panels", out: np.ndarray) -> None:
        """Add selfᵀ·right to a contiguous matrix. Of a square, only the lower triangle is sure."""
        self._multiply(right, panels.LOWER_RESULT if right is self else panels.WHOLE, _ADD, out)

    def _multiply(self, right: "Panels", shape: int, base: np.ndarray, out: np.ndarray) -> None:
        def task(start: int, stop: int) -> None:
            sides = self._values, right._values, self.depth
            panels.multiply(
                *sides, *_panel_span(start, stop), shape, base, out, aligned(panels.WORK)
            )

        spans = threads.spans(self.width, self.depth * right.width, _LEAST_SPAN)
        if shape == panels.LOWER_RESULT:  # whose work grows with the square of the rows
            starts = [math.isqrt(start * self.width) // LANES * LANES for start, _ in spans]
            spans = list(itertools.pairwise([*starts, self.width]))
        threads.run(task, spans)


def _empty(rows: int, columns: int) -> np.ndarray:
    """Aligned to a cache line, or if large to a huge page. NumPy asks for those from twice their
    size up, and without them first touching the memory takes as long as multiplying it."""
    size = rows * columns
    step, spare = (_HUGE_PAGE, 2 * _HUGE_PAGE) if size > _HUGE_PAGE // 2 else (8, 8)
    buffer = np.empty(size + spare)
    return buffer[-buffer.ctypes.data // 8 % step :][:size].reshape(rows, columns)


def _panel_span(start: int, stop: int) -> tuple[int, int]:
    return start // LANES, -(-stop // LANES)


def layout_of(matrix: np.ndarray) -> panels.Layout:
    """Of a float32 or float64 matrix, which the caller must keep alive."""
    (stride, step), (rows, columns) = matrix.strides, matrix.shape
    return matrix.ctypes.data, stride, step, rows, columns, _KINDS[matrix.dtype]


def row_squares(matrix: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Each row's sum of squares, with a weight for each column."""
    out, padded = np.empty(len(matrix)), np.zeros(matrix.shape[1] + LANES)
    padded[:-LANES] = weights
    panels.sum_row_squares(layout_of(matrix), padded, out, np.empty(LANES))
    return out


def affine_map(X: np.ndarray, slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray | None:
    """X·slopesᵀ + intercepts, or None if X may hold NaN or infinity."""
    right, out = Panels.of(slopes.T), np.empty((len(X), len(slopes)))

    def task(start: int, stop: int) -> bool:
        left = Panels.of(X[start:stop].T)
        left._multiply(right, panels.WHOLE, intercepts, out[start:stop])
        return bool(np.isfinite(left.squares).all())

    spans = threads.spans(len(X), slopes.size, _MAPPED_ROWS, most=4 * _MAPPED_ROWS)
    return out if all(threads.in_order(task, spans)) else None
