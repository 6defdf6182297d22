"""Stata, SPSS and SAS files, read in chunks by pyreadstat."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from truefit.base.errors import DataError, listed
from truefit.tables.columns.notation import PLAIN
from truefit.tables.failures import reading
from truefit.tables.files.input_file import InputFile
from truefit.tables.files.stored import StoredTable
from truefit.tables.frames.memory import BATCH_CELLS
from truefit.tables.options import ReadOptions
from truefit.tables.table import SAMPLE_ROWS, Batch, add_note

_CHUNK_CELLS = BATCH_CELLS // 2  # each is a Python object for a while


class Format(NamedTuple):
    program: str
    start: bytes  # a pattern
    function: str


_FORMATS = (
    Format("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", "read_dta"),
    Format("SPSS", rb"\$FL[23]@\(#\)", "read_sav"),
    Format("SPSS", rb"(?s).{40}ASCII SPSS PORT FILE", "read_por"),
    Format("SAS", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    Format("SAS", rb"HEADER RECORD\*{7}LIB", "read_xport"),
)


def format_of(start: bytes) -> Format | None:
    return next((each for each in _FORMATS if re.match(each.start, start)), None)


class ReadstatTable(StoredTable):
    """A column whose every code has a label is a category, and any other keeps its numbers."""

    def __init__(self, file: InputFile, form: Format, options: ReadOptions) -> None:
        try:
            import pyreadstat
        except ImportError:
            raise DataError(
                f"{file.name} is a {form.program} file, which needs pyreadstat: "
                "pip install 'truefit[readstat]'"
            ) from None
        self.inputs, self._stored = [file], file.decompressed()
        self._function = vars(pyreadstat)[form.function]
        self._failures = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError
        self._name, self._options = f"{file.name} as a {form.program} file", options
        first, about = self._read(row_limit=1)
        self._length = about.number_rows
        self._dtypes = dict(first.schema)
        for name, stored in about.readstat_variable_types.items():
            if stored == "float" and self._dtypes[name] in (pl.Float64, pl.Null):
                self._dtypes[name] = pl.Float32()  # so that its rounding is known
        self._labels = {
            name: {code: label for code, label in labels.items() if not isinstance(code, str)}
            for name, labels in about.variable_value_labels.items()
            if name in self._dtypes
        }
        self._levels = self._survey()
        dtypes = self._dtypes | {name: pl.Enum(x.values()) for name, x in self._levels.items()}
        # pandas writes its index first, as whole numbers with no label.
        first_column = about.column_names[0], about.column_labels[0]
        has_index = first_column == ("index", None) and self._dtypes["index"].is_integer()
        index = ["index"] if has_index else []
        super().__init__(pl.LazyFrame(schema=dtypes), file.name, options, index)
        self.notations = {**self.notations} | {
            name: self.notations.get(name, PLAIN)._replace(
                codes=tuple((label, str(code)) for code, label in levels.items())
            )
            for name, levels in self._levels.items()
        }

    def length(self) -> int:
        return min(self._length or 0, self._options.rows or self._length or 0)

    def heads(self, names: Iterable[str]) -> Mapping[str, pl.Series]:
        count = min(SAMPLE_ROWS, self._options.rows or SAMPLE_ROWS)
        sample = self._converted(self._read(row_limit=count)[0])
        return {name: sample[name] for name in names}

    def batches(self, columns: Sequence[str], labels: Collection[str] = ()) -> Iterator[Batch]:
        for name in columns:
            if self._labels.get(name) and self.kinds[name] == "number":
                codes = [f"{code:g}: {label}" for code, label in self._labels[name].items()]
                add_note(
                    self.notes,
                    f"Only some values of {name!r} have labels ({listed(codes, 3)}), so it holds "
                    "numbers. If those mean no answer, name their codes in missing= (--missing).",
                )
        return super().batches(columns, labels)

    def _frames(self, query: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
        return map(self._converted, self._chunks(query.collect_schema().names()))

    def _survey(self) -> dict[str, dict[float, str]]:
        """The levels of the fully labelled columns. Those that start empty get their dtypes."""
        codes = {name: set[float]() for name, labels in self._labels.items() if labels}
        empty = [name for name, dtype in self._dtypes.items() if dtype == pl.Null]
        for chunk in self._chunks([*{*codes, *empty}]) if codes or empty else ():
            for column in chunk:
                name = column.name
                if self._dtypes[name] == pl.Null:
                    self._dtypes[name] = column.dtype
                if name in codes:
                    found = (
                        column.drop_nulls().unique() if column.dtype.is_numeric() else column[:0]
                    )
                    codes[name] |= {code for code in found if not self._is_mark(code)}
                    if not codes[name] <= self._labels[name].keys():
                        del codes[name]
            if not codes and pl.Null not in self._dtypes.values():
                break
        # Unused codes too, so that files with the same labels have the same order of levels.
        return {
            name: _distinct({c: x for c, x in self._labels[name].items() if not self._is_mark(c)})
            for name, used in codes.items()
            if used
        }

    def _is_mark(self, code: float) -> bool:
        return f"{code:.15g}" in (self._options.missing or ())

    def _chunks(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        start, step, most = 0, max(_CHUNK_CELLS // len(columns), 1), self._options.rows
        while count := step if most is None else min(step, most - start):
            chunk, _ = self._read(usecols=columns, row_offset=start, row_limit=count)
            if chunk.height:
                yield chunk.select(pl.nth(chunk.columns.index(name)) for name in columns)
            if chunk.height < count:
                return
            start += count

    def _read(self, **extent: Any) -> tuple[pl.DataFrame, Any]:
        if self._options.encoding:
            extent["encoding"] = self._options.encoding
        with reading(self._name, *self._failures), self._stored.open() as (stream, _):
            return self._function(self._stored.path or stream, output_format="polars", **extent)

    def _converted(self, chunk: pl.DataFrame) -> pl.DataFrame:
        def converted(column: pl.Series) -> pl.Series:
            if levels := self._levels.get(column.name):
                codes, enum = [float(code) for code in levels], pl.Enum(levels.values())
                return column.cast(pl.Float64).replace_strict(
                    codes, list(levels.values()), default=None, return_dtype=enum
                )
            column = column.cast(self._dtypes[column.name])
            return column.replace("", None) if column.dtype == pl.String else column

        return pl.DataFrame(list(map(converted, chunk)))


def _distinct(labels: Mapping[float, str]) -> dict[float, str]:
    """In the order of the codes, which are added to labels that would not tell them apart."""
    names = {code: labels[code].strip() for code in sorted(labels)}
    counts = Counter(names.values())
    return {
        code: name if name and counts[name] == 1 else f"{name} ({code:.15g})".strip()
        for code, name in names.items()
    }
