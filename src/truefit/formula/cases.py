"""A table's complete cases, in blocks of a bounded size."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from truefit.base.errors import DataError
from truefit.formula import dates, missing
from truefit.formula.transforms.protocol import States
from truefit.tables.columns.meaning import as_meant
from truefit.tables.columns.notation import PLAIN, Notations
from truefit.tables.columns.values import Slice, Values, kind_of, plain
from truefit.tables.failures import StrayValue
from truefit.tables.table import Kind, Table

if TYPE_CHECKING:
    from truefit.formula.series.calls import Shift
    from truefit.formula.series.reading import SeriesReading

_MOST_MADE_VALUES = 2**23  # in one block, beside those that are views of the table


class Condition(NamedTuple):
    """Where an expression has a value, if that is more than a matter of having its columns."""

    text: str
    transforms: frozenset[str]  # that must be learnt before it can be tested
    test: Callable[["Cases"], np.ndarray]

    def holds(self, cases: "Cases") -> np.ndarray:
        if not self.transforms <= cases.reading.states.keys():
            return np.ones(cases.count, bool)
        with np.errstate(all="ignore"):
            return self.test(cases)


class Computed(NamedTuple):
    """Weights, clusters or a subset that are made from other columns."""

    kind: Kind
    columns: Mapping[str, bool]  # as in a `Reading`
    values: Callable[["Cases"], tuple[np.ndarray, Values]]  # where there are any, and what they are
    shifts: Mapping[str, "Shift"]  # that make some of the columns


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
    optional: frozenset[str] = frozenset()  # columns that a row may lack and still be used
    conditions: Sequence[Condition] = ()  # that a row must meet, in order
    computed: Mapping[str, Computed] = {}  # which join the columns, under their text
    subset: Computed | None = None
    series: "SeriesReading | None" = None  # if the order of the rows matters


@dataclass(slots=True)
class Cases:
    """A block of rows with every value needed and a positive weight, as the table's columns."""

    reading: Reading
    columns: dict[str, Values]
    count: int
    locate: Callable[[int], str]
    is_whole: bool = False  # whether the table is known to have no other block
    kept: np.ndarray | None = None  # a mask over the table's rows, if any were left out
    incomplete: int = 0
    missing: Mapping[str, int] | None = None  # rows, by the column that they lack
    outside: int = 0  # rows that are not in the subset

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

    def array(self, name: str) -> np.ndarray | None:
        """A column that the reading may have added."""
        return None if name not in self.columns else np.asarray(self.columns[name])

    def numbers(self, name: str) -> np.ndarray:
        values = self.columns[name]
        kind = "number" if name in self.reading.computed else self.reading.kinds[name]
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

    def where(self, mask: np.ndarray, names: Collection[str]) -> "Cases":
        """Some columns of some rows, likewise with no record of the others."""
        columns, locate = {name: self.columns[name] for name in names}, self.locate
        if mask.all():
            return Cases(self.reading, _plain(columns), self.count, locate)
        rows = cache(partial(np.flatnonzero, mask.copy()))
        columns, count = missing.taken(columns, mask, rows), int(np.count_nonzero(mask))
        return Cases(self.reading, columns, count, lambda row: locate(int(rows()[row])))

    def drop(self, complete: np.ndarray, lacking: Mapping[str, int]) -> None:
        """Keep only the `complete` rows, and count the others by what they are `lacking`."""
        self.missing = Counter(self.missing) + Counter(lacking)
        self.keep(complete)
        self.incomplete += len(complete) - self.count

    def keep(self, mask: np.ndarray) -> None:
        chosen = self.where(mask, self.columns)
        self.columns, self.count, self.locate = chosen.columns, chosen.count, chosen.locate
        if self.kept is None:
            self.kept = mask
        else:
            self.kept[self.kept.copy()] = mask


