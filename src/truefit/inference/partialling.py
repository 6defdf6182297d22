"""What is left of a predictor once the others have been fitted to it."""

from collections.abc import Callable, Sequence

import numpy as np

from truefit.base.rows import Rows
from truefit.inference.coordinates import exact_product
from truefit.inference.covariance import Covariance
from truefit.model.combination import Combinations


def partial_residuals(
    covariance: Covariance, positions: Sequence[int]
) -> Callable[[Rows], np.ndarray]:
    """A function from rows to those of some kept predictors, with a row for each predictor."""
    factor, whitening = covariance.factor, covariance.leverage.whitening
    places = [factor.kept.tolist().index(position + 1) for position in positions]
    # A slope's coordinates are orthogonal to every other column, and so lie along its residuals.
    coordinates = factor.inverse[0][:, places]
    directions = coordinates / np.einsum("ij,ij->j", coordinates, coordinates)
    matrix = exact_product(whitening.matrix.swapaxes(1, 2), directions.T).swapaxes(1, 2)
    mapping = Combinations(np.ascontiguousarray(matrix), whitening.scaling, whitening.is_plain)
    exponents = whitening.scaling.exponents[np.add(positions, 1), None]
    return lambda rows: np.ldexp(mapping.of(rows), exponents)
