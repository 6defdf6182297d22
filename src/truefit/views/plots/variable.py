"""The one column behind a formula such as `y ~ poly(x, 3)`, as it was before any transform."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import dates

from truefit.base.rows import Rows
from truefit.views.plots.subject import Part, Subject, parts_of

_MICROSECONDS_A_DAY = 86_400e6


class Variable:
    def __init__(self, subject: Subject, name: str) -> None:
        self.name, self._design, self._table = name, subject.model.design, subject.table
        self.is_date = name in self._design.date_columns
        self._column: Any = None  # in the block that is being read

    def parts(self) -> Iterator[tuple[Part, np.ndarray]]:
        """Each part with the column's values. Dates are given as Matplotlib counts them."""
        for part in parts_of(self._blocks()):
            values, self._column = np.split(self._column, [len(part.positions)])
            yield part, dates.date2num(values) if self.is_date else values.astype(float)

    def _blocks(self) -> Iterator[Rows]:
        for rows, column in self._design.read_with((self._table,), self.name, observed=True):
            self._column = column
            yield rows

    def rows_at(self, values: np.ndarray) -> Rows:
        column: Any = values
        if self.is_date:
            elapsed = np.rint(values * _MICROSECONDS_A_DAY).astype("timedelta64[us]")
            column = np.datetime64(dates.get_epoch(), "us") + elapsed
        return next(self._design.read(({self.name: column},), observed=False))
