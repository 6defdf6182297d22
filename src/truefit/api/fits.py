"""What `by_group` and `rolling` return: very many fits, with a row of arrays for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from truefit.base.errors import DataError, listed
from truefit.base.forks import fork_safe
from truefit.base.rows import Dropped
from truefit.inference.fast_group_errors import FastMeats
from truefit.inference.fitted import FittedModel
from truefit.inference.group_errors import GroupMeats
from truefit.inference.many import ManyFitted
from truefit.result import Fit
from truefit.solvers.bulk.groups import GroupMoments
from truefit.views.text import counted

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Very many fits of one model, as arrays with a row for each fit.

    What a fit's rows do not determine is NaN. The arrays are read-only.

    Attributes:
        record: What truefit's own layers work with. It may change in any release.
    """

    record: ManyFitted

    def __len__(self) -> int:
        return len(self.record)

    @property
    def names(self) -> list[str]:
        """Of the parameters, with any intercept first."""
        return self.record.names

    @property
    def formula(self) -> str | None:
        """With any `.` written out, or None for arrays."""
        return self.record.design.formula

    @property
    def params(self) -> np.ndarray:
        """The estimates, with a column for each of `names`. An aliased column's is NaN."""
        return self.record.params

    @property
    def se(self) -> np.ndarray:
        """The standard errors, in the shape of `params`. A ridge fit has none."""
        return self.record.se

    @property
    def t(self) -> np.ndarray:
        """Each estimate over its standard error."""
        return self.record.t

    @property
    def p(self) -> np.ndarray:
        """The two-sided p-values, on each fit's own residual degrees of freedom."""
        return self.record.p

    @property
    def nobs(self) -> np.ndarray:
        """The observations in each fit, counting frequencies."""
        return self.record.nobs

    @property
    def r2(self) -> np.ndarray:
        """The share of the response's variation that each fit explains."""
        return self.record.r2

    @property
    def sigma(self) -> np.ndarray:
        """The residual standard deviation of each fit, for a row of weight 1."""
        return self.record.sigma

    @property
    def n_dropped(self) -> int:
        """The rows that added nothing to any fit, because they lack a value."""
        return self.record.n_dropped

    @property
    def keys(self) -> "pl.DataFrame":
        """Which fit is which: a group's key, or a `row` of the input with its group and time."""
        from truefit.views.fits_table import keys_of

        return keys_of(self.record)

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Confidence intervals for the estimates.

        Args:
            level: The coverage.

        Returns:
            An array of fits × parameters × 2, with the lower limits first.

        Examples:
            >>> fits = truefit.rolling([1, 2, 3, 4, 5], [2, 5, 5, 8, 9], window=4)
            >>> fits.conf_int()[-1, 1].round(2)
            array([-0.17,  3.17])
        """
        return self.record.conf_int(level)

    @fork_safe()
    def table(self, tests: bool = True) -> "pl.DataFrame":
        """A row for each fit, to join to the data by key or by row.

        Args:
            tests: Whether to include t and p, which take far longer than the fits.

        Returns:
            The `keys`; for each name, the estimate under that name, and `se_`, `t_` and `p_`
            before it; `nobs`, `r2` and `sigma`; and for rolling fits `forecast`.

        Examples:
            >>> data = {"x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 7, 9, 6, 2], "g": list("aaabbb")}
            >>> truefit.by_group("y ~ x", data, by="g").table(tests=False).columns
            ['g', 'Intercept', 'x', 'se_Intercept', 'se_x', 'nobs', 'r2', 'sigma']
        """
        from truefit.views.fits_table import fits_table

        return fits_table(self.record, tests)

    @fork_safe()
    def plot(self, names: str | list[str] | None = None, level: float = 0.95) -> "Figure":
        """Draw the estimates with their intervals: over time, or by group in order of size.

        Args:
            names: The parameters to draw, with a panel for each. By default, the first six slopes.
            level: The intervals' coverage.

        Returns:
            A Matplotlib figure, made without pyplot. A notebook shows it.

        Raises:
            Error: For a name that the model lacks.

        Examples:
            >>> fits = truefit.by_group("price ~ area", "examples/houses.csv", by="district")
            >>> fits.plot().savefig("slopes.png")
        """
        from truefit.views.plots.many_fits import draw_fits

        return draw_fits(self.record, names, level)

    def _model(self) -> str:
        return repr(self.formula) if self.formula else listed(self.names)


@dataclass(frozen=True, eq=False, repr=False)
class RollingFits(Fits):
    """A fit for each row of the input, in the input's order, from `rolling`."""

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'rolling fit')} of {self._model()}: {self.record.window}>"

    @property
    def forecast(self) -> np.ndarray:
        """Each row's prediction from the window before it, where that determines one."""
        return self.record.forecast


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Fits):
    """A fit for each group, in the order of the keys, from `by_group`.

    `fits[key]` is a group's whole `Fit`, where a key of several columns is a tuple. Iterating
    gives the keys.
    """

    _moments: GroupMoments
    _meats: GroupMeats | FastMeats | None
    _causes: str  # what the rows that a group left out were missing

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'fit')} of {self._model()}, by {listed(self.keys.columns)}>"

    def __iter__(self) -> Iterator[Any]:
        keys = self.keys
        return iter(keys.to_series() if keys.width == 1 else keys.rows())

    def __contains__(self, key: Any) -> bool:
        return _plain(key) in self._positions

    def __getitem__(self, key: Any) -> Fit:
        if key not in self:
            raise KeyError(f"There is no group {key!r}. The first is {next(iter(self))!r}.")
        assert self.record.places is not None
        group, design = self.record.places[self._positions[_plain(key)]], self.record.design
        if not self._moments.counts.nobs[group]:
            raise DataError(f"The group {key!r} has no fit: each row lacks a value or a weight.")
        solution = self._moments.solution(group, design)
        meat = self._meats.of(group) if self._meats else None
        count = int(self._moments.counts.left_out[group])
        return Fit(FittedModel(design, solution, meat, Dropped(count, {self._causes: count})))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {_plain(key): position for position, key in enumerate(self)}


def _plain(key: Any) -> Any:
    """As Python's own values, with zoned times in UTC, as those from pandas are."""
    if isinstance(key, tuple):
        return tuple(map(_plain, key)) if len(key) != 1 else _plain(key[0])
    if isinstance(key, datetime) and key.tzinfo:
        return key.astimezone(UTC).replace(tzinfo=None)
    if isinstance(key, np.datetime64) and isinstance(key.item(), int):  # finer than Python's times
        key = key.astype("M8[us]")
    return key.item() if isinstance(key, np.generic) else key
