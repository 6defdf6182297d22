"""An effect's picture when effects are absorbed, which leaves the curve no level of its own.

Each row's effects are replaced by their mean over the rows. That mean has no standard error, so
the limits are for the change from one point of each line.
"""

import numpy as np

from truefit.base.errors import Error
from truefit.base.rows import Rows
from truefit.formula.effects import FittedEffects
from truefit.inference.estimates import with_intercept
from truefit.inference.fitted import FittedModel
from truefit.inference.linear_combinations import Estimand, Estimates, as_pairs
from truefit.views.plots.fitted import Heights
from truefit.views.plots.subject import Subject


class WithinHeights(Heights):
    def __init__(self, subject: Subject, effects: FittedEffects, across: str) -> None:
        super().__init__(subject)
        self._effects, self._across = effects, across
        self._total = self._count = 0.0
        self._points, self._origin = 1, 0

    def effects_on(self, codes: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
        """Of some rows, with NaN for a new level. They count toward `level`."""
        model, of_columns = self.subject.model, self._effects.of_columns
        sizes = map(len, self._effects.is_kept)
        is_known = np.all([own < size for own, size in zip(codes, sizes, strict=True)], axis=0)
        known = [own * is_known for own in codes]
        effects = of_columns.on_rows(model.design.response, known)
        for name, slope in zip(model.design.predictors, np.nan_to_num(model.slopes), strict=True):
            effects -= slope * of_columns.on_rows(name, known)
        self._total += float(np.sum(effects * counts, where=is_known))
        self._count += float(np.sum(counts, where=is_known))
        return np.where(is_known, effects, np.nan)

    @property
    def level(self) -> float:
        return self._total / (self._count or 1)

    def measure_from(self, origin: int, points: int, words: str) -> None:
        """Each line has so many points."""
        self._origin, self._points, self.limited = origin, points, f"the change from {words}"

    def of(self, model: FittedModel, rows: Rows) -> np.ndarray:
        heights = model.solution.line.predict(rows) + self.level
        if model.has_inference and model.aliased:
            is_undetermined = np.isnan(self._changes(rows).values)
            if is_undetermined.sum() == rows.count - rows.count // self._points:
                raise Error(
                    f"The absorbed effects or other columns reproduce {self._across!r}, so the "
                    "data do not determine its effect. Choose another x."
                )
            heights[is_undetermined] = np.nan
        return heights

    def limits(self, rows: Rows) -> np.ndarray | None:
        model = self.subject.model
        if not self.has_limits:
            return None
        reach = model.covariance.quantile(0.95) * self._changes(rows).errors
        return self.of(model, rows) + np.outer([-1, 1], reach)

    def _changes(self, rows: Rows) -> Estimates:
        lines = rows.dense[0].reshape(-1, self._points, len(rows.names))
        changes = (lines - lines[:, self._origin, None]).reshape(rows.count, -1)
        estimand = Estimand(self.subject.model.covariance, False)
        return estimand.estimates(with_intercept(as_pairs(changes), False))
