"""Several files, read one after another as one table."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from truefit.errors import DataError
from truefit.progress import progress
from truefit.tables.cell_table import CellTable
from truefit.tables.frames import LazyTable
from truefit.tables.names import require_columns
from truefit.tables.table import SAMPLE_ROWS, Batch, Kind

FileTable = CellTable | LazyTable
_MOST_NOTES = 8
_DTYPES: dict[Kind, type[pl.DataType]] = {"text": pl.String, "boolean": pl.Boolean}


class StackedTable:
    """Columns are matched by name. One that a file lacks is an error only if it is read."""

    def __init__(self, parts: Sequence[FileTable]) -> None:
        self._parts = parts
        self._models: dict[str, FileTable] = {}  # the first file with values in each column
        for part in parts:
            for name in part.kinds:
                model = self._models.setdefault(name, part)
                if _is_empty(model, name) and not _is_empty(part, name):
                    self._models[name] = part
        self.kinds = {name: part.kinds[name] for name, part in self._models.items()}
        self._date_dtypes = self._common_date_dtypes()

    def _common_date_dtypes(self) -> dict[str, pl.DataType]:
        """Dates must not count in days in one file and in seconds in the next."""
        dtypes: dict[str, pl.DataType] = {}
        for part in self._parts:
            if "date" in part.kinds.values():
                for name, dtype in part.sample().schema.items():
                    if part.kinds[name] == "date" and dtypes.get(name, pl.Date) == pl.Date:
                        dtypes[name] = dtype
        return dtypes

    @property
    def notes(self) -> Sequence[str]:
        notes = list(dict.fromkeys(note for part in self._parts for note in part.notes))
        if len(notes) <= _MOST_NOTES:
            return notes
        return [*notes[:_MOST_NOTES], f"There are {len(notes) - _MOST_NOTES:,} more such notes."]

    def sample(self) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        for part in self._parts:
            frame = part.sample()
            alike = [column for column in frame if self._agrees(part, column.name)]
            frames.append(self._aligned(pl.DataFrame(alike or None, height=frame.height), part, ()))
            if sum(map(len, frames)) >= SAMPLE_ROWS:
                break
        stacked = pl.concat(frames, how="diagonal_relaxed").head(SAMPLE_ROWS)
        blank = pl.Series([None] * stacked.height)
        return pl.DataFrame(
            {
                name: stacked.get_column(name, default=blank.cast(self._dtype(name)))
                for name in self.kinds
            }
        )

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        for part in self._parts:
            require_columns(columns, part.kinds, part.name)
            for name in columns:
                if name not in labels and not self._agrees(part, name):
                    raise DataError(
                        f"Column {name!r} is of kind {self.kinds[name]} in "
                        f"{self._models[name].name} but {part.kinds[name]} in {part.name}. "
                        "Correct it, or use factor(...) to treat the column as categories."
                    )
        with progress(f"Reading {len(self._parts):,} files", len(self._parts)) as update:
            for done, part in enumerate(self._parts):
                texts = [name for name in columns if self.kinds[name] == "text"]
                own_labels = {*labels, *(name for name in texts if _is_empty(part, name))}
                for frame, locate in part.batches(columns, own_labels):
                    yield Batch(self._aligned(frame, part, labels), locate)
                    update(done)

    def _agrees(self, part: FileTable, name: str) -> bool:
        return part.kinds[name] == self.kinds[name] or _is_empty(part, name)

    def _dtype(self, name: str) -> pl.DataType | type[pl.DataType]:
        return self._date_dtypes.get(name) or _DTYPES.get(self.kinds[name], pl.Float64)

    def _aligned(
        self, frame: pl.DataFrame, part: FileTable, labels: Collection[str]
    ) -> pl.DataFrame:
        return frame.with_columns(
            column.cast(self._dtype(column.name))
            for column in frame
            if column.name not in labels
            and (
                self.kinds[column.name] == "date"
                or part.kinds[column.name] != self.kinds[column.name]
            )
        )


def _is_empty(part: FileTable, name: str) -> bool:
    return isinstance(part, CellTable) and name in part.empty_columns
