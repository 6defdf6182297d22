"""Several files, read one after another as one table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce

import polars as pl

from truefit.base.errors import DataError
from truefit.base.progress import progress
from truefit.tables.columns.names import require_columns
from truefit.tables.columns.notation import Notations, merged_notations
from truefit.tables.files.schema import Schema
from truefit.tables.table import SAMPLE_ROWS, Batch, Kind, Table

_MOST_NOTES = 8
_DTYPES: dict[Kind, type[pl.DataType]] = {"text": pl.String, "boolean": pl.Boolean, "date": pl.Date}


class StackedTable(Table):
    """Columns are matched by name. One that a file lacks is an error only if it is read."""

    def __init__(self, parts: Sequence[Table], schema: Schema | None = None) -> None:
        """`schema` is that of all the files, if these are only some of them."""
        self._parts = parts
        self._schema = schema or reduce(Schema.merge, map(Schema.of, parts))
        self.kinds = self._schema.kinds
        self.notations = merged_notations(part.notations for part in parts)
        self.name, self.notes = parts[0].name if len(parts) == 1 else "the files", []
        if len(parts) > 1:
            self.follow(self.notations)
        self._gather_notes()

    def _gather_notes(self) -> None:
        self.notes[:] = few_notes(note for part in self._parts for note in part.notes)

    def follow(self, learnt: Notations) -> None:
        for part in self._parts:
            part.follow(learnt)

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        wanted, frames = list(names), list[pl.DataFrame]()
        for part in self._parts:
            own = [name for name in wanted if name in part.kinds]
            frame = pl.DataFrame(part.heads(own or list(part.kinds)[:1]))
            alike = [column for column in frame if self._agrees(part, column.name)]
            frames.append(self._aligned(pl.DataFrame(alike or None, height=frame.height), part, ()))
            if sum(map(len, frames)) >= SAMPLE_ROWS:
                break
        stacked = stack_samples(*frames)
        blank = pl.Series([None] * stacked.height)
        return {x: stacked.get_column(x, default=blank.cast(self._dtype(x))) for x in wanted}

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        for part in self._parts:
            require_columns(columns, part.kinds, part.name)
            for name in columns:
                if name not in labels and not self._agrees(part, name):
                    raise DataError(
                        f"Column {name!r} is of kind {self.kinds[name]} in "
                        f"{self._schema.headings[name].file} "
                        f"but {part.kinds[name]} in {part.name}. "
                        "If it holds categories, name it in text= (--text). If a word marks "
                        "missing values, give missing= (--missing)."
                    )
        with progress("Reading the files", len(self._parts)) as update:
            for done, part in enumerate(self._parts):
                texts = [name for name in columns if self.kinds[name] == "text"]
                own_labels = {*labels, *(name for name in texts if name in part.empty_columns)}
                for frame, locate in part.batches(columns, own_labels):
                    yield Batch(self._aligned(frame, part, labels), locate)
                    update(done)
        self._gather_notes()

    def _agrees(self, part: Table, name: str) -> bool:
        return part.kinds[name] == self.kinds[name] or name in part.empty_columns

    def _dtype(self, name: str) -> type[pl.DataType]:
        return _DTYPES.get(self.kinds[name], pl.Float64)

    def _aligned(self, frame: pl.DataFrame, part: Table, labels: Collection[str]) -> pl.DataFrame:
        return frame.with_columns(
            column.cast(self._dtype(column.name))
            for column in frame
            if column.name not in labels and part.kinds[column.name] != self.kinds[column.name]
        )


def stack_samples(*samples: pl.DataFrame) -> pl.DataFrame:
    alike = [pl.DataFrame(list(map(_stackable, x)) or None, height=x.height) for x in samples]
    return pl.concat(alike, how="diagonal_relaxed").head(SAMPLE_ROWS)


def _stackable(column: pl.Series) -> pl.Series:
    """Each part may have categories or a time zone of its own."""
    if isinstance(column.dtype, pl.Enum | pl.Categorical):
        return column.cast(pl.String).cast(pl.Categorical)
    if isinstance(column.dtype, pl.Datetime):
        return column.cast(pl.Datetime(column.dtype.time_unit))
    return column


def few_notes(all_notes: Iterable[str]) -> list[str]:
    notes = list(dict.fromkeys(all_notes))
    if len(notes) <= _MOST_NOTES:
        return notes
    return [*notes[:_MOST_NOTES], f"There are {len(notes) - _MOST_NOTES:,} more such notes."]
