"""The keys of groups: reading their columns, and numbering them across any number of blocks."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError, FormulaError
from truefit.base.rows import Rows
from truefit.formula.cases import Reading, meant_slices
from truefit.formula.columns import Columns
from truefit.formula.expressions import unknown_column
from truefit.formula.levels import LevelEncoder
from truefit.kernels.bulk.codes import find_firsts
from truefit.sources.frames import frame_columns
from truefit.sources.labels import IntegerEncoder
from truefit.tables import open_table
from truefit.tables.columns.notation import PLAIN, Notations
from truefit.tables.columns.numerals import has_leading_zero
from truefit.tables.columns.values import as_series, kind_of, plain
from truefit.tables.parted import OnePart
from truefit.tables.table import Kind, Table

Labels = Sequence[pl.Series]  # a column for each part of the key


class KeyedRows(NamedTuple):
    rows: Rows
    labels: Labels  # of the input's rows, also those that were left out
    incomplete: np.ndarray | None = None  # which of those lacked a value, if that is known


def label_reading(names: Iterable[str], kinds: Mapping[str, Kind], notations: Notations) -> Reading:
    columns = dict.fromkeys(names, False)
    for name in columns:
        if name not in kinds:
            raise FormulaError(unknown_column(name, kinds))
    own = {name: notations[name] for name in columns if name in notations}
    return Reading(columns, {name: kinds[name] for name in columns}, "days", 0, notations=own)


def time_reading(names: Collection[str], table: Table) -> Reading:
    """Text that spells dates or numbers is read as those."""
    (columns := Columns(OnePart(table))).look_into(names, computed=names)
    reading = label_reading(names, columns.kinds, columns.notations)
    return reading._replace(columns={name: kind != "text" for name, kind in reading.kinds.items()})


def given_labels(given: Any, option: str, name: str) -> Table:
    """From a column of labels, or several: a frame, a dict, a matrix or a list of columns."""
    if isinstance(given, str):
        raise DataError(f"With X and y, {option} holds a value for each row, not a column's name.")
    if frame_columns(given) is not None:
        return open_table(given)
    is_list = isinstance(given, list | tuple)
    if is_list and len(given) and np.ndim(given[0]) and not isinstance(given[0], tuple):
        columns = list(given)
    else:
        shape = np.ndim(given[:1] if is_list else given)
        if shape not in (1, 2):
            raise DataError(f"With X and y, {option} holds a value for each row.")
        columns = [given] if shape == 1 else list(zip(*given, strict=True) if is_list else given.T)
    names = [getattr(column, "name", None) for column in columns]
    if not all(isinstance(own, str) and own for own in names) or len(set(names)) < len(names):
        names = [name] if len(columns) == 1 else [f"{name}{k}" for k in range(len(columns))]
    return open_table(dict(zip(names, columns, strict=True)))


def with_labels(blocks: Iterable[Rows], table: Table, reading: Reading) -> Iterator[KeyedRows]:
    """Blocks that cover a table's rows in order, with their labels."""
    parts = (_series(part.columns) for part in meant_slices(table, reading))
    waiting: Labels = []
    for rows in blocks:
        height = rows.height
        while not waiting or len(waiting[0]) < height:
            if (more := next(parts, None)) is None:
                raise DataError("The data changed between two readings.")
            waiting = list(map(_joined, waiting, more)) if waiting and len(waiting[0]) else more
        yield KeyedRows(rows, [column[:height] for column in waiting])
        waiting = [column[height:] for column in waiting]


def whole_labels(table: Table, reading: Reading) -> Labels:
    parts = [_series(part.columns) for part in meant_slices(table, reading)]
    return [functools.reduce(_joined, column) for column in zip(*parts, strict=True)]


def _series(columns: Mapping[str, Any]) -> Labels:
    series = [as_series(values).alias("") for values in columns.values()]
    return [own.fill_nan(None) if own.dtype.is_float() else own for own in series]


