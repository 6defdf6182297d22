"""The passes over a table that learn a formula's transforms and levels, and summarise its rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from truefit.errors import DataError, FormulaError
from truefit.formula import dates
from truefit.formula.blocks import Block, read_blocks
from truefit.formula.design import FormulaDesign
from truefit.formula.layout import Layout
from truefit.formula.levels import Numbering, near_duplicates
from truefit.formula.model import Model, Roles, display_name
from truefit.formula.screening import Screening
from truefit.formula.syntax import quoted
from truefit.formula.transforms import Recurrence, RecurrenceLearner
from truefit.moments import MAX_COLUMNS, Moments, summarise
from truefit.rows import Dropped, Rows
from truefit.tables.table import Table

MAX_DESIGN_COLUMNS = 5_000_000


class Learnt(NamedTuple):
    design: FormulaDesign
    moments: Moments | None  # None if the design is too wide for a summary
    dropped: Dropped


def learn(
    formula: str | None,
    table: Table,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: Sequence[str] = (),
) -> Learnt:
    """Learn a formula from a table. With no formula, the last column is fitted on the others."""
    roles, screening = Roles(weights, frequencies, tuple(cluster)), Screening(table)
    roles.check(table.kinds)
    formula = screening.default_formula(roles) if formula is None else formula
    if not isinstance(formula, str):
        raise FormulaError(f"A formula is text such as 'y ~ x', not {type(formula).__name__}.")
    try:
        model = screening.model(formula, roles)
    except FormulaError as error:
        raise FormulaError(f"{error}{_backtick_hint(formula, table.kinds)}") from None
    date_unit = "days"
    while True:
        try:
            return _Learner(model, table, date_unit).learn([*screening.notes, *model.notes])
        except _NeedsShorterUnit as found:  # nearly always in the first block
            date_unit = found.args[0]


class _NeedsShorterUnit(Exception):
    """The dates need a shorter unit to stay whole numbers, so learning must start again."""


class _Learner:
    def __init__(self, model: Model, table: Table, date_unit: str) -> None:
        self.model, self.table, self.date_unit = model, table, date_unit
        self.recurrences: dict[str, Recurrence] = {}
        self.numberings = {v: Numbering(x.kind) for v, x in model.categories.items()}
        self.dropped = Dropped(0, {})

    def learn(self, notes: list[str]) -> Learnt:
        self._refuse_too_wide()
        for stage in sorted({x.operand.stage for x in self.model.transforms.values()}):
            self._learn_transforms(stage)
        summary = self._learn_levels()
        orders = {v: x.order(self.numberings[v]) for v, x in self.model.categories.items()}
        levels = {
            v: tuple(self.numberings[v].labels().gather(order)) for v, order in orders.items()
        }
        layout = Layout(self.model, levels)
        design = FormulaDesign(
            layout, self.recurrences, self.date_unit, (*notes, *self._notes(layout))
        )
        moments = None
        if summary is None and layout.width <= MAX_COLUMNS:
            for rows in design.read_table(self.table, observed=True):
                moments = _added(moments, rows)
        elif summary:
            moments, full = summary
            moments = moments.take(layout.positions_in(full, orders)) if orders else moments
        return Learnt(design, moments, self.dropped)

    def _blocks(self) -> Iterator[Block]:
        """One pass over the blocks that hold any rows."""
        used, incomplete, missing = 0, 0, Counter[str]()
        date_columns = self.model.date_columns
        for block in read_blocks(self.table, self.model.reading(self.date_unit, observed=True)):
            used, incomplete = used + block.count, incomplete + block.incomplete
            missing += block.missing
            if block.count:
                for name in date_columns:
                    if (
                        unit := dates.whole_unit(block.labels(name), self.date_unit)
                    ) != self.date_unit:
                        raise _NeedsShorterUnit(unit)
                yield block
        self.dropped = Dropped(incomplete, {n: missing[n] for n in self.table.kinds if missing[n]})
        if not used:
            causes = [f"{name!r} is missing in {n:,}" for name, n in missing.most_common(3)]
            causes += [f"any with {name!r} of 0 are left out" for name in self.model.roles.counts]
            raise DataError(
                f"There are no rows to fit: {'; '.join(causes) or 'the data is empty'}."
            )

    def _learn_transforms(self, stage: int) -> None:
        transforms = [x for x in self.model.transforms.values() if x.operand.stage == stage]
        learners = [RecurrenceLearner(transform.degree) for transform in transforms]
        for block in self._blocks():
            with np.errstate(all="ignore"):
                for transform, learner in zip(transforms, learners, strict=True):
                    learner.add(
                        transform.operand.evaluate(block, self.recurrences), block.frequencies
                    )
        for (call, _, degree), learner in zip(transforms, learners, strict=True):
            if not learner.recurrence.reaches(degree):
                raise DataError(
                    f"{call.text!r} needs {degree + 1} or more different values among the rows "
                    "used, within the range of floating point."
                )
            self.recurrences[call.text] = learner.recurrence

    def _learn_levels(self) -> tuple[Moments, Layout] | None:
        """Summarises the rows in the same pass, with a column for every level, if those fit."""
        moments, full = None, self._layout_so_far(every_level=True)
        for block in self._blocks():
            codes = {
                v: self.numberings[v].codes(category.labels(block, self.recurrences))
                for v, category in self.model.categories.items()
            }
            if any(x.count > len(full.levels[v]) for v, x in self.numberings.items()):
                self._refuse_too_wide()
                earlier, full = full, self._layout_so_far(every_level=True)
                if moments is not None and full.width <= MAX_COLUMNS:
                    unmoved = {v: np.arange(x.count) for v, x in self.numberings.items()}
                    moments = moments.take(full.positions_in(earlier, unmoved))
            if full.width <= MAX_COLUMNS:
                rows = full.rows(block, self.recurrences, codes, observed=True)
                moments = _added(moments, rows)
        return (moments, full) if moments is not None and full.width <= MAX_COLUMNS else None

    def _layout_so_far(self, *, every_level: bool) -> Layout:
        # Only the number of levels matters until they are all known and sorted.
        levels = {v: [""] * numbering.count for v, numbering in self.numberings.items()}
        return Layout(self.model, levels, every_level=every_level)

    def _refuse_too_wide(self) -> None:
        layout = self._layout_so_far(every_level=False)
        if layout.width > MAX_DESIGN_COLUMNS:
            widest = max(layout.widths)
            name = layout.term_name(layout.widths.index(widest))
            cause = f" The term {name!r} makes {widest:,} or more." if widest > 1 else ""
            raise FormulaError(
                f"The formula makes more than the limit of {MAX_DESIGN_COLUMNS:,} columns.{cause}"
            )

    def _notes(self, layout: Layout) -> Iterator[str]:
        for v, category in self.model.categories.items():
            node, levels = category.node, layout.levels[v]
            name = display_name(node)
            if len(levels) == 1:
                finding = f"{name!r} is {levels[0]!r} in every row used"
                if node.form != "name" or name not in self.model.dot:
                    raise DataError(f"{finding}, but a category needs two levels or more.")
                yield f"{finding}, so it has nothing to contrast."
            yield from near_duplicates(name, levels)
        if not layout.width and not self.model.intercept:
            raise DataError("There is nothing to fit: no columns and no intercept.")
        for name in self.model.date_columns:
            yield f"{name!r} is counted in {self.date_unit} since 1970-01-01 (UTC)."


def _added(moments: Moments | None, rows: Rows) -> Moments:
    return summarise(rows) if moments is None else moments.merge(summarise(rows))


def _backtick_hint(formula: str, columns: Iterable[str]) -> str:
    unquoted = re.sub(r"`[^`]*`", "`", formula)
    for name in sorted(columns, key=len, reverse=True):
        needs_backticks = len(name) > 1 and quoted(name) != name and name in unquoted
        if needs_backticks and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted):
            return f"\nTo name the column {name!r}, put it in backticks: {quoted(name)!r}."
    return ""
