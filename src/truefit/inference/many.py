"""The record of very many fits, which the views take, and its tests and intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from truefit.base import threads
from truefit.inference.fitted import NoInferenceError, check_level, parameter_names, read_only
from truefit.kernels.bulk.fast_solve import DETERMINED, Estimates
from truefit.model.design import Design
from truefit.solvers.bulk.ordering import gathered
from truefit.solvers.direct.normal_equations import SHRUNK
from truefit.sources.labels import IntegerEncoder

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class ManyFitted:
    """`Fits` documents the statistics, by these names. Each is put in order on first use."""

    design: Design
    estimates: Estimates
    counts: np.ndarray  # of their observations
    places: np.ndarray | None  # of each fit in those two, or -1, unless they are in order
    ridge: float
    cov: str
    n_dropped: int
    labels: "pl.DataFrame | None"  # each fit's group and time, so far as it has any
    time: str | None = None  # the last of the labels, if it is one
    window: str | None = None  # in words, for rolling fits

    def __len__(self) -> int:
        return len(self.counts if self.places is None else self.places)

    @property
    def names(self) -> list[str]:
        return parameter_names(self.design)

    @cached_property
    def params(self) -> np.ndarray:
        return self._by_fit(self.estimates.params)

    @cached_property
    def se(self) -> np.ndarray:
        if self.ridge:
            raise NoInferenceError(SHRUNK)
        return self._by_fit(self.estimates.se)

    @cached_property
    def nobs(self) -> np.ndarray:
        return read_only(self._in_order(self.counts, 0).astype(np.int64, copy=False))

    @cached_property
    def r2(self) -> np.ndarray:
        return self._in_order(self.estimates.r2)

    @cached_property
    def sigma(self) -> np.ndarray:
        return self._in_order(self.estimates.sigma)

    @cached_property
    def forecast(self) -> np.ndarray:
        return self._in_order(self.estimates.prediction)

    def undetermined(self) -> np.ndarray:
        """The fits that have a NaN for want of data."""
        if not self.estimates.status.any():
            return np.zeros(0, np.intp)
        return np.flatnonzero(self._in_order(self.estimates.status, DETERMINED))

    @cached_property
    def t(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return read_only(self.params / self.se)

    @cached_property
    def p(self) -> np.ndarray:
        t, df, p = self.t, self._df, np.empty_like(self.t)

        def fill(start: int, stop: int) -> None:
            p[start:stop] = 2 * scipy.special.stdtr(df[start:stop, None], -np.abs(t[start:stop]))

        threads.run(fill, threads.spans(len(t), 3000 * t.shape[1]))
        return read_only(p)

    def conf_int(self, level: float, which: list[int] | slice = slice(None)) -> np.ndarray:
        check_level(level)
        codes = (encoder := IntegerEncoder()).encode(self._df.view(np.int64))  # they are few
        critical = -scipy.special.stdtrit(encoder.labels().view(float), (1 - level) / 2)
        reach = self.se[:, which] * critical[codes, None]
        return self.params[:, which, None] + np.stack([-reach, reach], axis=-1)

    @cached_property
    def _df(self) -> np.ndarray:
        df = self.nobs - np.count_nonzero(~np.isnan(self.params), axis=1)
        return np.where(df > 0, df, np.nan)

    def _by_fit(self, values: np.ndarray) -> np.ndarray:
        return self._in_order(values[0 if self.design.intercept else 1 :]).T

    def _in_order(self, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        if self.places is not None:
            values = gathered(values, self.places)
            values[..., np.flatnonzero(self.places < 0)] = blank
        return read_only(values)