def _joined(first: pl.Series, second: pl.Series) -> pl.Series:
    if first.dtype != second.dtype:  # as among files, each with its own categories or units
        first, second = (
            x.cast(pl.String) if kind_of(x.dtype) == "text" else x for x in (first, second)
        )
    return pl.concat([first.to_frame(), second.to_frame()], how="vertical_relaxed").to_series()


class KeyEncoder:
    """Codes from 0 by first appearance. Text is compared as a category's levels are."""

    def __init__(self, reading: Reading, known: Labels = ()) -> None:
        self._reading = reading
        self._start()
        if known:
            self.codes(known)

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyEncoder, (self._reading, self.labels())

    def _start(self) -> None:
        reading = self._reading
        self._levels = [
            LevelEncoder(kind, is_verbatim=reading.notations.get(name, PLAIN).is_verbatim)
            for name, kind in reading.kinds.items()
        ]
        self._parts = [IntegerEncoder() for _ in self._levels]
        self._pairs = [IntegerEncoder() for _ in self._levels[1:]]  # of those before, and the next
        self._firsts: list[Labels] = []

    @property
    def count(self) -> int:
        return len((self._pairs or self._parts)[-1])

    def labels(self) -> Labels:
        """Each code's, as first met."""
        return [pl.concat(parts) for parts in zip(*self._firsts, strict=True)]

    def keys(self) -> pl.DataFrame:
        """The same as a frame, with a file's written numbers as numbers."""
        kinds = self._reading.kinds
        return pl.DataFrame(
            {
                name: _as_numbers(own)
                if kinds[name] == "number" and own.dtype == pl.String
                else own
                for name, own in zip(kinds, self.labels(), strict=True)
            }
        )

    def codes(self, labels: Labels) -> np.ndarray:
        """-1 for a row that lacks any part of its key."""
        if masks := [own.is_not_null().to_numpy() for own in labels if own.has_nulls()]:
            is_known, codes = np.logical_and.reduce(masks), np.full(len(labels[0]), -1, np.int32)
            codes[is_known] = self.codes([own.filter(is_known) for own in labels])
            return codes
        if not labels or not len(labels[0]):
            return np.empty(0, np.int32)
        if self._firsts and [x.dtype for x in labels] != [x.dtype for x in self._firsts[0]]:
            count, labels = self.count, list(map(_joined, self.labels(), labels))
            self._start()
            return self.codes(labels)[count:]
        known, codes = self.count, self._parts[0].encode(self._tokens(0, labels[0]))
        for way, pairs in enumerate(self._pairs, 1):
            own = self._parts[way].encode(self._tokens(way, labels[way]))
            codes = pairs.encode(np.left_shift(codes, 32, dtype=np.int64) | own)
        if self.count > known:
            find_firsts(codes, known, firsts := np.empty(self.count - known, np.int64))
            self._firsts.append([own.gather(firsts) for own in labels])
        return codes

    def _tokens(self, way: int, labels: pl.Series) -> np.ndarray:
        """Integers that are equal where the labels are."""
        stored = labels.to_physical()
        if kind_of(labels.dtype) == "text":
            return self._levels[way].codes(labels)
        if not isinstance(values := plain(stored), np.ndarray):
            name = list(self._reading.kinds)[way]
            raise DataError(f"Groups are named by numbers, text or dates, unlike {name!r}.")
        if values.dtype.kind == "f":
            return np.add(values, 0.0, dtype=float).view(np.int64)  # which makes -0 into 0
        return values


def _as_numbers(text: pl.Series) -> pl.Series:
    """Unless zeros show them to be codes, or two would become one."""
    if has_leading_zero("\n".join(text)):
        return text
    for dtype in pl.Int64, pl.Float64:
        numbers = text.cast(dtype, strict=False)
        if not numbers.has_nulls() and numbers.n_unique() == text.n_unique():
            return numbers
    return text
