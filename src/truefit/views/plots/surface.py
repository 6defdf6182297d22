"""The loss as a function of the parameters, rebuilt from one pass over the rows."""

import functools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.contour import ContourSet
from scipy.linalg import solve_triangular

from truefit.base.errors import DataError, Error
from truefit.inference.coordinates import parameter_coordinates
from truefit.model.penalties import Ridge
from truefit.moments import Moments, batch_moments
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.views.plots.canvas import INK, MUTED, Picture, shortened, signed
from truefit.views.plots.subject import NOTHING_TO_DRAW, Subject

_DEPTHS = LinearSegmentedColormap.from_list("depths", ["#a9b9cb", "#f1f4f8"])
_CONTOURS = 9  # each about three times higher than the last
_ANGLES = np.linspace(0, 2 * np.pi, 721)


class Surface:
    def __init__(self, subject: Subject) -> None:
        model = subject.model
        self.names, self._intercept = model.names, model.design.intercept
        if model.instrumentation or model.solution.lasso:
            raise Error(
                "The contours are of a sum of squares, which a lasso or a fit with instruments "
                "does not minimise."
            )
        if len(self.names) < 2:
            raise Error("Contours need two parameters, and this fit has one. Use kind='loss'.")
        blocks = (batch_moments(rows) for rows in subject.weighted_blocks() if rows.count)
        first = next(blocks, None)
        moments = first and functools.reduce(Moments.merge, blocks, first).centred()
        if not moments or not moments.nobs:
            raise DataError(NOTHING_TO_DRAW)
        (best,) = solve_moments(moments, self._intercept, False, Ridge(model.solution.ridge))
        if best.aliased or best.factor is None:
            raise DataError(
                "Some columns are collinear, so the loss has no single lowest point to draw "
                "contours around. Remove them, or use kind='loss'."
            )
        self.moments, self._factor, self._sums = moments, best.factor, best.sums
        self.best, self.least = best.line.params()[1 - self._intercept :], best.sums.loss

    def most_travelled(self, paths: list[np.ndarray]) -> list[int]:
        """The two parameters whose travel moves the fitted values most."""
        if len(self.names) == 2:
            return [0, 1]
        factor = self._factor
        travel = np.ptp(np.concatenate([*paths, [self.best]]), axis=0)
        effects = (
            np.ldexp(travel, factor.moments.scaling.exponents[factor.kept])
            * factor.spreads[factor.kept]
        )
        effects[: self._intercept] = -1
        return sorted(np.argsort(-effects, kind="stable")[:2].tolist())

    def draw(self, axes: Axes, pair: list[int], seen: np.ndarray) -> ContourSet:
        """Contours of the loss less its least, in a view that holds the points `seen`.

        With further parameters, each point has the least loss that those can reach.
        """
        best, shape = self.best[pair], self._ellipse(pair)
        corners = np.vstack([seen[:, pair], best])
        low, high = corners.min(axis=0), corners.max(axis=0)
        # A path along one axis would leave the other no extent.
        natural = np.hypot(*shape.T)
        natural *= ((high - low) / natural).max() or 1.0
        margin = np.maximum(0.18 * (high - low), 0.12 * natural)
        x, y = np.transpose([low - margin, high + margin])
        view = np.array([x[[0, 0, 1, 1]], y[[0, 1, 0, 1]]])
        with np.errstate(all="ignore"):
            furthest = np.hypot(*solve_triangular(shape, view - best[:, None], lower=True)).max()
            # Half decades, rounded to 1 and 3, up to one that covers the view.
            powers = np.ceil(4 * np.log10(furthest) + 0.05) + np.arange(1 - _CONTOURS, 1)
            levels = np.r_[0, np.where(powers % 2, 3, 1) * 10 ** (powers // 2)]
        if not (np.isfinite(levels).all() and levels[1] > 0):
            raise DataError("The loss lies outside float64's range. Rescale the response.")
        # A mesh of the ellipses themselves resolves a valley however thin, as no square grid can.
        ring = shape @ [np.cos(_ANGLES), np.sin(_ANGLES)]
        mesh = best[:, None, None] + np.sqrt(levels)[:, None] * ring[:, None]
        heights = np.broadcast_to(levels[:, None], mesh.shape[1:])
        shades = _DEPTHS(np.linspace(0, 1, _CONTOURS))
        axes.contour(*mesh, heights, levels[1:-1], colors="white", linewidths=0.7, zorder=0.6)
        filled = axes.contourf(*mesh, heights, levels, colors=shades, zorder=0.5)
        axes.plot(*best, "*", color=INK, mec="white", mew=0.6, ms=13, zorder=4, gid="least")
        axes.set(xlim=x, ylim=y)
        axes.grid(False)
        axes.set_xlabel(shortened(self.names[pair[0]], 36), fontsize=10, color=INK)
        axes.set_ylabel(shortened(self.names[pair[1]], 36), fontsize=10, color=INK)
        return filled

    def explain(self, picture: Picture, contours: ContourSet, axes: Axes | list[Axes]) -> None:
        bar = picture.colorbar(contours, ax=axes, aspect=28, pad=0.02)
        levels = np.asarray(contours.levels)[1::2]
        bar.set_ticks(levels.tolist(), labels=[signed(level, 6) for level in levels])
        others = ", other parameters at their best" * (len(self.names) > 2)
        bar.set_label(f"loss above the least{others}", fontsize=9, color=MUTED)
        bar.ax.tick_params(colors=MUTED, labelsize=8, length=0)
        bar.ax.spines[:].set_visible(False)

    def _ellipse(self, pair: list[int]) -> np.ndarray:
        """The matrix that takes the unit circle to the contour at 1 above the least."""
        factor = self._factor
        triangle: Any = np.linalg.qr(parameter_coordinates(factor)[:, pair], mode="r")
        if abs(triangle[1, 1]) < 1e-13 * abs(triangle[0, 1]):
            raise DataError("The loss's valley is too thin to draw. Centre the columns.")
        exponents = factor.moments.scaling.exponents[factor.kept[pair]]
        return np.ldexp(triangle.T * np.sqrt(2 * self._sums.weight), -exponents[:, None])
