"""The bases of R's bs and ns, as combinations of B-splines."""

from typing import NamedTuple

import numpy as np

from truefit.kernels.b_splines import RUN, splines
from truefit.kernels.columns import aligned


class Basis(NamedTuple):
    """Some splines on the same knots."""

    knots: np.ndarray  # with each boundary knot degree + 1 times
    degree: int
    coefficients: np.ndarray  # a row for each spline, and a column for each B-spline

    def at(self, x: np.ndarray) -> np.ndarray:
        """A row for each spline."""
        coefficients, scratch = (
            np.ascontiguousarray(self.coefficients),
            aligned(len(self.knots) * RUN),
        )
        inverse_spans = np.array([self._inverse_spans(j) for j in range(self.degree + 1)])
        out = np.empty((len(coefficients), len(x) + -len(x) % RUN))
        splines(x, self.knots, inverse_spans, coefficients, scratch, out)
        return out[:, : len(x)]

    def derivative(self) -> "Basis":
        steps = np.diff(self.coefficients) * self.degree
        inverse_spans = self._inverse_spans(self.degree)[1 : self.coefficients.shape[1]]
        return Basis(self.knots[1:-1], self.degree - 1, steps * inverse_spans)

    def _inverse_spans(self, length: int) -> np.ndarray:
        spans = np.roll(self.knots, -length) - self.knots
        return np.divide(1, spans, np.zeros(len(spans)), where=spans > 0)


def b_splines(knots: tuple[float, ...], degree: int, intercept: bool) -> Basis:
    """On rising knots, of which the first and last are the boundary."""
    padded = np.pad(knots, degree, "edge")
    return Basis(padded, degree, np.eye(len(knots) + degree - 1)[not intercept :])


def natural_splines(knots: tuple[float, ...], intercept: bool) -> Basis:
    """The cubic splines with no curvature at either boundary.

    Any basis of them would fit the same. R's comes from reflecting away the two constraints.
    """
    basis = b_splines(knots, 3, intercept)
    t, curvatures = basis.knots, np.zeros((basis.coefficients.shape[1], 2))
    left, right = (t[4] - t[0]) / (t[5] - t[0]), (t[-1] - t[-5]) / (t[-1] - t[-6])
    curvatures[:3, 0], curvatures[-3:, 1] = (1, -1 - left, left), (right, -1 - right, 1)
    rows = np.hstack([curvatures[not intercept :], basis.coefficients])
    for k in range(2):
        normal = rows[k:, k].copy()
        normal[0] += np.linalg.norm(normal) * (-1 if normal[0] < 0 else 1)
        rows[k:] -= np.outer(normal, 2 * (normal @ rows[k:]) / (normal @ normal))
    return basis._replace(coefficients=rows[2:, 2:])
