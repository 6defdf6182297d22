"""What a table's columns hold, once the text among them has been looked into."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from truefit.base.errors import DataError, FormulaError
from truefit.formula import text_columns
from truefit.formula.expressions import unknown_column
from truefit.tables.columns.cells import CODES_NOTE, CellReader, notes_on
from truefit.tables.columns.kinds import are_measurements, choose_reader
from truefit.tables.columns.notation import PLAIN
from truefit.tables.parted import PartedTable

_LEVELS_JUDGED = 1000  # at each end of their order, where marks sort


class Columns:
    """Text may hold numbers, dates or truth values. Only the columns asked about are read."""

    def __init__(self, table: PartedTable) -> None:
        self._table = table
        self.kinds, self.notations = dict(table.kinds), dict(table.notations)
        self.appearances: dict[str, text_columns.Appearance] = {}
        self._readers: dict[str, CellReader] = {}
        for name, notation in self.notations.items():
            if notation.is_verbatim:
                if name not in self.kinds:
                    raise FormulaError(f"In the option text: {unknown_column(name, self.kinds)}")
                self.kinds[name] = "text"
        self._require_dates()

    def look_into(
        self, names: Iterable[str], computed: Collection[str], declared: Collection[str] = ()
    ) -> None:
        """`computed` columns are needed as numbers, and `declared` ones only as categories."""
        usages = {
            name: text_columns.Usage(self.notations.get(name, PLAIN), name in computed)
            for name in names
            if self.kinds.get(name) == "text" and name not in self.appearances
        }
        found = self._ask(usages)
        self.appearances |= found
        for name, (reader, _) in found.items():
            if name in computed and self.notations.get(name, PLAIN).codes:
                codes = CellReader("number", self.notations[name], remarks={CODES_NOTE: None})
                self._adopt(name, codes)
            elif name in declared:
                # Only the marks among plain numbers matter. Any other text serves as it stands.
                if reader and reader.kind == "number" and reader.notation.decimal is None:
                    self.kinds[name], self.notations[name] = "number", reader.stated
            elif reader:
                if not reader.is_settled and reader.dates:
                    cells = self._table.parts([name]).fold(
                        partial(text_columns.spread_cells, name), operator.add
                    )
                    reader = choose_reader(cells, *usages[name])
                self._adopt(name, reader)

    def reconsider(self, levels: Mapping[str, Sequence[str]]) -> bool:
        """Whether any text that passed for categories has, over all the rows, proved not to be."""
        changed = False
        for name in self._readers.keys() & levels.keys():
            labels = levels[name]
            if len(labels) > 2 * _LEVELS_JUDGED:
                labels = [*labels[:_LEVELS_JUDGED], *labels[-_LEVELS_JUDGED:]]
            if self.kinds[name] == "text" and are_measurements(labels):
                reader = choose_reader(labels, self.notations.get(name, PLAIN), False)
                if reader.kind != "text":
                    self._adopt(name, reader)
                    changed = True
        return changed

    def notes(self, used: Collection[str]) -> list[str]:
        return notes_on({name: x for name, x in self._readers.items() if name in used})

    def _ask(self, usages: Mapping[str, text_columns.Usage]) -> dict[str, text_columns.Appearance]:
        if not usages:
            return {}
        return self._table.on_sample(usages, partial(text_columns.appearances, usages))

    def _require_dates(self) -> None:
        """A format that was given for a frame's text must suit some of it."""
        usages = {
            name: text_columns.Usage(notation, False)
            for name, notation in self.notations.items()
            if notation.date_format and self.kinds.get(name) == "text"
        }
        readers = [appearance.reader for appearance in self._ask(usages).values()]
        if readers and not any(x and x.dates and not x.dates.is_inferred for x in readers):
            format = next(iter(usages.values())).stated.date_format
            raise DataError(f"No column of text has dates like {format!r}.")

    def _adopt(self, name: str, reader: CellReader) -> None:
        self._readers[name] = reader
        if reader.kind != "text":
            self.kinds[name], self.notations[name] = reader.kind, reader.notation
