"""Files as a table that only the workers open. The client need not be able to see them."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from truefit.backends.dask.graphs import DaskPartitions
from truefit.backends.dask.parted import DaskTable
from truefit.base.errors import DataError
from truefit.base.paths import matches
from truefit.tables.columns.notation import Notations, merged_notations
from truefit.tables.files import sections
from truefit.tables.files.input_file import InputFile, Stamp
from truefit.tables.files.parquet import ParquetTable
from truefit.tables.files.schema import Schema
from truefit.tables.files.stacked import StackedTable
from truefit.tables.opening import open_file
from truefit.tables.options import ReadOptions
from truefit.tables.text.table import TextTable

# A section is worth a task's overhead, and is no great loss if its worker dies.
LEAST_SECTION_BYTES, MOST_SECTION_BYTES = 2**24, 2**30
_SECTIONS_A_THREAD = 4


class _Piece(NamedTuple):
    path: Path
    stamp: Stamp
    section: Any = None  # or the whole file


class _Plan(NamedTuple):
    """How to cut one file."""

    path: Path
    stamp: Stamp
    row_sections: Sequence[list[sections.Span]] = ()
    line_spans: Sequence[sections.Span] = ()
    encoding: str | None = None


class _Survey(NamedTuple):
    schema: Schema
    plans: list[_Plan]
    notes: dict[str, None]
    notations: Notations

    def merge(self, later: "_Survey") -> "_Survey":
        schema = self.schema.merge(later.schema)
        notations = merged_notations((self.notations, later.notations))
        return _Survey(schema, self.plans + later.plans, self.notes | later.notes, notations)


class FilesTable(DaskTable):
    def __init__(self, patterns: Sequence[str], options: ReadOptions, client: Any) -> None:
        self._client = client
        # A worker's own folder could hold other files of the same names.
        patterns = [os.path.join(os.getcwd(), os.path.expanduser(each)) for each in patterns]
        [(paths, total)] = DaskPartitions.of([patterns], client).gather(_find)
        threads = max(sum(client.nthreads().values()), 1)
        size = total // (threads * _SECTIONS_A_THREAD)
        size = min(max(size, LEAST_SECTION_BYTES), MOST_SECTION_BYTES)
        files = DaskPartitions.of(paths, client)
        schema, plans, notes, self.notations = files.fold(
            partial(_survey, options, size), _Survey.merge
        )
        self.kinds, self._open = schema.kinds, partial(_open, options, schema)
        self._files = [_Piece(plan.path, plan.stamp) for plan in plans]
        self.notes = list(notes)
        self._pieces = self._cut(plans)

    def parts(self, columns: Collection[str]) -> DaskPartitions:
        return DaskPartitions.of(self._pieces, self._client).expanded(self._open)

    def heads(self) -> DaskPartitions:
        return DaskPartitions.of(self._files, self._client).expanded(self._open)

    def _cut(self, plans: Sequence[_Plan]) -> list[_Piece]:
        jobs = [(plan.path, span, plan.encoding) for plan in plans for span in plan.line_spans]
        scans = iter(DaskPartitions.of(jobs, self._client).gather(_scan) if jobs else ())
        pieces, notes = [], list[str]()
        for path, stamp, row_sections, spans, _ in plans:
            own = list(islice(scans, len(spans)))
            cut: Sequence[Any] = row_sections or sections.text_sections(spans, own, notes)
            pieces += [_Piece(path, stamp, section) for section in cut or [None]]
        self.notes = [*self.notes, *notes]
        return pieces


def _find(patterns: Sequence[str]) -> tuple[list[Path], int]:
    try:
        paths = [path for pattern in patterns for path in matches(pattern)]
    except DataError as error:
        raise DataError(f"{error} Dask's workers look for the files, not the client.") from None
    if pipe := next((path for path in paths if not path.is_file()), None):
        raise DataError(f"{str(pipe)!r} is not a regular file, so workers cannot share it.")
    return paths, sum(path.stat().st_size for path in paths)


def _survey(options: ReadOptions, size: int, path: Path) -> _Survey:
    source = InputFile(path)
    table, plan = open_file(source, options), _Plan(path, source.stamp)
    may_be_cut = options.rows is None  # as only a reader that starts at the top can count rows
    if may_be_cut and isinstance(table, TextTable):
        spans = sections.line_spans(source, size, table.encoding)
        plan = plan._replace(line_spans=spans, encoding=table.encoding)
    elif may_be_cut and isinstance(table, ParquetTable) and source.is_stored_plainly():
        plan = plan._replace(row_sections=sections.row_group_sections(source, size))
    return _Survey(Schema.of(table), [plan], dict.fromkeys(table.notes), table.notations)


def _scan(job: tuple[Path, sections.Span, str | None]) -> sections.Scan | None:
    path, span, encoding = job
    return sections.scan(InputFile(path), span, encoding)


def _open(options: ReadOptions, schema: Schema, piece: _Piece) -> list[StackedTable]:
    source = InputFile(piece.path, piece.stamp)
    with source.unchanged():
        table: Any = open_file(source, options)
    return [
        StackedTable([table if piece.section is None else table.section(piece.section)], schema)
    ]
