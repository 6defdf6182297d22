"""What a column of text holds, judged from a sample or from each part of a table."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.formula.cases import Cases, Reading, complete_cases
from truefit.formula.levels import LevelEncoder
from truefit.tables.columns.cells import CellReader, is_value, spread, stripped
from truefit.tables.columns.kinds import choose_reader, may_hold_values
from truefit.tables.columns.notation import Notation
from truefit.tables.columns.values import as_series
from truefit.tables.table import Table

_FEWEST_UNIQUE_LABELS = 6  # a tiny table can have a row for each level and still mean it


class Usage(NamedTuple):
    stated: Notation
    needs_numbers: bool  # whether the formula computes with the column


class Appearance(NamedTuple):
    """What the first rows of a column of text show."""

    reader: CellReader | None  # None if its dtype or the user declares it to be categories
    may_be_identifier: bool


def appearances(
    usages: Mapping[str, Usage], sample: Mapping[str, pl.Series]
) -> dict[str, Appearance]:
    return {name: _appearance(sample[name], each) for name, each in usages.items()}


def _appearance(head: pl.Series, usage: Usage) -> Appearance:
    values, counts = head.alias("").value_counts().get_columns()
    seen = dict(zip(values.to_list(), counts.to_list(), strict=True))
    seen.pop(None, 0)
    is_unique = not seen or mostly_unique(np.array(list(seen.values())))
    if head.dtype != pl.String or usage.stated.is_verbatim:
        return Appearance(None, is_unique)
    if not may_hold_values(seen, usage.stated):
        return Appearance(CellReader("text", usage.stated), is_unique)
    if 10 * len(seen) < len(head) and not any(map(is_value, stripped(values))):
        head = values  # how often each occurs matters only in weighing values against words
    return Appearance(choose_reader(stripped(head), *usage), is_unique)


def spread_cells(name: str, table: Table) -> list[str]:
    """Some of the cells, from all along the column."""
    return [x for cases in _blocks(name, table) for x in spread(as_series(cases.columns[name]))]


class Tally(NamedTuple):
    """How often each value occurs."""

    encoder: LevelEncoder
    counts: np.ndarray


def tally(name: str, most: int, table: Table) -> Tally | None:
    """None as soon as there are over `most` values."""
    encoder, counts = LevelEncoder("text"), np.zeros(most, np.int64)
    for cases in _blocks(name, table):
        codes = encoder.codes(cases.columns[name])
        if encoder.count > most:
            return None
        np.add.at(counts, codes, 1)
    return Tally(encoder, counts[: encoder.count].copy())


def merge_tallies(most: int, first: Tally | None, second: Tally | None) -> Tally | None:
    if first is None or second is None:
        return None
    encoder, codes = first.encoder.merge(second.encoder)
    counts = np.pad(first.counts, (0, encoder.count - len(first.counts)))
    counts[codes] += second.counts
    return Tally(encoder, counts) if encoder.count <= most else None


def mostly_unique(counts: np.ndarray) -> bool:
    unique = np.count_nonzero(counts == 1)
    return bool(unique >= _FEWEST_UNIQUE_LABELS and 2 * unique > counts.sum())


def _blocks(name: str, table: Table) -> Iterator[Cases]:
    # Small blocks, since the first few usually settle the question.
    return complete_cases(table, Reading({name: False}, {name: "text"}, "days", made_columns=128))
