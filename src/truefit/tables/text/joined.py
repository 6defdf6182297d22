"""The rows of several files as one chunk, and which files may mean something else alone."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from truefit.tables.columns.cells import ZEROS_NOTE, CellReader, is_value, stripped
from truefit.tables.columns.kinds import choose_readers, is_two_capitals, may_hold_values
from truefit.tables.columns.notation import Notation
from truefit.tables.failures import StrayValue
from truefit.tables.options import ReadOptions
from truefit.tables.text.lines import Chunk
from truefit.tables.text.records import Records, spellings
from truefit.tables.text.table import TextTable
from truefit.tables.totals.excerpt import Excerpt
from truefit.tables.totals.screening import may_hold_totals
from truefit.tables.totals.search import find_totals

_EDGE_ROWS = 8
_DOUBTFUL = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"


class JoinedFiles:
    """Read by the rules of a `model` file. Each test gives a truth value for each file."""

    def __init__(
        self, model: TextTable, chunk: Chunk, records: Records, bounds: np.ndarray
    ) -> None:
        """File i has the records from bounds[i] to bounds[i + 1], and at least one."""
        self._model, self._chunk, self.records, self.bounds = model, chunk, records, bounds
        self._values: dict[str, pl.Series] = {}

    @classmethod
    def of(
        cls,
        model: TextTable,
        bodies: Sequence[Chunk],
        columns: Sequence[str],
        labels: Collection[str],
    ) -> "JoinedFiles | None":
        """None unless every line is a sound row, and each file starts a record."""
        starts = np.cumsum([0, *(body.line_count for body in bodies)])
        chunk = Chunk(b"".join(body.text for body in bodies), 0, int(starts[-1]))
        records = model.split(chunk, columns, labels)
        if records is None or records.unfinished:
            return None
        bounds = starts
        if len(records.lines) < chunk.line_count:
            lines = np.append(records.lines, chunk.line_count)
            if (lines[bounds := np.searchsorted(lines, starts)] != starts).any():
                return None
        joined = cls(model, chunk, records, bounds)
        with suppress(StrayValue):
            joined._values = {x: model.readers[x].read(joined._field(x)) for x in columns}
            return joined
        return None

    def frame(self, columns: Sequence[str], labels: Collection[str]) -> pl.DataFrame:
        values = {name: self._values[name] for name in columns}
        for name in values.keys() & labels:
            values[name] = self._model.readers[name].read(self._field(name), label=True)
        return pl.DataFrame(values or None, height=self.bounds[-1])

    def _field(self, name: str) -> pl.Series:
        return self.records.fields[self._model.layout.positions[name]]

    def _any(self, by_row: pl.Series) -> np.ndarray:
        return np.logical_or.reduceat(by_row.fill_null(False).to_numpy(), self.bounds[:-1])

    def _first_rows(self) -> np.ndarray:
        """By file. A short one's last row is repeated."""
        return np.minimum(self.bounds[:-1, None] + np.arange(_EDGE_ROWS), self.bounds[1:, None] - 1)

    def have_other_rows(self, summed: Sequence[str]) -> np.ndarray:
        """Whether there may be rows that are no observations: totals, headers or blanks."""
        numbers = np.array([self._values[name].to_numpy() for name in summed], float)
        starts, stops = self.bounds[:-1], self.bounds[1:]
        found = np.isnan(numbers[:, [starts, stops - 1]]).all(axis=0).any(axis=0)
        if len(summed) < list(self._model.kinds.values()).count("number"):
            # Totals that leave these columns blank may fill others.
            edges = [starts, *(np.maximum(stops - 1 - up, starts) for up in range(_EDGE_ROWS))]
            found |= (np.isnan(numbers[:, edges]).mean(axis=0) > 0.5).any(axis=0)
        top, places = numbers[:, starts].T, [self._model.layout.positions[x] + 1 for x in summed]
        are_years = (top >= 1900) & (top < 2100) & (top % 1 == 0) | np.isnan(top)
        found |= (are_years.all(axis=1) | (top == places).all(axis=1)) & (len(summed) > 1)
        for file in np.flatnonzero(may_hold_totals(numbers, self.bounds) & ~found):
            start, stop = self.bounds[file : file + 2].tolist()
            labels = [self.records.fields[i][start:stop] for i in self._model.label_positions]
            texts = [label.cast(pl.String) for label in labels]
            excerpt = Excerpt.of(np.arange(start, stop), numbers[:, start:stop], texts)
            found[file] = bool(find_totals(excerpt))
        return found

    def are_written_otherwise(self, columns: Collection[str], options: ReadOptions) -> np.ndarray:
        """Whether a column's own values may show another kind or notation, or leave it in doubt."""
        found, unclear = np.zeros(len(self.bounds) - 1, bool), []
        for name, values in self._values.items():
            reader, field = self._model.readers[name], self._field(name)
            if reader.kind == "number" and not field.dtype.is_float():
                found |= self._have_other_numerals(field, reader)
            elif name not in columns:
                continue
            elif reader.kind == "number" and not self._show_decimal_mark(values).all():
                unclear.append(name)
            elif reader.kind == "text" and not reader.stated.is_verbatim:
                found |= self._have_other_kind(values, options)
            elif reader.dates and reader.dates.needs_showing:
                found |= ~self._any(values.dt.day() > 12)
        if unclear and (records := self._model.split(self._chunk, unclear, unclear)) is None:
            return np.ones_like(found)
        for name in unclear:
            field = records.fields[self._model.layout.positions[name]]
            found |= self._have_other_numerals(field, self._model.readers[name])
        return found

    def _show_decimal_mark(self, floats: pl.Series) -> np.ndarray:
        """Whether one of the first numbers has a fraction that cannot be thousands."""
        sizes = np.abs(np.nan_to_num(floats.to_numpy()[self._first_rows()], posinf=0, neginf=0))
        is_plain = (sizes < 1) | (sizes >= 1000) | (sizes.round(3) != sizes)
        return (is_plain & (sizes % 1 > 0)).any(axis=1)

    def _have_other_numerals(self, cells: pl.Series, reader: CellReader) -> np.ndarray:
        """With another mark, as 1.060 where nothing shows the decimal one, or as codes."""
        decimal = reader.decimal or "."
        odd = [] if ZEROS_NOTE in reader.remarks else [r"^\s*0[0-9]"]
        if not reader.stated.decimal:
            odd.append(f"[0-9][{'.,'.replace(decimal, '')}]")
        found = self._any(cells.str.contains("|".join(odd) or "a^"))
        has_mark = cells.str.contains(decimal, literal=True)
        if reader.stated.decimal or not has_mark.any():
            return found
        is_doubtful = cells.str.contains(_DOUBTFUL)
        in_doubt = self._any(is_doubtful) & ~self._any(has_mark & ~is_doubtful)
        if reader.is_guessed:  # as it would be again, but for whole numbers among them
            in_doubt &= self._any(~has_mark)
        return found | in_doubt

    def _have_other_kind(self, labels: pl.Series, options: ReadOptions) -> np.ndarray:
        words = spellings(labels).drop_nulls().unique().to_list()
        found = np.zeros(len(self.bounds) - 1, bool)
        if may_hold_values(words, Notation.of(options)):
            texts = labels.cast(pl.String)
            for file in np.flatnonzero(self._any(texts.is_in(list(filter(is_value, words))))):
                cells = {"": stripped(texts[slice(*self.bounds[file : file + 2].tolist())])}
                found[file] = choose_readers(cells, options, None)[""].kind != "text"
        if labels.has_nulls() and (codes := list(filter(is_two_capitals, words))):
            has_words = self._any(~labels.cast(pl.String).is_in(codes))
            found |= self._any(labels.is_null()) & ~has_words  # where NA may be a code too
        return found
