"""A formula's observations with their groups' keys, for very many fits, in the fewest passes."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from truefit.base.errors import FormulaError
from truefit.base.rows import Dropped, Rows
from truefit.formula.cases import Reading
from truefit.formula.compiled import Roles
from truefit.formula.design import FormulaDesign
from truefit.formula.keys import KeyedRows, with_labels
from truefit.formula.layout import Layout, layout_of
from truefit.formula.learning import learn
from truefit.formula.screening import Screening
from truefit.tables.columns.values import Slice
from truefit.tables.parted import OnePart
from truefit.tables.table import Table


class Observations:
    """If the formula has nothing to learn from the rows, no pass is spent on learning it. `dropped`
    and the design's notes are then known only after a pass over the blocks."""

    def __init__(self, formula: str | None, table: Table, roles: Roles) -> None:
        self._formula, self._table, self._roles = formula, table, roles
        self._layout: Layout | None = None
        self._whole: Rows | None = None
        if found := _fixed_layout(formula, table, roles):
            self._layout, notes = found
            self._design, self.dropped = FormulaDesign(self._layout, {}, "days", notes), Dropped()
        else:
            self._design, rows, self.dropped, _ = learn(
                formula, table, **roles._asdict(), takes_rows=True
            )
            self._whole = rows if isinstance(rows, Rows) else None

    @property
    def design(self) -> FormulaDesign:
        return replace(self._design, notes=(*self._table.notes, *self._design.notes))

    def blocks(self) -> Iterator[Rows]:
        return self._read(self._table)

    def keyed_blocks(self, keys: Reading) -> Iterator[KeyedRows]:
        if self._whole or self._roles.ordering:  # lags read a column at a time
            return with_labels(self.blocks(), self._table, keys)
        shared = cast(Table, _SharedPass(self._table))
        return with_labels(self._read(shared), shared, keys)

    def _read(self, table: Table) -> Iterator[Rows]:
        if self._whole:
            yield self._whole
        elif not self._layout:
            yield from self._design.read_table(table, observed=True)
        else:
            used, incomplete, missing = 0, 0, Counter[str]()
            for cases, codes in self._design.coded_cases(table, observed=True):
                used, incomplete = used + cases.count, incomplete + cases.incomplete
                missing.update(cases.missing)
                yield self._layout.rows(cases, codes, observed=True)
            if not used:  # for its error, which says why
                learn(self._formula, self._table, **self._roles._asdict())
            causes = [name for name in (*table.kinds, *sorted(missing)) if name in missing]
            self.dropped = Dropped(incomplete, {name: missing[name] for name in causes})


def _fixed_layout(
    formula: str | None, table: Table, roles: Roles
) -> tuple[Layout, tuple[str, ...]] | None:
    """With the notes on it, if it does not depend on the rows."""
    if formula is None or roles.subset is not None or roles.ordering:
        return None
    with suppress(FormulaError):  # which learning will raise again, with advice
        compiled, notes = Screening(OnePart(table)).compile(formula, roles)
        if not (
            compiled.categories or compiled.transforms or compiled.time_columns or compiled.dot
        ):
            return layout_of(compiled, {}), (*notes, *compiled.notes)
    return None


class _SharedPass:
    """A table for two readers that go in step. The second gets the slices that the first has read,
    if those have its columns in the form that it wants."""

    def __init__(self, table: Table) -> None:
        self._table, self._unread = table, deque[Slice]()
        self._is_label: dict[str, bool] | None = None  # for each column of the first reader
        self._is_shared = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._table, name)

    def slices(self, columns: Sequence[str], labels: Collection[str]) -> Iterator[Slice]:
        is_label = {name: name in labels for name in columns}
        if self._is_label is None:
            self._is_label = is_label
            for part in self._table.slices(columns, labels):
                if self._is_shared:
                    self._unread.append(part._replace(columns=dict(part.columns)))
                yield part
        elif is_label.items() <= self._is_label.items():
            while self._unread:
                part = self._unread.popleft()
                yield part._replace(columns={name: part.columns[name] for name in columns})
        else:
            self._is_shared = False
            yield from self._table.slices(columns, labels)
