"""The one column behind a formula such as `y ~ poly(x, 3)`, as it was before any transform."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import numpy as np
import polars as pl
from matplotlib import dates

from truefit.base.rows import Rows
from truefit.formula import FormulaDesign
from truefit.tables.table import Batch
from truefit.views.plots.subject import Part, Subject, parts_of

_MICROSECONDS_A_DAY = 86_400e6


class Variable:
    """A table that notes one column as the design reads it, so that a single pass gives both."""

    def __init__(self, subject: Subject, name: str) -> None:
        self.name, self._design = name, subject.fit.design
        self._table = subject.table
        self.kinds, self.notes, self.sample = self._table.kinds, (), self._table.sample
        self.notations, self.follow = self._table.notations, self._table.follow
        self._batch, self._first, self._end = pl.Series(), 0, 0

    @property
    def is_date(self) -> bool:
        return self.name in getattr(self._design, "date_columns", ())

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        design = cast(FormulaDesign, self._design)
        for batch in self._table.batches(columns, labels):
            self._batch = design.column(self.name, batch.frame[self.name], self._table)
            self._first, self._end = self._end, self._end + batch.frame.height
            yield batch

    def parts(self) -> Iterator[tuple[Part, np.ndarray]]:
        """Each part with the column's values. Dates are given as Matplotlib counts them."""
        for part in parts_of(self._design.read((self,), observed=True)):
            values = self._batch.gather(part.positions - self._first).to_numpy()
            yield part, dates.date2num(values) if self.is_date else values.astype(float)

    def rows_at(self, values: np.ndarray) -> Rows:
        column: Any = values
        if self.is_date:
            elapsed = np.rint(values * _MICROSECONDS_A_DAY).astype("timedelta64[us]")
            column = np.datetime64(dates.get_epoch(), "us") + elapsed
        return next(self._design.read(({self.name: column},), observed=False))
