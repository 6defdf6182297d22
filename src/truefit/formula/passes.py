"""What one pass learns from a part of a table, in forms that merge with other parts'."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import reduce
from typing import NamedTuple

import numpy as np

from truefit.formula import dates
from truefit.formula.blocks import Block, read_blocks
from truefit.formula.expressions import Recurrences
from truefit.formula.layout import Layout, layout_of
from truefit.formula.levels import Numbering
from truefit.formula.limits import MAX_DOT_LEVELS, refuse_too_wide
from truefit.formula.model import Model
from truefit.formula.sharing import NARROW, in_pieces
from truefit.formula.transforms import RecurrenceLearner
from truefit.moments import MAX_COLUMNS, Moments, batch_moments
from truefit.tables.columns.values import as_series
from truefit.tables.table import Table

_CHEAP_COLUMNS = 1024  # a summary this wide is no great loss if more levels make it useless
Span = tuple[date, date]


@dataclass
class Census:
    """The rows that a pass met, and anything that stopped it because learning must start again."""

    date_unit: str  # the longest in which the dates are whole numbers
    crowded: frozenset[str] = frozenset()  # columns with too many levels for `.`
    rows: int = 0
    used: int = 0
    incomplete: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    spans: dict[str, Span] = field(default_factory=dict)  # of dates with two-digit years

    def merge(self, other: "Census") -> "Census":
        return Census(
            min(self.date_unit, other.date_unit, key=dates.NANOSECONDS.__getitem__),
            self.crowded | other.crowded,
            self.rows + other.rows,
            self.used + other.used,
            self.incomplete + other.incomplete,
            self.missing + other.missing,
            _widest(self.spans, other.spans),
        )


class Transforms(NamedTuple):
    census: Census
    learners: dict[str, RecurrenceLearner]

    def merge(self, other: "Transforms") -> "Transforms":
        learners = {text: mine.merge(other.learners[text]) for text, mine in self.learners.items()}
        return Transforms(self.census.merge(other.census), learners)


class Levels(NamedTuple):
    census: Census
    numberings: dict[int, Numbering]
    moments: Moments | None  # with a column for every level; None if there are no rows
    is_summarised: bool  # False once the summary has been given up
    whole: tuple[Block, dict[int, np.ndarray]] | None = None  # the only block, and its codes


class Pass(NamedTuple):
    """All that is known as a pass begins."""

    model: Model
    date_unit: str
    recurrences: Recurrences
    is_only_part: bool

    def transforms(self, stage: int, table: Table) -> Transforms:
        due = {text: x for text, x in self.model.transforms.items() if x.operand.stage == stage}
        learners = {text: RecurrenceLearner(transform.degree) for text, transform in due.items()}
        census = Census(self.date_unit)
        for block in self._blocks(table, census):
            with np.errstate(all="ignore"):
                for text, transform in due.items():
                    values = transform.operand.evaluate(block, self.recurrences)
                    learners[text].add(values, block.frequencies)
        return Transforms(census, learners)

    def levels(self, table: Table) -> Levels:
        """Summarises the rows in the same pass, for as long as that looks worth doing."""
        categories, census = self.model.categories, Census(self.date_unit)
        numberings = {v: self.model.numbering(x.kind, x.column) for v, x in categories.items()}
        moments, full = None, self.layout(numberings)
        is_summarised = full.width <= MAX_COLUMNS
        for block in self._blocks(table, census):
            codes = {
                v: numberings[v].codes(category.labels(block, self.recurrences))
                for v, category in categories.items()
            }
            if block.is_whole and self.is_only_part:
                # All the levels are known, so the summary can wait for their order.
                if categories:
                    self._admits(numberings, census)
                return Levels(census, numberings, None, False, (block, codes))
            if any(x.count > len(full.levels[v]) for v, x in numberings.items()):
                if not self._admits(numberings, census):
                    return Levels(census, numberings, None, False)
                earlier, full = full, self.layout(numberings)
                is_summarised = is_summarised and not self._outgrows_summary(earlier, full, codes)
                moments = _widened(moments, earlier, full) if is_summarised else None
            if is_summarised:
                moments = merged(moments, self.summary(full, block, codes))
        return Levels(census, numberings, moments, is_summarised)

    def summary(self, layout: Layout, block: Block, codes: Mapping[int, np.ndarray]) -> Moments:
        def summary_of(start: int, stop: int) -> Moments:
            part, own = block.part(start, stop), {v: x[start:stop] for v, x in codes.items()}
            return batch_moments(layout.rows(part, self.recurrences, own, observed=True))

        # Dummies take little room, and a piece of sorted rows may make them collinear.
        if not self.model.makes_numbers or layout.width > NARROW:
            return summary_of(0, block.count)  # which has threads of its own
        return reduce(Moments.merge, in_pieces(summary_of, block.count))

    def merge_levels(self, first: Levels, second: Levels) -> Levels:
        census = first.census.merge(second.census)
        numberings, codes = {}, {}
        for v, numbering in first.numberings.items():
            numberings[v], codes[v] = numbering.joined(second.numberings[v])
        full = self.layout(numberings)
        is_summarised = first.is_summarised and second.is_summarised and full.width <= MAX_COLUMNS
        if not (self._admits(numberings, census) and is_summarised):
            return Levels(census, numberings, None, False)
        moments = merged(
            _widened(first.moments, self.layout(first.numberings), full),
            _widened(second.moments, self.layout(second.numberings), full, codes),
        )
        return Levels(census, numberings, moments, True)

    def layout(self, numberings: Mapping[int, Numbering], *, every_level: bool = True) -> Layout:
        return self._sized({v: x.count for v, x in numberings.items()}, every_level)

    def _sized(self, counts: Mapping[int, int], every_level: bool) -> Layout:
        # Only the number of levels matters until they are all known and sorted.
        levels = {v: range(count) for v, count in counts.items()}
        return layout_of(self.model, levels, every_level=every_level)

    def _admits(self, numberings: Mapping[int, Numbering], census: Census) -> bool:
        """False if `.` must give up a column. A design that is too wide anyway is an error."""
        census.crowded |= {
            category.node.value
            for v, category in self.model.categories.items()
            if numberings[v].count > MAX_DOT_LEVELS and self.model.is_dotted(category)
        }
        if not census.crowded:
            refuse_too_wide(self.layout(numberings, every_level=False))
        return not census.crowded

    def _outgrows_summary(
        self, earlier: Layout, full: Layout, codes: Mapping[int, np.ndarray]
    ) -> bool:
        """Whether there are too many columns, or many and still more all through this block."""
        if not _CHEAP_COLUMNS < full.width <= MAX_COLUMNS:
            return full.width > MAX_COLUMNS
        halfway = {
            v: max(len(earlier.levels[v]), int(each[: len(each) // 2 + 1].max()) + 1)
            for v, each in codes.items()
        }
        return full.width - self._sized(halfway, True).width > full.width // 8

    def _blocks(self, table: Table, census: Census) -> Iterator[Block]:
        """The blocks that hold any rows, up to the first whose dates need a shorter unit."""
        notations = self.model.notations
        for block in read_blocks(table, self.model.reading(self.date_unit, observed=True)):
            census.rows += block.count if block.kept is None else len(block.kept)
            census.used += block.count
            census.incomplete += block.incomplete
            census.missing.update(block.missing)
            if block.count:
                for name in self.model.time_columns:
                    times = as_series(block.columns[name])
                    census.date_unit = dates.whole_unit(times, census.date_unit)
                    if name in notations and "%y" in (notations[name].date_format or ""):
                        days = times.dt.date().sort()
                        census.spans = _widest(census.spans, {name: (days[0], days[-1])})
                if census.date_unit != self.date_unit:
                    return
                yield block


def _widest(first: Mapping[str, Span], second: Mapping[str, Span]) -> dict[str, Span]:
    spans = dict(first)
    for name, (start, end) in second.items():
        earliest, latest = spans.get(name, (start, end))
        spans[name] = min(start, earliest), max(end, latest)
    return spans


def merged(first: Moments | None, second: Moments | None) -> Moments | None:
    return first.merge(second) if first and second else first or second


def _widened(
    moments: Moments | None,
    own: Layout,
    full: Layout,
    codes: Mapping[int, np.ndarray] | None = None,
) -> Moments | None:
    """A summary on more levels. `codes` places its own among them, unless they come first."""
    if moments is None or not own.levels:
        return moments
    places = {v: np.arange(len(levels)) for v, levels in full.levels.items()}
    for v, each in (codes or {}).items():
        places[v][:] = len(each)  # past the last, so absent
        places[v][each] = np.arange(len(each))
    return moments.take(full.positions_in(own, places))
