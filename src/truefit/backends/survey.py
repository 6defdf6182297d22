"""The first pass for absorbed effects, which learns their levels and cells."""

from typing import NamedTuple

from truefit.base.partitions import Local, Partitions
from truefit.base.rows import Rows
from truefit.formula.design import FormulaDesign
from truefit.formula.effects import Coding
from truefit.formula.layout import MOST_DENSE_DUMMIES, Layout
from truefit.inference.sandwich import count_observations
from truefit.solvers.effects.cells import Cells, Grouped, Tally
from truefit.tables.frames.memory import MemoryTable
from truefit.tables.table import Table

_MOST_HELD_VALUES = 20_000_000  # of a file that is kept in memory, which saves three readings


class Survey(NamedTuple):
    layout: Layout
    coding: Coding
    tally: Tally
    rows: int
    nobs: int
    held: list[Rows] | None = None  # the coded blocks, if they are few or in memory anyway

    def grouped(self) -> Grouped:
        """It uses up the tally."""
        return Grouped.of(self.tally.pieces, self.coding.sizes(self.layout)).merged()

    def merge(self, later: "Survey") -> "Survey":
        coding, places = self.coding.merge(later.coding)
        tally, sizes = Tally(list(self.tally.pieces), self.tally.limit), coding.sizes(self.layout)
        for piece in later.tally.pieces:
            pairs = zip(piece.codes, places, strict=False)
            codes = tuple(own if place is None else place.take(own) for own, place in pairs)
            tally.add(piece._replace(codes=codes), sizes)
        return Survey(self.layout, coding, tally, self.rows + later.rows, self.nobs + later.nobs)


def surveyed(design: FormulaDesign, tables: Partitions) -> Survey:
    is_local, layout = isinstance(tables, Local), design.layout
    width = layout.width + len(design.columns)

    def of_table(table: Table) -> Survey:
        coding, tally, count, nobs = Coding.empty(layout), Tally(), 0, 0
        is_in_memory = isinstance(table, MemoryTable) and layout.dummies <= MOST_DENSE_DUMMIES
        held: list[Rows] | None = [] if is_local else None
        for rows in design.coded_rows(table, coding):
            tally.add(Cells.of(rows), coding.sizes(layout))
            count, nobs = count + rows.count, nobs + count_observations(rows)
            if held is not None and (is_in_memory or count * width <= _MOST_HELD_VALUES):
                held.append(rows)
            else:
                held = None
        if count and not is_local:  # they are about to travel
            tally.compact(coding.sizes(layout))
        return Survey(layout, coding, tally, count, nobs, held)

    return tables.fold(of_table, Survey.merge)
