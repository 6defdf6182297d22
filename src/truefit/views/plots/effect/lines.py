"""The rows of an effect's picture, split among its lines."""

import numpy as np

from truefit.base.errors import DataError
from truefit.views.plots.canvas import shortened, signed
from truefit.views.plots.effect.view import MOST_COLOURED, View, commonest
from truefit.views.plots.subject import NOTHING_TO_DRAW
from truefit.views.plots.thinning import Cloud

_MOST_LETTERS = 23  # in a label, for two to fit across a narrow picture
_QUANTILES = 0.1, 0.5, 0.9  # of a number with many values, at which lines are drawn


class Lines:
    """One for each level of a category, or for a few values of a number, or a single one."""

    def __init__(self, view: View) -> None:
        self._view, self._by, self.remark = view, view.by, ""
        self.levels = len(view.by.levels) if view.by else 0
        self.clouds = [
            Cloud() for _ in range(self.levels if 0 < self.levels <= MOST_COLOURED else 1)
        ]
        self._values, self._counts = Cloud(1), np.zeros(self.levels)
        self._ends = np.full((2, self.levels), [[np.inf], [-np.inf]])

    def add(self, x: np.ndarray, y: np.ndarray, by: np.ndarray, counts: np.ndarray) -> None:
        if len(self.clouds) == 1:
            self.clouds[0].add(x, y, counts=counts)
        for code, cloud in enumerate(self.clouds if len(self.clouds) > 1 else ()):
            own = np.flatnonzero(by == code)
            cloud.add(x[own], y[own], counts=counts[own])
        if self.levels:
            self._counts += np.bincount(by, counts, self.levels)
            np.fmin.at(self._ends[0], by, x)
            np.fmax.at(self._ends[1], by, x)
        elif self._by:
            self._values.add(by, counts=counts)

    def finish(self, most_coloured: float = np.inf) -> None:
        """Once all the rows have been added. Too many points for colours become one cloud."""
        whole, *others = clouds = self.clouds
        if any(x.is_thinned for x in clouds) or sum(len(x.counts) for x in clouds) > most_coloured:
            for cloud in others:
                whole.add(*cloud.points, counts=cloud.counts)
            self.clouds = [whole]
        if within := self._view.within:
            for cloud in self.clouds:
                cloud.points[1] += within.level
        if not any(len(cloud.counts) for cloud in self.clouds):
            raise DataError(NOTHING_TO_DRAW)

    def choose(self, most: int) -> tuple[list[str | None], np.ndarray]:
        """Tell the grid which to draw. Returns their labels, with None for one that has no colour,
        and the least and the greatest x of each one's rows."""
        by, grid = self._by, self._view.grid
        if by is None:
            return ["fitted"], np.array([[-np.inf, np.inf]])
        if self.levels:
            codes = commonest(self._counts, most)
            named = commonest(self._counts, MOST_COLOURED)
            grid.keep_levels(by.name, codes)
            labels = dict(zip(named, self._labels([by.levels[k] for k in named]), strict=True))
            return list(map(labels.get, codes)), self._ends[:, codes].T
        (values,), counts = self._values.points, self._values.counts
        if len(np.unique(values)) > MOST_COLOURED:
            values = np.quantile(values, _QUANTILES, weights=counts, method="inverted_cdf")
        grid.hold(by.name, values := np.unique(values))
        return [*self._labels(self._written(values))], np.tile([-np.inf, np.inf], (len(values), 1))

    def _labels(self, levels: list[str]) -> list[str]:
        """With the column's name if there is room, and otherwise a `remark` has it."""
        assert self._by
        if len(self._by.name) + max(map(len, levels)) <= _MOST_LETTERS:
            return [f"{self._by.name} = {level}" for level in levels]
        self.remark = f"by {shortened(self._by.name, 24)}"
        return [shortened(level, _MOST_LETTERS + 3) for level in levels]

    def _written(self, values: np.ndarray) -> list[str]:
        """With as few digits as tell them apart."""
        assert self._by
        if self._by.name in self._view.design.date_columns:
            return np.datetime_as_string(self._view.as_dates(values), "auto").tolist()
        for digits in 4, 8, 17:
            if len(set(words := [signed(value, digits) for value in values])) == len(values):
                break
        return words
