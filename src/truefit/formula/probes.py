"""Questions about one column, asked of a sample or of each part of a table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.formula.blocks import Block, Reading, read_blocks
from truefit.formula.levels import Numbering
from truefit.tables.cells import is_missing
from truefit.tables.dates import is_iso_date, parse_iso
from truefit.tables.numerals import is_plain_number
from truefit.tables.table import StrayValue, Table
from truefit.tables.values import as_series

_FEWEST_UNIQUE_LABELS = 6  # a tiny table can have a row for each level and still mean it
_FEWEST_MEASUREMENTS = 10  # fewer different numbers beside a word are a scale such as 1, 2, "3+"


class Suspicions(NamedTuple):
    """What a column of text may really be."""

    dates: bool = False
    measurements: bool = False  # numbers that were loaded as text
    identifier: bool = False


def suspicions(names: Sequence[str], sample: pl.DataFrame) -> dict[str, Suspicions]:
    return {name: suspect(sample.get_column(name)) for name in names}


def suspect(head: pl.Series) -> Suspicions:
    values, counts = head.alias("").value_counts().get_columns()
    seen = dict(zip(values.to_list(), counts.to_list(), strict=True))
    seen.pop(None, 0)
    identifier = not seen or mostly_unique(np.array(list(seen.values())))
    if not isinstance(head.dtype, pl.String):  # declared to be categories
        return Suspicions(identifier=identifier)
    return Suspicions(_are_dates(seen), _are_measurements(seen), identifier)


def refuse_stray_word(name: str, table: Table) -> None:
    """One word among measurements makes pandas or Polars load them all as text."""
    for block in _blocks(name, table):
        labels = as_series(block.columns[name]).alias("").cast(pl.String)
        words = labels.str.strip_chars().cast(pl.Float64, strict=False).is_null().arg_true()
        if len(words):
            raise StrayValue.of_kind(words[0], labels[words[0]], "number").error(name, block.locate)


class Tally(NamedTuple):
    """How often each value occurs."""

    numbering: Numbering
    counts: np.ndarray


def tally(name: str, most: int, table: Table) -> Tally | None:
    """None as soon as there are over `most` values."""
    numbering, counts = Numbering("text"), np.zeros(most, np.int64)
    for block in _blocks(name, table):
        codes = numbering.codes(block.columns[name])
        if numbering.count > most:
            return None
        np.add.at(counts, codes, 1)
    return Tally(numbering, counts[: numbering.count].copy())


def merge_tallies(most: int, first: Tally | None, second: Tally | None) -> Tally | None:
    if first is None or second is None:
        return None
    numbering, codes = first.numbering.joined(second.numbering)
    counts = np.pad(first.counts, (0, numbering.count - len(first.counts)))
    counts[codes] += second.counts
    return Tally(numbering, counts) if numbering.count <= most else None


def mostly_unique(counts: np.ndarray) -> bool:
    unique = np.count_nonzero(counts == 1)
    return bool(unique >= _FEWEST_UNIQUE_LABELS and 2 * unique > counts.sum())


def _blocks(name: str, table: Table) -> Iterator[Block]:
    # Small blocks, since the first few usually settle the question.
    return read_blocks(table, Reading({name: False}, table.kinds, "days", made_columns=128))


def _are_dates(seen: Collection[str]) -> bool:
    """By the rule for a file's columns, but only in the one spelling that is never in doubt."""
    dates = [text for text in seen if is_iso_date(text.strip())]
    if not dates or 2 * len(dates) < sum(not is_missing(text.strip()) for text in seen):
        return False
    return 2 * parse_iso(pl.Series(dates)).count() >= len(dates)


def _are_measurements(seen: Mapping[str, int]) -> bool:
    counts = [count for text, count in seen.items() if is_plain_number(text.strip())]
    return len(counts) > _FEWEST_MEASUREMENTS and 2 * sum(counts) > sum(seen.values())
