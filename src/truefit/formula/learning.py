"""The passes over a table that learn a formula's transforms and levels, and sum its moments."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError, FormulaError
from truefit.base.partitions import Partitions
from truefit.base.rows import Dropped, Rows
from truefit.formula.compiled import Roles, display_name
from truefit.formula.design import FormulaDesign
from truefit.formula.layout import Layout, layout_of
from truefit.formula.limits import refuse_too_wide
from truefit.formula.passes import Pass, RowsSeen, Transforms, merged
from truefit.formula.screening import Screening
from truefit.formula.series.ordering import Ordering
from truefit.formula.series.reading import learn_period
from truefit.formula.sharing import PIECE_ROWS, in_pieces
from truefit.formula.spelling import near_duplicates
from truefit.formula.syntax import quoted
from truefit.formula.transforms.protocol import Learner, State
from truefit.model.instruments import Stage
from truefit.moments import MAX_COLUMNS, Moments, batch_moments
from truefit.tables.columns.dates import century_advice
from truefit.tables.frames.memory import MemoryTable
from truefit.tables.parted import OnePart, PartedTable
from truefit.tables.table import Table


class Learnt(NamedTuple):
    design: FormulaDesign
    moments: Moments | Rows | None  # None if the design is too wide for them, or has effects
    dropped: Dropped
    reader_notes: Sequence[str]  # from the parts of the table


def learn(
    formula: str | None,
    table: Table | PartedTable,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: Sequence[str] = (),
    subset: str | None = None,
    ordering: Ordering | None = None,
    stage: Stage | None = None,
    takes_rows: bool = False,
) -> Learnt:
    """Learn a formula from a table. With no formula, the last column is fitted on the others.

    A caller that `takes_rows` gets them in place of their moments, if they take little room.
    """
    parted = table if isinstance(table, PartedTable) else OnePart(table)
    roles = Roles(weights, frequencies, tuple(cluster), subset, ordering, stage)
    screening = Screening(parted)
    formula = screening.default_formula(roles) if formula is None else formula
    if not isinstance(formula, str):
        raise FormulaError(f"A formula is text such as 'y ~ x', not {type(formula).__name__}.")
    date_unit = "days"
    while True:
        try:
            compiled, notes = screening.compile(formula, roles)
        except FormulaError as error:
            raise FormulaError(f"{error}{_backtick_hint(formula, table.kinds)}") from None
        pieces, states = None, dict[str, State]()
        if compiled.is_series:
            states, on_time = learn_period(table, compiled.reading(date_unit, {}, observed=True))
            notes += on_time
        # Categories are summed sooner once all their levels are known.
        elif isinstance(table, MemoryTable) and not (compiled.categories or compiled.effects):
            pieces = in_pieces(table, compiled.columns, compiled.made_columns)
        step = Pass(compiled, date_unit, states, isinstance(parted, OnePart) and not pieces)
        learning = _Learning(step, pieces or parted.parts(compiled.columns), screening)
        try:
            return learning.learn([*notes, *compiled.notes], table.kinds, takes_rows)
        except _StartAgain as found:  # nearly always in the first block
            date_unit = found.seen.date_unit
            screening.leave_out(found.seen.too_many_levels, found.empty)


class _StartAgain(Exception):
    def __init__(self, seen: RowsSeen, empty: Sequence[str] = ()) -> None:
        self.seen, self.empty = seen, empty


class _Learning:
    def __init__(self, step: Pass, parts: Partitions, screening: Screening) -> None:
        self.step, self.parts, self.screening = step, parts, screening
        self.compiled, self.date_unit, self.states = step.compiled, step.date_unit, step.states

    def learn(self, notes: list[str], columns: Iterable[str], takes_rows: bool) -> Learnt:
        compiled = self.compiled
        refuse_too_wide(layout_of(compiled, dict.fromkeys(compiled.categories, ())))
        for stage in sorted({x.operand.expression.stage for x in compiled.transforms.values()}):
            self._learn_transforms(stage)
        compiled = compiled.given(self.states)
        step = self.step._replace(compiled=compiled)
        seen, encoders, moments, _, whole = self.parts.fold(step.levels, step.merge_levels)
        self._check(seen)
        orders = {v: x.order(encoders[v]) for v, x in compiled.categories.items()}
        levels = {
            v: tuple(map(encoders[v].levels().__getitem__, order)) for v, order in orders.items()
        }
        if self.screening.reconsider(compiled, levels):
            raise _StartAgain(seen)
        layout = layout_of(compiled, levels)
        notes = [
            *self._note_on_subset(seen),
            *notes,
            *self._notes(layout),
            *self._notes_on_times(seen),
        ]
        design = FormulaDesign(layout, self.states, self.date_unit, tuple(notes))
        found: Moments | Rows | None = moments
        if layout.factors:
            found = None
        elif moments and orders:
            places = {v: np.array(order) for v, order in orders.items()}
            found = moments.take(layout.positions_in(step.layout(encoders), places))
        elif whole and layout.width <= MAX_COLUMNS:
            cases, codes = whole
            # Bytes are the quickest to compare with each level.
            are_few = not layout.is_sparse and all(len(order) < 128 for order in orders.values())
            dtype = np.int8 if are_few else np.int32
            ranks = {v: np.argsort(order).astype(dtype) for v, order in orders.items()}
            codes = {v: ranks[v].take(codes[v]) for v in codes}
            is_small = cases.count <= PIECE_ROWS or not compiled.makes_numbers
            if takes_rows and is_small and not layout.is_sparse:
                found = layout.rows(cases, codes, observed=True)
            else:
                found = step.moments(layout, cases, codes)
        elif not moments and layout.width <= MAX_COLUMNS:
            found = self.parts.fold(partial(_moments, design), merged)
        causes = [*columns, *sorted(seen.missing)]
        missing = {name: seen.missing[name] for name in causes if name in seen.missing}
        return Learnt(design, found, Dropped(seen.incomplete, missing), seen.notes)

    def _check(self, seen: RowsSeen) -> None:
        if seen.date_unit != self.date_unit or seen.too_many_levels:
            raise _StartAgain(seen)
        if not seen.used:
            subset, inside = self.compiled.roles.subset, seen.rows - seen.outside
            if seen.outside and inside == seen.missing["the subset"]:
                raise DataError(f"There are no rows to fit: the subset {subset!r} holds in none.")
            if empty := [name for name in self.compiled.dot if 0 < seen.missing[name] == inside]:
                raise _StartAgain(seen, empty)
            causes = [f"{name!r} is missing in {n:,}" for name, n in seen.missing.most_common(3)]
            causes += [
                f"any with {name!r} of 0 are left out" for name in self.compiled.roles.counts
            ]
            raise DataError(
                f"There are no rows to fit: {'; '.join(causes) or 'the data is empty'}."
            )

    def _learn_transforms(self, stage: int) -> None:
        """Those whose operands can be evaluated once the earlier stages are learnt."""
        due = {
            text: x.transform
            for text, x in self.compiled.transforms.items()
            if x.operand.expression.stage == stage
        }
        learners = {text: transform.learner(self.date_unit) for text, transform in due.items()}
        while learners:
            seen, filled = self.parts.fold(
                partial(self.step.transforms, learners), Transforms.merge
            )
            self._check(seen)
            self.step = self.step._replace(lacks_nothing=not seen.incomplete)
            found = {text: due[text].finish(learner) for text, learner in filled.items()}
            learners = {text: x for text, x in found.items() if isinstance(x, Learner)}
            self.states |= {text: x for text, x in found.items() if text not in learners}

    def _notes(self, layout: Layout) -> Iterator[str]:
        for text, (transform, _) in self.compiled.transforms.items():
            yield from transform.notes(self.states[text])
        for v, category in self.compiled.categories.items():
            name, levels = display_name(category.node), layout.levels[v]
            if len(levels) == 1:
                finding = f"{name!r} is {levels[0]!r} in every row used"
                if not self.compiled.is_dotted(category):
                    raise DataError(f"{finding}, but a category needs two levels or more.")
                yield f"{finding}, so it has nothing to contrast."
            yield from near_duplicates(name, levels, category.kind)
        if not layout.width and not self.compiled.intercept:
            raise DataError("There is nothing to fit: no columns and no intercept.")
        if self.compiled.dot and layout.width > MAX_COLUMNS:
            yield from self._note_on_width(layout)

    def _note_on_subset(self, seen: RowsSeen) -> Iterator[str]:
        if (subset := self.compiled.roles.subset) is not None:
            yield f"The subset {subset!r} leaves out {seen.outside:,} of {seen.rows:,} rows."

    def _notes_on_times(self, seen: RowsSeen) -> Iterator[str]:
        for name in self.compiled.time_columns:
            origin = " since 1970-01-01 (UTC)" if self.compiled.kinds[name] == "date" else ""
            yield f"{name!r} is counted in {self.date_unit}{origin}."
        for name, (first, last) in seen.spans.items():
            notation = self.compiled.notations[name]
            if notation.years and (first.year < notation.years[0] or last.year > notation.years[1]):
                advice = century_advice(notation.date_format or "")
                raise DataError(f"The files disagree about the century of {name!r}. {advice}")
            yield f"The two-digit years of {name!r} were read as {first} to {last}."

    def _note_on_width(self, layout: Layout) -> Iterator[str]:
        named = {v for v, x in self.compiled.categories.items() if not self.compiled.is_dotted(x)}
        unasked = [
            0 if any(part.variable in named for part in term) else width
            for term, width in zip(layout.terms, layout.widths, strict=True)
        ]
        if sum(unasked) > MAX_COLUMNS and (most := max(unasked)) > 1:
            widest = layout.term_name(unasked.index(most))
            yield f"With '.' there are {layout.width:,} columns, {most:,} of them for {widest!r}."


def _moments(design: FormulaDesign, table: Table) -> Moments | None:
    return reduce(merged, map(batch_moments, design.read_table(table, observed=True)), None)


def _backtick_hint(formula: str, columns: Iterable[str]) -> str:
    unquoted = re.sub(r"`[^`]*`", "`", formula)
    for name in sorted(columns, key=len, reverse=True):
        needs_backticks = len(name) > 1 and quoted(name) != name and name in unquoted
        if needs_backticks and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted):
            return f"\nTo name the column {name!r}, put it in backticks: {quoted(name)!r}."
    return ""
