"""A table's batches, cut to a bounded size and reduced to the rows that can be used."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.errors import DataError
from truefit.formula import dates
from truefit.tables.dates import date_style
from truefit.tables.table import Batch, Kind, Table

_MOST_MADE_VALUES = 2**23  # in one block, beside those that are views of the table


class Reading(NamedTuple):
    """What one pass takes from a table."""

    columns: Mapping[str, bool]  # whether each is read as numbers, not only as labels
    kinds: Mapping[str, Kind]  # as they were when the model was learnt
    date_unit: str
    made_columns: int  # about how many arrays are made for each block
    weights: str | None = None
    frequencies: str | None = None
    undeclared: Collection[str] = ()  # text taken for categories without factor()


@dataclass(slots=True)
class Block:
    """Complete rows with a positive weight."""

    reading: Reading
    columns: dict[str, pl.Series]
    count: int
    locate: Callable[[int], str]
    kept: np.ndarray | None = None
    incomplete: int = 0
    missing: Counter[str] = field(default_factory=Counter)

    @property
    def weights(self) -> np.ndarray | None:
        return None if self.reading.weights is None else self.numbers(self.reading.weights)

    @property
    def frequencies(self) -> np.ndarray | None:
        return None if self.reading.frequencies is None else self.numbers(self.reading.frequencies)

    def labels(self, name: str) -> pl.Series:
        return self.columns[name]

    def numbers(self, name: str) -> np.ndarray:
        values = self.columns[name]
        if not self.count:
            return np.empty(0)
        dtype, wants_dates = values.dtype, self.reading.kinds[name] == "date"
        if wants_dates and dtype == pl.String:  # ISO text, the one spelling that is never in doubt
            style = date_style(set(values.head(1000)), None)
            if (
                style
                and style.format == "%Y-%m-%d"
                and not (read := style.parse(values)).has_nulls()
            ):
                values, dtype = read, read.dtype
        if wants_dates and isinstance(dtype, pl.Date | pl.Datetime):
            return dates.count(values, self.reading.date_unit)
        if wants_dates or not (dtype.is_numeric() or dtype == pl.Boolean):
            raise DataError(
                f"The column {name!r} must hold {'dates' if wants_dates else 'numbers'}, "
                f"but has {values[0]!r} in {self.locate(0)}."
            )
        array = values.to_numpy()
        return array.view(np.uint8) if array.dtype.kind == "b" else array

    def keep(self, mask: np.ndarray) -> None:
        rows, locate, chosen = np.flatnonzero(mask), self.locate, pl.Series(mask)
        self.columns = {name: values.filter(chosen) for name, values in self.columns.items()}
        self.count, self.locate = len(rows), lambda row: locate(int(rows[row]))
        if self.kept is None:
            self.kept = mask
        else:
            self.kept[self.kept.copy()] = mask


def read_blocks(table: Table, reading: Reading, *, allow_infinity: bool = False) -> Iterator[Block]:
    # Even a model with no columns needs to know how many rows there are.
    names = list(reading.columns) or list(table.kinds)[:1]
    labels = {name for name in names if _reads_as_text(name, table, reading)}
    for batch in table.batches(names, labels):
        # Nameless, since Polars takes names such as "*" for patterns.
        columns = {name: batch.frame.get_column(name).alias("") for name in reading.columns}
        doubtful = [name for name, values in columns.items() if _may_have_gaps(values)]
        is_copied = doubtful or reading.weights or reading.frequencies
        made = reading.made_columns + (len(columns) if is_copied else 0)
        height, step = batch.frame.height, max(_MOST_MADE_VALUES // max(made, 1), 256)
        for start in range(0, height, step):
            part = (
                columns if step >= height else {n: v.slice(start, step) for n, v in columns.items()}
            )
            block = Block(reading, part, min(step, height - start), _located_from(batch, start))
            _drop_incomplete(block, doubtful)
            _drop_weightless(block)
            _refuse_infinity(block, [] if allow_infinity else doubtful)
            yield block


def _reads_as_text(name: str, table: Table, reading: Reading) -> bool:
    if reading.columns.get(name):
        return False
    kind = table.kinds[name]
    if kind == "text":  # it comes as text anyway, but the table remarks on numbers among it
        return name not in reading.undeclared
    # Only the reader knows how a file spells its dates and Booleans.
    return kind not in ("date", "boolean") or reading.kinds.get(name) == "text"


def _located_from(batch: Batch, start: int) -> Callable[[int], str]:
    locate = batch.locate
    return lambda row: locate(start + row)


def _may_have_gaps(values: pl.Series) -> bool:
    """One quick sum clears a column of both NaN and infinity."""
    if values.has_nulls() or not values.dtype.is_float():
        return values.has_nulls()
    return not math.isfinite(np.einsum("i->", values.to_numpy()))


def _drop_incomplete(block: Block, names: list[str]) -> None:
    incomplete = np.zeros(block.count, dtype=bool)
    for name in names:
        values = block.columns[name]
        gaps = (
            np.isnan(values.to_numpy()) if values.dtype.is_float() else values.is_null().to_numpy()
        )
        if found := int(np.count_nonzero(gaps)):
            block.missing[name] = found
            incomplete |= gaps
    if block.missing:
        block.incomplete = int(np.count_nonzero(incomplete))
        block.keep(~incomplete)


def _drop_weightless(block: Block) -> None:
    for name in (block.reading.weights, block.reading.frequencies):
        if name is not None and block.count and (weights := block.numbers(name)).min() <= 0:
            if weights.min() < 0:
                row = int((weights < 0).argmax())
                raise DataError(
                    f"Weights and frequencies cannot be negative, but {name!r} is "
                    f"{weights[row]:g} in {block.locate(row)}."
                )
            block.keep(weights > 0)


def _refuse_infinity(block: Block, names: list[str]) -> None:
    for name in names:
        if block.reading.columns[name] and block.columns[name].dtype.is_float():
            infinite = np.isinf(block.columns[name].to_numpy())
            if infinite.any():
                place = block.locate(int(infinite.argmax()))
                raise DataError(f"The column {name!r} is infinite in {place}.")
