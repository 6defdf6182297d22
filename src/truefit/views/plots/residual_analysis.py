"""One pass over the rows that gathers all that the residual plots and the report's notes need."""

import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from truefit.base.rows import Rows
from truefit.inference import statistics
from truefit.inference.fitted import FittedModel
from truefit.inference.influence import COLUMNS, Influence, with_influence
from truefit.moments import Moments, batch_moments
from truefit.solvers.direct.normal_equations import solve_moments
from truefit.views.plots.subject import Part, Subject, parts_of
from truefit.views.plots.thinning import Cloud, LargestRows

INFLUENTIAL = 0.5  # Cook's distance
# The columns that each plot draws, across and up.
AXES = {
    "residuals": ("fitted", "weighted"),
    "qq": ("standardised",),
    "scale_location": ("fitted", "root"),
    "leverage": ("leverage", "standardised"),
}


class VarianceTrend(NamedTuple):
    """The regression of squared standardised residuals on fitted values."""

    change: float  # in the variance, as a share of its mean, for each deviation of the fitted value
    p: float  # of Koenker's form of the Breusch–Pagan test


class ResidualAnalysis:
    def __init__(self, subject: Subject, kinds: Collection[str] = AXES) -> None:
        self.model = model = subject.model
        self._subject = subject
        self.is_perfect = model.df_resid == 0 or model.solution.sums.is_perfect
        self.outlier_limit = _outlier_limit(model)
        with_influence(model, subject.weighted_blocks, partial(self._gather, subject, kinds))

    def _gather(self, subject: Subject, kinds: Collection[str], influence: Influence) -> None:
        self.clouds = {kind: Cloud(len(AXES[kind])) for kind in kinds}
        self.outlying, self.influential = LargestRows(3), LargestRows(5)
        self.nobs = self.n_outliers = self.n_influential = self.n_interpolated = 0
        self.n_undetermined, self.is_weighted = 0, False
        self._influence = influence
        self._variance: Moments | None = None  # of squared residuals against fitted values
        for part in parts_of(subject.weighted_blocks()):
            self._add(part)

    def variance_trend(self) -> VarianceTrend | None:
        """None where the fitted values or the residuals do not vary."""
        if not self._variance or not self._variance.nobs:
            return None
        (trend,) = solve_moments(self._variance.centred(), intercept=True, drop=True)
        sums = trend.sums
        r2 = statistics.share_of_total(sums.explained, sums)
        if trend.aliased or not trend.df_resid or not r2 >= 0:
            return None
        change = math.sqrt(sums.in_user_units(sums.explained) / sums.nobs)
        p = float(special.chdtrc(1, sums.nobs * r2))
        return VarianceTrend(math.copysign(change, trend.line.coefficients[0, 1]), p)

    def _add(self, part: Part) -> None:
        columns, counts = self._columns(part), part.counts
        for kind, cloud in self.clouds.items():
            cloud.add(*(columns[name] for name in AXES[kind]), counts=counts)
        standardised = columns["standardised"]
        self.outlying.add(np.abs(standardised), part.rows.locate, columns)
        self.influential.add(columns["cooks"], part.rows.locate, columns)
        self.nobs += int(counts.sum())
        self.n_undetermined += int(counts[np.isnan(columns["fitted"])].sum())
        self.n_outliers += int(counts[np.abs(columns["rstudent"]) > self.outlier_limit].sum())
        self.n_influential += int(counts[columns["cooks"] > INFLUENTIAL].sum())
        self.n_interpolated += int(
            counts[(columns["leverage"] == 1) & np.isnan(columns["rstandard"])].sum()
        )
        self.is_weighted |= part.rows.weights is not None
        if "scale_location" in self.clouds and (known := np.isfinite(standardised)).any():
            fitted, squares = columns["fitted"][known], standardised[known] ** 2
            rows = Rows(len(fitted), ["fitted"], [fitted], [squares], frequencies=counts[known])
            moments = batch_moments(rows)
            self._variance = self._variance.merge(moments) if self._variance else moments

    def _columns(self, part: Part) -> dict[str, np.ndarray]:
        model, weights = self.model, part.rows.weights
        values = self._subject.determined(model, part.rows, self._influence(part.rows).T).T
        columns = dict(zip(COLUMNS, values, strict=True))
        root_weights = 1.0 if weights is None else np.sqrt(np.asarray(weights, float))
        columns["weighted"] = columns["residual"] * root_weights
        if self.is_perfect:  # scaling would only blow rounding errors up
            unknown = np.full(part.rows.count, np.nan)
            columns |= {"standardised": unknown, "cooks": unknown, "rstudent": unknown}
        elif model.has_inference:
            columns["standardised"] = columns["rstandard"]
        else:
            scale = statistics.sigma(model.solution.sums, model.df_resid or model.nobs)
            columns["standardised"] = np.where(part.counts, columns["weighted"] / scale, np.nan)
        columns["root"] = np.sqrt(np.abs(columns["standardised"]))
        columns["count"] = part.counts
        return columns


def _outlier_limit(model: FittedModel) -> float:
    """Bonferroni's: with normal errors, all studentised residuals are within it 19 times in 20."""
    if not model.has_inference or model.df_resid < 2:
        return math.inf
    return -float(special.stdtrit(model.df_resid - 1, 0.025 / model.nobs))
