"""A table's complete cases, in blocks of a bounded size."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.formula import dates, missing
from truefit.formula.transforms.protocol import States
from truefit.tables.columns.meaning import as_meant
from truefit.tables.columns.notation import PLAIN, Notations
from truefit.tables.columns.values import Slice, Values, kind_of, plain
from truefit.tables.failures import StrayValue
from truefit.tables.table import Kind, Table

_MOST_MADE_VALUES = 2**23  # in one block, beside those that are views of the table


class Reading(NamedTuple):
    """What one pass takes from a table."""

    columns: Mapping[str, bool]  # whether each is read as numbers, not only as labels
    kinds: Mapping[str, Kind]  # as they were when the model was learnt
    date_unit: str
    made_columns: int  # about how many arrays are made for each block
    weights: str | None = None
    frequencies: str | None = None
    notations: Notations = {}
    states: States = {}  # of the transforms, so far as they have been learnt


@dataclass(slots=True)
class Cases:
    """A block of rows that have every value and a positive weight, as the table's columns."""

    reading: Reading
    columns: dict[str, Values]
    count: int
    locate: Callable[[int], str]
    is_whole: bool = False  # whether the table is known to have no other block
    kept: np.ndarray | None = None  # a mask over the table's rows, if any were left out
    incomplete: int = 0
    missing: Mapping[str, int] | None = None  # rows, by the column that they lack

    @property
    def height(self) -> int:
        """The number of the table's rows that it stands for."""
        return self.count if self.kept is None else len(self.kept)

    def positions(self) -> np.ndarray:
        """Of its rows, among those."""
        return np.arange(self.count) if self.kept is None else np.flatnonzero(self.kept)

    @property
    def weights(self) -> np.ndarray | None:
        return None if self.reading.weights is None else self.numbers(self.reading.weights)

    @property
    def frequencies(self) -> np.ndarray | None:
        return None if self.reading.frequencies is None else self.numbers(self.reading.frequencies)

    def numbers(self, name: str) -> np.ndarray:
        values, kind = self.columns[name], self.reading.kinds[name]
        is_time = kind in ("date", "duration")
        if isinstance(values, np.ndarray):
            if kind != "date":  # a duration may be given in the model's unit
                return values.view(np.uint8) if values.dtype.kind == "b" else values
        elif is_time and kind_of(values.dtype) == kind:
            return dates.count(values, self.reading.date_unit)
        if not self.count:
            return np.empty(0)
        raise DataError(
            f"The column {name!r} must hold {kind if is_time else 'number'}s, "
            f"but has {values.item(0)!r} in {self.locate(0)}."
        )

    def part(self, start: int, stop: int) -> "Cases":
        """Views of some of the rows, with no record of any that were left out."""
        if stop - start == self.count:
            return self
        columns = {name: values[start:stop] for name, values in self.columns.items()}
        locate = self.locate
        return Cases(self.reading, columns, stop - start, lambda row: locate(start + row))

    def keep(self, mask: np.ndarray) -> None:
        rows, locate = np.flatnonzero(mask), self.locate
        self.columns = missing.taken(self.columns, mask, rows)
        self.count, self.locate = len(rows), lambda row: locate(int(rows[row]))
        if self.kept is None:
            self.kept = mask
        else:
            self.kept[self.kept.copy()] = mask


def complete_cases(
    table: Table, reading: Reading, *, allow_infinity: bool = False
) -> Iterator[Cases]:
    for columns, height, locate, is_whole in _slices(table, reading):
        for name, values in columns.items():
            if not isinstance(values, np.ndarray) or name in reading.notations:
                notation, is_label = reading.notations.get(name, PLAIN), not reading.columns[name]
                try:
                    columns[name] = as_meant(values, reading.kinds[name], notation, is_label)
                except StrayValue as stray:
                    raise stray.error(name, locate) from None
        doubtful = missing.doubtful_columns(columns, height)
        is_copied = doubtful or reading.weights or reading.frequencies
        made = reading.made_columns + (len(columns) if is_copied else 0)
        step = max(_MOST_MADE_VALUES // made, 256) if made else max(height, 1)
        whole = Cases(reading, columns, height, locate, is_whole)
        for start in range(0, height, step):
            cases = whole.part(start, min(start + step, height))
            if doubtful:
                _drop_incomplete(cases, doubtful)
            _drop_weightless(cases)
            if not allow_infinity:
                _refuse_infinity(cases, doubtful)
            yield cases


def weightless_rows(table: Table, name: str, notations: Notations) -> np.ndarray:
    """The positions of the table's rows in which a column of weights or frequencies is 0."""
    reading = Reading({name: True}, {name: "number"}, "days", 1, notations=notations)
    found, start = [np.empty(0, np.intp)], 0
    for cases in complete_cases(table, reading, allow_infinity=True):
        found.append(start + cases.positions()[cases.numbers(name) == 0])
        start += cases.height
    return np.concatenate(found)


def _slices(table: Table, reading: Reading) -> Iterator[Slice]:
    labels = {name for name in reading.columns if _reads_as_text(name, table, reading)}
    return table.slices(list(reading.columns), labels)


def _reads_as_text(name: str, table: Table, reading: Reading) -> bool:
    own, learnt = table.kinds[name], reading.kinds.get(name)
    if reading.columns.get(name):
        return own == "number" and learnt == "date"  # such as 20240131
    # Only the reader knows how a file spells its dates and Booleans.
    return own not in ("date", "boolean") or learnt == "text"


def _drop_incomplete(cases: Cases, names: list[str]) -> None:
    complete, cases.missing = missing.complete_rows(
        {name: cases.columns[name] for name in names}, cases.count
    )
    if cases.missing:
        cases.keep(complete)
        cases.incomplete = len(complete) - cases.count
    else:  # the nulls were all in other blocks
        for name in names:
            values = cases.columns[name]
            cases.columns[name] = values if isinstance(values, np.ndarray) else plain(values)


def _drop_weightless(cases: Cases) -> None:
    for name in (cases.reading.weights, cases.reading.frequencies):
        if name is not None and cases.count and (weights := cases.numbers(name)).min() <= 0:
            if weights.min() < 0:
                row = int((weights < 0).argmax())
                raise DataError(
                    f"Weights and frequencies cannot be negative, but {name!r} is "
                    f"{weights[row]:g} in {cases.locate(row)}."
                )
            cases.keep(weights > 0)


def _refuse_infinity(cases: Cases, names: list[str]) -> None:
    numeric = {name: cases.columns[name] for name in names if cases.reading.columns[name]}
    for name in missing.doubtful_columns(numeric, cases.count) if numeric else ():
        if (infinite := np.isinf(cases.columns[name])).any():
            place = cases.locate(int(infinite.argmax()))
            raise DataError(f"The column {name!r} is infinite in {place}.")