def complete_cases(
    table: Table, reading: Reading, *, allow_infinity: bool = False, is_complete: bool = False
) -> Iterator[Cases]:
    """A table that `is_complete` is known to hold nothing missing or infinite."""
    slices = reading.series.slices if reading.series else meant_slices
    for columns, height, locate, is_whole in slices(table, reading):
        doubtful = {} if is_complete else missing.doubtful_columns(columns, height)
        is_copied = doubtful or reading.weights or reading.frequencies or reading.subset
        made = reading.made_columns + (len(columns) if is_copied else 0)
        step = max(_MOST_MADE_VALUES // made, 256) if made else max(height, 1)
        whole = Cases(reading, columns, height, locate, is_whole)
        for start in range(0, height, step):
            cases = whole.part(start, min(start + step, height))
            if reading.subset:
                _drop_outside(cases, reading.subset)
            unchecked = _drop_incomplete(cases, doubtful) if doubtful else []
            for text, computed in reading.computed.items():
                is_known, values = computed.values(cases)
                _drop_unknown(cases, text, is_known)
                cases.columns = cases.columns | {text: values}
            _drop_weightless(cases)
            for condition in reading.conditions:
                _drop_unknown(cases, condition.text, condition.holds(cases))
            if not allow_infinity:
                _refuse_infinity(cases, unchecked)
            yield cases


def weightless_rows(table: Table, name: str, reading: Reading) -> np.ndarray:
    """The positions of the table's rows in which the weights or frequencies of a `name` are 0."""
    found, start = [np.empty(0, np.intp)], 0
    for cases in complete_cases(table, reading, allow_infinity=True):
        found.append(start + cases.positions()[cases.numbers(name) == 0])
        start += cases.height
    return np.concatenate(found)


def meant_slices(table: Table, reading: Reading) -> Iterator[Slice]:
    """Every row of the reading's columns, with the values that the model means."""
    labels = {name for name in reading.columns if _reads_as_text(name, table, reading)}
    for part in table.slices(list(reading.columns), labels):
        for name, values in part.columns.items():
            if not isinstance(values, np.ndarray) or name in reading.notations:
                notation, is_label = reading.notations.get(name, PLAIN), not reading.columns[name]
                try:
                    part.columns[name] = as_meant(values, reading.kinds[name], notation, is_label)
                except StrayValue as stray:
                    raise stray.error(name, part.locate) from None
        yield part


def _reads_as_text(name: str, table: Table, reading: Reading) -> bool:
    own, learnt = table.kinds[name], reading.kinds.get(name)
    if reading.columns.get(name):
        return own == "number" and learnt == "date"  # such as 20240131
    # Only the reader knows how a file spells its dates and Booleans.
    return own not in ("date", "boolean") or learnt == "text"


def _plain(columns: Mapping[str, Values]) -> dict[str, Values]:
    return {name: x if isinstance(x, np.ndarray) else plain(x) for name, x in columns.items()}


def _drop_outside(cases: Cases, subset: Computed) -> None:
    is_known, holds = subset.values(cases)
    _drop_unknown(cases, "the subset", is_known)
    cases.outside = cases.count - int(np.count_nonzero(holds))
    if cases.outside:
        cases.keep(np.asarray(holds, bool))


def _drop_unknown(cases: Cases, text: str, is_known: np.ndarray) -> None:
    if count := cases.count - int(np.count_nonzero(is_known)):
        cases.drop(is_known, {text: count})


def _drop_incomplete(cases: Cases, doubtful: Mapping[str, bool]) -> list[str]:
    """Returns the columns that may still hold an infinity."""
    required = {
        name: cases.columns[name] for name in doubtful if name not in cases.reading.optional
    }
    finite = {name for name, is_finite in doubtful.items() if is_finite}
    gaps = missing.find_gaps(required, cases.count, finite)
    if gaps.lacking:
        cases.drop(gaps.complete, gaps.lacking)
    else:  # the nulls were all in other blocks
        cases.columns = _plain(cases.columns)
    return [name for name in doubtful if name not in finite and name not in gaps.finite]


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
        values = np.asarray(cases.columns[name])
        if values.dtype.kind != "f":
            continue
        if (infinite := np.isinf(values)).any():
            place = cases.locate(int(infinite.argmax()))
            raise DataError(f"The column {name!r} is infinite in {place}.")
