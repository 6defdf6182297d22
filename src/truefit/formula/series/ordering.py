"""The options that put a table's rows in order."""

from collections.abc import Mapping
from typing import NamedTuple

from truefit.base.errors import FormulaError
from truefit.formula.expressions import unknown_column
from truefit.tables.table import Kind

# Columns that a pass over the observations gains. No table's name begins with a space.
PERIODS, UNITS = " periods", " units"


class Ordering(NamedTuple):
    """Without `time`, the rows of each unit are in order as they stand."""

    time: str | None = None
    unit: str | None = None
    allows_repeats: bool = False  # of a time within a unit, unless the formula has lags

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.time, self.unit) if name is not None]

    @property
    def times(self) -> list[str]:
        """The column of times, if there is one."""
        return [] if self.time is None else [self.time]

    def check(self, kinds: Mapping[str, Kind]) -> None:
        for name in self.columns:
            if name not in kinds:
                raise FormulaError(unknown_column(name, kinds))
        if self.time is not None and kinds[self.time] in ("boolean", "other"):
            raise FormulaError(
                f"Times are whole numbers or dates, but {self.time!r} holds neither."
            )
