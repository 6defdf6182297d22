"""Sums of a term's columns by group, as pairs, without forming the columns."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from truefit.formula.arithmetic import as_float
from truefit.formula.effects import Codes
from truefit.formula.layout import Layout
from truefit.formula.terms import Part
from truefit.kernels.cell_sums import add_by_cell, divide_rows, sum_by_lane
from truefit.kernels.extended import two_sum
from truefit.kernels.lanes import LANES

Numbers = Mapping[int, Sequence[Any]]  # each numeric variable's columns, or numbers that fill them


class Groups(NamedTuple):
    """Some rows, and the group that each is summed into. A number stands for all the rows."""

    rows: int
    size: int = 1  # the number of groups
    codes: Any = 0
    frequencies: Any = None

    def sums(self, values: Any) -> np.ndarray:
        """Of one column, with the high and low parts on a first axis."""
        sums = np.zeros((self.size, 2))
        self._add(values, self.codes, sums)
        return sums.T

    def term_sums(
        self, layout: Layout, term: Sequence[Part], numbers: Numbers, codes: Codes
    ) -> np.ndarray:
        """Likewise for each of a term's columns, on a last axis."""
        sizes = [len(numbers[v] if v in numbers else layout.levels[v]) for v, _ in term]
        cells, choices, stride = np.multiply(self.codes, math.prod(sizes), dtype=np.intp), [], 1
        for (v, _), size in zip(term, sizes, strict=True):
            if v in numbers:
                choices.append([(stride * k, column) for k, column in enumerate(numbers[v])])
            else:
                cells = cells + np.multiply(codes[v], stride, dtype=np.intp)
            stride *= size
        sums = np.zeros((self.size * stride, 2))
        for chosen in product(*choices):
            values = reduce(lambda a, b: as_float(a) * b, [x for _, x in chosen] or [1.0])
            self._add(values, cells, sums[sum(first for first, _ in chosen) :])
        without_baselines = (slice(int(contrasts), None) for _, contrasts in reversed(term))
        by_variable = sums.T.reshape(2, self.size, *reversed(sizes))
        return by_variable[:, :, *without_baselines].reshape(2, self.size, -1)

    def _add(self, values: Any, cells: Any, sums: np.ndarray) -> None:
        values = np.asarray(values)
        if values.dtype.kind in "iu" and values.itemsize == 8 and _is_beyond_floats(values):
            self._add(values & 0xFFFF, cells, sums)
            values = values >> 16 << 16
        rows, frequencies = self.rows, 1.0 if self.frequencies is None else self.frequencies
        if not (np.ndim(cells) or np.ndim(frequencies)):  # a plain sum, which is far quicker
            if values.ndim:
                parts = np.append(np.empty(2 * LANES), values[rows - rows % LANES :])
                sum_by_lane(_vector(values, float), parts)
                rows, values = len(parts), parts
            else:
                rows, frequencies = 1, frequencies * rows
        arrays = _vector(values, float), _vector(frequencies, float), _vector(cells, np.intp)
        add_by_cell(rows, *arrays, sums)


def _is_beyond_floats(integers: np.ndarray) -> bool:
    return max(-int(integers.min()), int(integers.max())) > 2**53


def _vector(values: Any, dtype: type) -> np.ndarray:
    """Contiguous and read-only, so that the kernel is compiled once."""
    vector: np.ndarray = np.ascontiguousarray(values, dtype).view()
    vector.flags.writeable = False
    return vector


def added(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum of two arrays of pairs."""
    high, lost = two_sum(first[0], second[0])
    return np.array(two_sum(high, lost + (first[1] + second[1])))


def divided(pairs: np.ndarray, divisors: Any) -> np.ndarray:
    """A matrix of pairs, with each row divided by a number."""
    quotients = np.array(pairs, order="C")
    divide_rows(quotients, np.full(pairs.shape[1], divisors, float))
    return quotients
