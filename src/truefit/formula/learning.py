"""The passes over a table that learn a formula's transforms and levels, and summarise its rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple, cast

import numpy as np

from truefit.base.errors import DataError, FormulaError
from truefit.base.rows import Dropped, Rows
from truefit.formula.design import FormulaDesign
from truefit.formula.layout import Layout, layout_of
from truefit.formula.limits import refuse_too_wide
from truefit.formula.model import Model, Roles, display_name
from truefit.formula.passes import Census, Pass, Transforms, merged
from truefit.formula.screening import Screening
from truefit.formula.sharing import PIECE_ROWS, Pieces, suits_pieces
from truefit.formula.spelling import near_duplicates
from truefit.formula.syntax import quoted
from truefit.formula.transforms import Recurrence
from truefit.moments import MAX_COLUMNS, Moments, batch_moments
from truefit.tables.columns.dates import century_advice
from truefit.tables.frames.lazy import LazyTable
from truefit.tables.frames.memory import MemoryTable
from truefit.tables.parted import OnePart, PartedTable
from truefit.tables.table import Table


class Learnt(NamedTuple):
    design: FormulaDesign
    moments: Moments | Rows | None  # None if the design is too wide for a summary
    dropped: Dropped


def learn(
    formula: str | None,
    table: Table | PartedTable,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: Sequence[str] = (),
    takes_rows: bool = False,
) -> Learnt:
    """Learn a formula from a table. With no formula, the last column is fitted on the others.

    A caller that `takes_rows` gets them in place of their summary, if they take little room.
    """
    # Checking against a protocol would take a noticeable share of a small fit.
    parts = cast(PartedTable, table) if hasattr(table, "fold") else OnePart(table)
    memory = table if isinstance(table, MemoryTable) else None
    typed = table if isinstance(table, MemoryTable | LazyTable) else None
    roles, screening = Roles(weights, frequencies, tuple(cluster)), Screening(parts, typed)
    formula = screening.default_formula(roles) if formula is None else formula
    if not isinstance(formula, str):
        raise FormulaError(f"A formula is text such as 'y ~ x', not {type(formula).__name__}.")
    date_unit = "days"
    while True:
        try:
            model, notes = screening.model(formula, roles)
        except FormulaError as error:
            raise FormulaError(f"{error}{_backtick_hint(formula, table.kinds)}") from None
        shared = parts
        # Categories are summed sooner once all their levels are known.
        if (
            memory
            and not model.categories
            and suits_pieces(memory, model.columns, model.made_columns)
        ):
            shared = Pieces(memory)
        try:
            return _Learner(model, shared, date_unit, screening).learn(
                [*notes, *model.notes], takes_rows
            )
        except _StartAgain as found:  # nearly always in the first block
            date_unit = found.census.date_unit
            screening.leave_out(found.census.crowded, found.empty)


class _StartAgain(Exception):
    def __init__(self, census: Census, empty: Sequence[str] = ()) -> None:
        self.census, self.empty = census, empty


class _Learner:
    def __init__(
        self, model: Model, table: PartedTable, date_unit: str, screening: Screening
    ) -> None:
        self.model, self.table, self.date_unit, self.screening = model, table, date_unit, screening
        self.recurrences: dict[str, Recurrence] = {}
        self.step = Pass(model, date_unit, self.recurrences, isinstance(table, OnePart))

    def learn(self, notes: list[str], takes_rows: bool) -> Learnt:
        model, step = self.model, self.step
        refuse_too_wide(layout_of(model, dict.fromkeys(model.categories, ())))
        for stage in sorted({x.operand.stage for x in model.transforms.values()}):
            self._learn_transforms(stage)
        census, numberings, moments, _, whole = self.table.fold(
            model.columns, step.levels, step.merge_levels
        )
        self._check(census)
        orders = {v: x.order(numberings[v]) for v, x in model.categories.items()}
        levels = {
            v: tuple(map(numberings[v].levels().__getitem__, order)) for v, order in orders.items()
        }
        if self.screening.reconsider(model, levels):
            raise _StartAgain(census)
        layout = layout_of(model, levels)
        notes = [*notes, *self._notes(layout), *self._notes_on_times(census)]
        design = FormulaDesign(layout, self.recurrences, self.date_unit, tuple(notes))
        found: Moments | Rows | None = moments
        if moments and orders:
            places = {v: np.array(order) for v, order in orders.items()}
            found = moments.take(layout.positions_in(step.layout(numberings), places))
        elif whole and layout.width <= MAX_COLUMNS:
            block, codes = whole
            ranks = {v: np.argsort(order).astype(np.int32) for v, order in orders.items()}
            codes = {v: ranks[v].take(codes[v]) for v in codes}
            is_small = block.count <= PIECE_ROWS or not model.makes_numbers
            if takes_rows and is_small and not layout.is_sparse:
                found = layout.rows(block, self.recurrences, codes, observed=True)
            else:
                found = step.summary(layout, block, codes)
        elif not moments and layout.width <= MAX_COLUMNS:
            found = self.table.fold(model.columns, partial(_summary, design), merged)
        missing = {
            name: census.missing[name] for name in self.table.kinds if name in census.missing
        }
        return Learnt(design, found, Dropped(census.incomplete, missing))

    def _check(self, census: Census) -> None:
        if census.date_unit != self.date_unit or census.crowded:
            raise _StartAgain(census)
        if not census.used:
            if empty := [
                name for name in self.model.dot if 0 < census.missing[name] == census.rows
            ]:
                raise _StartAgain(census, empty)
            causes = [f"{name!r} is missing in {n:,}" for name, n in census.missing.most_common(3)]
            causes += [f"any with {name!r} of 0 are left out" for name in self.model.roles.counts]
            raise DataError(
                f"There are no rows to fit: {'; '.join(causes) or 'the data is empty'}."
            )

    def _learn_transforms(self, stage: int) -> None:
        census, learners = self.table.fold(
            self.model.columns, partial(self.step.transforms, stage), Transforms.merge
        )
        self._check(census)
        for text, learner in learners.items():
            degree = self.model.transforms[text].degree
            if not learner.recurrence.reaches(degree):
                raise DataError(
                    f"{text!r} needs {degree + 1} or more different values among the rows "
                    "used, within the range of floating point."
                )
            self.recurrences[text] = learner.recurrence

    def _notes(self, layout: Layout) -> Iterator[str]:
        for v, category in self.model.categories.items():
            name, levels = display_name(category.node), layout.levels[v]
            if len(levels) == 1:
                finding = f"{name!r} is {levels[0]!r} in every row used"
                if not self.model.is_dotted(category):
                    raise DataError(f"{finding}, but a category needs two levels or more.")
                yield f"{finding}, so it has nothing to contrast."
            yield from near_duplicates(name, levels, category.kind)
        if not layout.width and not self.model.intercept:
            raise DataError("There is nothing to fit: no columns and no intercept.")
        if self.model.dot and layout.width > MAX_COLUMNS:
            yield from self._note_on_width(layout)

    def _notes_on_times(self, census: Census) -> Iterator[str]:
        for name in self.model.time_columns:
            origin = " since 1970-01-01 (UTC)" if self.model.kinds[name] == "date" else ""
            yield f"{name!r} is counted in {self.date_unit}{origin}."
        for name, (first, last) in census.spans.items():
            notation = self.model.notations[name]
            if notation.years and (first.year < notation.years[0] or last.year > notation.years[1]):
                advice = century_advice(notation.date_format or "")
                raise DataError(f"The files disagree about the century of {name!r}. {advice}")
            yield f"The two-digit years of {name!r} were read as {first} to {last}."

    def _note_on_width(self, layout: Layout) -> Iterator[str]:
        named = {v for v, x in self.model.categories.items() if not self.model.is_dotted(x)}
        unasked = [
            0 if any(part.variable in named for part in term) else width
            for term, width in zip(layout.terms, layout.widths, strict=True)
        ]
        if sum(unasked) > MAX_COLUMNS and (most := max(unasked)) > 1:
            widest = layout.term_name(unasked.index(most))
            yield f"With '.' there are {layout.width:,} columns, {most:,} of them for {widest!r}."


def _summary(design: FormulaDesign, table: Table) -> Moments | None:
    return reduce(merged, map(batch_moments, design.read_table(table, observed=True)), None)


def _backtick_hint(formula: str, columns: Iterable[str]) -> str:
    unquoted = re.sub(r"`[^`]*`", "`", formula)
    for name in sorted(columns, key=len, reverse=True):
        needs_backticks = len(name) > 1 and quoted(name) != name and name in unquoted
        if needs_backticks and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted):
            return f"\nTo name the column {name!r}, put it in backticks: {quoted(name)!r}."
    return ""
