"""The record of very many fits, which the views take, and its tests and intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from truefit.base import threads
from truefit.inference.fitted import NoInferenceError, check_level, parameter_names, read_only
from truefit.kernels.bulk.fast_solve import Estimates
from truefit.model.design import Design
from truefit.solvers.direct.normal_equations import SHRUNK

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class ManyFitted:
    """`Fits` documents the statistics, by these names."""

    design: Design
    estimates: Estimates  # without padding
    nobs: np.ndarray
    ridge: float
    cov: str
    n_dropped: int
    labels: "pl.DataFrame | None"  # each fit's group and time, so far as it has any
    time: str | None = None  # the last of the labels, if it is one
    window: str | None = None  # in words, for rolling fits

    @property
    def names(self) -> list[str]:
        return parameter_names(self.design)

    @property
    def params(self) -> np.ndarray:
        return self._by_fit(self.estimates.params)

    @property
    def se(self) -> np.ndarray:
        if self.ridge:
            raise NoInferenceError(SHRUNK)
        return self._by_fit(self.estimates.se)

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
        df, places = np.unique(self._df, return_inverse=True)
        reach = self.se[:, which] * -scipy.special.stdtrit(df, (1 - level) / 2)[places, None]
        return self.params[:, which, None] + np.stack([-reach, reach], axis=-1)

    @cached_property
    def _df(self) -> np.ndarray:
        df = self.nobs - np.count_nonzero(~np.isnan(self.params), axis=1)
        return np.where(df > 0, df, np.nan)

    def _by_fit(self, values: np.ndarray) -> np.ndarray:
        return read_only(values[0 if self.design.intercept else 1 :].T)
