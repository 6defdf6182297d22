"""One pass over the rows that gathers all that the residual plots and the report's notes need."""

from collections.abc import Collection
from functools import partial

import numpy as np

from truefit.inference import statistics
from truefit.inference.influence import COLUMNS, Influence, with_influence
from truefit.inference.parts import Part, parts_of
from truefit.views.plots.subject import Subject
from truefit.views.plots.thinning import Cloud, LargestRows

INFLUENTIAL = 0.5  # Cook's distance
# The columns that each plot draws, across and up.
AXES = {
    "residuals": ("fitted", "weighted"),
    "qq": ("standardised",),
    "scale_location": ("fitted", "root"),
    "leverage": ("leverage", "standardised"),
}


class ResidualAnalysis:
    def __init__(self, subject: Subject, kinds: Collection[str] = AXES) -> None:
        self.model = model = subject.model
        self._subject = subject
        self.is_perfect = model.df_resid == 0 or model.solution.sums.is_perfect
        with_influence(model, subject.weighted_blocks, partial(self._gather, subject, kinds))

    def _gather(self, subject: Subject, kinds: Collection[str], influence: Influence) -> None:
        self.clouds = {kind: Cloud(len(AXES[kind])) for kind in kinds}
        self.outlying, self.influential = LargestRows(3), LargestRows(5)
        self.nobs = self.n_influential = self.n_interpolated = 0
        self.n_undetermined, self.is_weighted = 0, False
        self._influence = influence
        for part in parts_of(subject.weighted_blocks()):
            self._add(part)

    def _add(self, part: Part) -> None:
        columns, counts = self._columns(part), part.counts
        for kind, cloud in self.clouds.items():
            cloud.add(*(columns[name] for name in AXES[kind]), counts=counts)
        standardised = columns["standardised"]
        self.outlying.add(np.abs(standardised), part.rows.locate, columns)
        self.influential.add(columns["cooks"], part.rows.locate, columns)
        self.nobs += int(counts.sum())
        self.n_undetermined += int(counts[np.isnan(columns["fitted"])].sum())
        self.n_influential += int(counts[columns["cooks"] > INFLUENTIAL].sum())
        self.n_interpolated += int(
            counts[(columns["leverage"] == 1) & np.isnan(columns["rstandard"])].sum()
        )
        self.is_weighted |= part.rows.weights is not None

    def _columns(self, part: Part) -> dict[str, np.ndarray]:
        model, weights = self.model, part.rows.weights
        values = self._subject.determined(model, part.rows, self._influence(part.rows).T).T
        columns = dict(zip(COLUMNS, values, strict=True))
        root_weights = 1.0 if weights is None else np.sqrt(np.asarray(weights, float))
        columns["weighted"] = columns["residual"] * root_weights
        if self.is_perfect:  # scaling would only blow rounding errors up
            unknown = np.full(part.rows.count, np.nan)
            columns |= {"standardised": unknown, "cooks": unknown, "rstudent": unknown}
        elif model.has_leverages:
            columns["standardised"] = columns["rstandard"]
        else:
            scale = statistics.sigma(model.solution.sums, model.df_resid or model.nobs)
            columns["standardised"] = np.where(part.counts, columns["weighted"] / scale, np.nan)
        columns["root"] = np.sqrt(np.abs(columns["standardised"]))
        columns["count"], columns["position"] = part.counts, part.positions
        return columns
