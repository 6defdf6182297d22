"""Rows on only a few of a fit's orthonormal axes, which is all that one Wald test needs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from truefit.inference.coordinates import exact_product
from truefit.inference.leverage import RowMetrics
from truefit.model.combination import Combinations
from truefit.model.solution import Solution


class PartialMetrics(RowMetrics):
    """For scores alone: leverages need every axis."""

    def __init__(self, solution: Solution, axes: np.ndarray) -> None:
        super().__init__(solution)
        self.rank, self._axes = len(axes), axes

    @cached_property
    def mapping(self) -> Combinations:
        whole = self.leverage.whitening
        matrix = exact_product(whole.matrix.swapaxes(1, 2), self._axes).swapaxes(1, 2)
        coordinates = replace(whole, matrix=np.ascontiguousarray(matrix))
        return coordinates.above(self.line.residual) if self._is_joint else coordinates
