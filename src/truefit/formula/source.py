"""A formula on a table in this process, as a source for a fit."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from truefit.base.partitions import Local
from truefit.base.rows import Rows
from truefit.formula.compiled import Roles
from truefit.formula.learning import learn
from truefit.model.source import Source
from truefit.moments import Moments
from truefit.moments.rereading import RereadRows
from truefit.tables.table import Table


class TableSource(Source):
    """Making one learns the design, and sums the rows unless they are few or too wide."""

    def __init__(self, formula: str | None, table: Table, roles: Roles) -> None:
        design, found, self.dropped, _ = learn(formula, table, **roles._asdict(), takes_rows=True)
        # Some of the reader's notes arise only during the pass.
        self._design = replace(design, notes=(*table.notes, *design.notes))
        self.designs, self._table, self._roles = [self._design], table, roles
        self.tables = Local(lambda: [table])
        self._found = RereadRows(found) if isinstance(found, Rows) else found

    def sum_moments(self) -> Moments:
        self._design.require_effects()
        assert self._found
        return self._found.first() if isinstance(self._found, RereadRows) else self._found.centred()

    @property
    def exact_moments(self) -> Callable[[], Moments] | None:
        return self.reread.exact if self.reread else None

    @property
    def reread(self) -> RereadRows | None:
        return self._found if isinstance(self._found, RereadRows) else None

    def blocks(self) -> Iterable[Rows]:
        return self._design.read((self._table,), observed=True, clusters=bool(self._roles.cluster))
