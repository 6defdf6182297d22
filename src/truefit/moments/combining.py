"""Further columns that are linear combinations of the moments' own, with no pass over the rows."""

from dataclasses import replace

import numpy as np

from truefit.kernels.auxiliary import add_to_column
from truefit.moments.factor import Factor
from truefit.moments.factorising import column_norms
from truefit.moments.state import Moments


def with_combinations(moments: Moments, combinations: np.ndarray, like: np.ndarray) -> Moments:
    """The moments with one more response for each combination, a row of pairs on the columns.

    Each takes the scale, shift and roundings of a column that it is `like`.
    """
    width, count = moments.width, len(like)
    wider = moments.rearranged(np.r_[:width, [-1] * count], moments.predictors)
    for part in np.pad(combinations, [(0, 0), (0, 0), (0, count)]):
        for column, multiples in enumerate(part, width):
            add_to_column(wider.gram, column, multiples)
    wider.scaling[width:], wider.roundings[width:] = moments.scaling[like], moments.roundings[like]
    wider.noise[width:] = noise_of(moments, combinations[0], wider.squares[width:])
    return wider


def noise_of(moments: Moments, combinations: np.ndarray, squares: np.ndarray | float) -> np.ndarray:
    """What `Moments.noise` would hold for rows of coefficients with these sums of squares."""
    return combinations[..., 1:] ** 2 @ moments.noise[1:] + moments.relative_error * squares


def coordinates_of(factor: Factor, combinations: np.ndarray) -> np.ndarray:
    """A column of orthonormal coordinates for each combination, however much its terms cancel."""
    width, count = factor.moments.width, combinations.shape[1]
    wider = with_combinations(factor.moments, combinations, np.zeros(count, np.intp))
    factor = replace(factor, moments=wider, norms=column_norms(wider, factor.intercept))
    found = [factor.effects(column) for column in range(width, width + count)]
    return np.reshape(found, (count, len(factor.kept))).T


def axes_of(factor: Factor, first: int) -> np.ndarray:
    """The factor's orthonormal axes from the `first` on, as combinations of the columns."""
    axes = np.zeros((2, len(factor.kept) - first, factor.moments.width))
    axes[:, :, factor.kept] = factor.inverse[:, first:]
    return axes
