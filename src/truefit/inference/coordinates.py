"""Coordinates in which the kept columns are orthonormal.

Every variance is a sum of squares there, so only the step into them needs extra precision.
"""

from typing import Any

import numpy as np

from truefit.base.rows import Rows
from truefit.kernels.combine import absorb_shifts
from truefit.model.combination import Combinations
from truefit.moments.factor import Factor
from truefit.moments.scaling import Scaling


def whitening(factor: Factor) -> Combinations:
    """The map from a row of predictors to its coordinates."""
    return _on_all_columns(factor, factor.inverse, factor.is_well_conditioned)


def departures(factor: Factor, which: Any = slice(None)) -> Combinations:
    """The map from a row to how far it departs from each relation among the columns."""
    relations = factor.relations[which]
    result = _on_all_columns(factor, np.stack([relations, np.zeros_like(relations)]))
    result.matrix[0, np.arange(len(relations)), factor.aliased[which]] = -1.0
    return result


def exact_product(pairs: np.ndarray, other: np.ndarray) -> np.ndarray:
    """pairs @ other.T, as pairs."""
    width = 1 + other.shape[1]
    matrix = np.concatenate([np.zeros((*pairs.shape[:2], 1)), pairs], axis=2)
    plain = Combinations(matrix, Scaling.identity(width))
    return plain.pairs_of(Rows(len(other), [""] * (width - 1), [other]))


def split_columns(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its leading bits and the rest. Dot products of the leading bits are exact in float64, so
    BLAS can give a product some six digits more than usual (Ozaki's scheme)."""
    bits = (53 - len(matrix).bit_length()) // 2
    unit = np.ldexp(1.0, np.maximum(np.frexp(np.abs(matrix).max(axis=0))[1] - bits, -1000))
    high = np.rint(matrix / unit) * unit
    return high, matrix - high


def scaled_pairs(pairs: np.ndarray, scale: float) -> np.ndarray:
    """A vector of pairs times a number, without rounding the high parts."""
    return exact_product(pairs[:, :, None], np.array([[scale]]))[:, :, 0]


def parameter_coordinates(factor: Factor) -> np.ndarray:
    """Column k holds the coordinates of the k-th kept parameter, on the moments' scales."""
    if not factor.intercept:
        return factor.inverse[0]
    pairs = factor.inverse.copy()
    absorb_shifts(pairs, factor.moments.scaling.shifts[factor.kept])
    return pairs[0]


def _on_all_columns(factor: Factor, on_kept: np.ndarray, is_plain: bool = False) -> Combinations:
    moments, width = factor.moments, 1 + factor.moments.predictors
    if factor.kept.tolist() == list(range(width)):
        matrix = on_kept.copy()
    else:
        matrix = np.zeros((2, on_kept.shape[1], width))
        matrix[:, :, factor.kept] = on_kept
    return Combinations(matrix, moments.scaling[:width], is_plain)
