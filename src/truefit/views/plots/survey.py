"""One pass over the rows that gathers all that the residual plots and the report's notes need."""

import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from truefit.accumulator import Accumulator
from truefit.base.errors import DataError
from truefit.inference import statistics
from truefit.inference.influence import COLUMNS, Influence, with_influence
from truefit.result import Fit
from truefit.views.plots.subject import Part, Subject, parts_of
from truefit.views.plots.thinning import Cloud, Standouts

INFLUENTIAL = 0.5  # Cook's distance
# The columns that each plot draws, across and up.
AXES = {
    "residuals": ("fitted", "weighted"),
    "qq": ("standardised",),
    "scale_location": ("fitted", "root"),
    "leverage": ("leverage", "standardised"),
}


class Unevenness(NamedTuple):
    """The regression of squared standardised residuals on fitted values."""

    change: float  # in the variance, as a share of its mean, for each deviation of the fitted value
    p: float  # of Koenker's form of the Breusch–Pagan test


class Survey:
    def __init__(self, subject: Subject, kinds: Collection[str] = AXES) -> None:
        self.fit = fit = subject.fit
        self._subject = subject
        self.is_perfect = is_perfect(fit)
        self.outlier_limit = _outlier_limit(fit)
        with_influence(fit, subject.weighted_blocks, partial(self._gather, subject, kinds))

    def _gather(self, subject: Subject, kinds: Collection[str], influence: Influence) -> None:
        self.clouds = {kind: Cloud(len(AXES[kind])) for kind in kinds}
        self.outlying, self.influential = Standouts(3), Standouts(5)
        self.nobs = self.outliers = self.influencers = self.interpolated = 0
        self.undetermined, self.is_weighted = 0, False
        self._variance, self._influence = Accumulator(), influence
        for part in parts_of(subject.weighted_blocks()):
            self._add(part)

    def unevenness(self) -> Unevenness | None:
        """None where the fitted values or the residuals do not vary."""
        try:
            trend = self._variance.fit(collinear="error")
        except DataError:
            return None
        if not trend.df_resid or not trend.r2 >= 0:
            return None
        sums = trend.solution.sums
        change = math.sqrt(sums.in_user_units(sums.explained) / trend.nobs)
        p = float(special.chdtrc(1, trend.nobs * trend.r2))
        return Unevenness(math.copysign(change, trend.slopes[0]), p)

    def _add(self, part: Part) -> None:
        columns, counts = self._columns(part), part.counts
        for kind, cloud in self.clouds.items():
            cloud.add(*(columns[name] for name in AXES[kind]), counts=counts)
        standardised = columns["standardised"]
        self.outlying.add(np.abs(standardised), part.rows.locate, columns)
        self.influential.add(columns["cooks"], part.rows.locate, columns)
        self.nobs += int(counts.sum())
        self.undetermined += int(counts[np.isnan(columns["fitted"])].sum())
        self.outliers += int(counts[np.abs(columns["rstudent"]) > self.outlier_limit].sum())
        self.influencers += int(counts[columns["cooks"] > INFLUENTIAL].sum())
        self.interpolated += int(
            counts[(columns["leverage"] == 1) & np.isnan(columns["rstandard"])].sum()
        )
        self.is_weighted |= part.rows.weights is not None
        if "scale_location" in self.clouds and (known := np.isfinite(standardised)).any():
            self._variance.add(
                columns["fitted"][known], standardised[known] ** 2, frequencies=counts[known]
            )

    def _columns(self, part: Part) -> dict[str, np.ndarray]:
        fit, weights = self.fit, part.rows.weights
        values = self._subject.determined(fit, part.rows, self._influence(part.rows).T).T
        columns = dict(zip(COLUMNS, values, strict=True))
        root_weights = 1.0 if weights is None else np.sqrt(np.asarray(weights, float))
        columns["weighted"] = columns["residual"] * root_weights
        if self.is_perfect:  # scaling would only blow rounding errors up
            unknown = np.full(part.rows.count, np.nan)
            columns |= {"standardised": unknown, "cooks": unknown, "rstudent": unknown}
        elif fit.has_inference:
            columns["standardised"] = columns["rstandard"]
        else:
            scale = statistics.sigma(fit.solution.sums, fit.df_resid or fit.nobs)
            columns["standardised"] = np.where(part.counts, columns["weighted"] / scale, np.nan)
        columns["root"] = np.sqrt(np.abs(columns["standardised"]))
        columns["count"] = part.counts
        return columns


def is_perfect(fit: Fit) -> bool:
    sums = fit.solution.sums
    return fit.df_resid == 0 or sums.is_perfect


def _outlier_limit(fit: Fit) -> float:
    """Bonferroni's: with normal errors, all studentised residuals are within it 19 times in 20."""
    if not fit.has_inference or fit.df_resid < 2:
        return math.inf
    return -float(special.stdtrit(fit.df_resid - 1, 0.025 / fit.nobs))
