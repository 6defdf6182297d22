"""What one pass learns from a part of a table, in forms that merge with other parts'."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np

from truefit.base.partitions import Local
from truefit.formula import dates
from truefit.formula.cases import Cases, complete_cases
from truefit.formula.compiled import CompiledFormula
from truefit.formula.layout import Layout, layout_of
from truefit.formula.levels import LevelEncoder
from truefit.formula.limits import MAX_DOT_LEVELS, refuse_too_wide
from truefit.formula.sharing import NARROW, pieces
from truefit.formula.transforms.protocol import Learner, State
from truefit.moments import MAX_COLUMNS, Moments, batch_moments
from truefit.tables.columns.notation import PLAIN
from truefit.tables.columns.values import as_series
from truefit.tables.table import Table

_CHEAP_COLUMNS = 1024  # moments this wide are no great loss if more levels make them useless
Span = tuple[date, date]


@dataclass
class RowsSeen:
    """The rows that a pass met, and anything that stopped it because learning must start again."""

    date_unit: str  # the longest in which the dates are whole numbers
    too_many_levels: frozenset[str] = frozenset()  # columns that `.` must give up
    rows: int = 0
    used: int = 0
    incomplete: int = 0
    outside: int = 0  # of the subset
    missing: Counter[str] = field(default_factory=Counter)
    spans: dict[str, Span] = field(default_factory=dict)  # of dates with two-digit years
    notes: Sequence[str] = ()  # the reader's, of which some arise only during a pass

    def merge(self, other: "RowsSeen") -> "RowsSeen":
        return RowsSeen(
            min(self.date_unit, other.date_unit, key=dates.NANOSECONDS.__getitem__),
            self.too_many_levels | other.too_many_levels,
            self.rows + other.rows,
            self.used + other.used,
            self.incomplete + other.incomplete,
            self.outside + other.outside,
            self.missing + other.missing,
            _widest(self.spans, other.spans),
            list(dict.fromkeys([*self.notes, *other.notes])),
        )


class Transforms(NamedTuple):
    seen: RowsSeen
    learners: dict[str, Learner]

    def merge(self, other: "Transforms") -> "Transforms":
        learners = {text: mine.merge(other.learners[text]) for text, mine in self.learners.items()}
        return Transforms(self.seen.merge(other.seen), learners)


class Levels(NamedTuple):
    seen: RowsSeen
    encoders: dict[int, LevelEncoder]
    moments: Moments | None  # with a column for every level; None if there are no rows
    is_summed: bool  # False once the moments have been given up
    whole: tuple[Cases, dict[int, np.ndarray]] | None = None  # the only block, and its codes


class Pass(NamedTuple):
    """All that is known as a pass begins."""

    compiled: CompiledFormula
    date_unit: str
    states: dict[str, State]
    is_only_part: bool
    lacks_nothing: bool = False  # whether an earlier pass dropped no row for a missing value

    def transforms(self, empty: dict[str, Learner], table: Table) -> Transforms:
        seen, learners = RowsSeen(self.date_unit), copy.deepcopy(empty)
        for cases in self._blocks(table, seen):
            with np.errstate(all="ignore"):
                for text, learner in learners.items():
                    operand, counts = self.compiled.transforms[text].operand, cases.frequencies
                    is_known = operand.known(cases)  # as it may not be, inside ifelse
                    counts = None if counts is None else counts[is_known]
                    learner.add(operand.on(cases, is_known), counts)
        return Transforms(seen, learners)

    def levels(self, table: Table) -> Levels:
        """Sums the moments in the same pass, for as long as that looks worth doing."""
        categories, seen = self.compiled.categories, RowsSeen(self.date_unit)
        encoders = {v: self.compiled.encoder(x.kind, x.column) for v, x in categories.items()}
        moments, full = None, self.layout(encoders)
        is_summed = full.width <= MAX_COLUMNS and not full.factors
        for cases in self._blocks(table, seen):
            codes = {
                v: encoders[v].codes(category.labels(cases)) for v, category in categories.items()
            }
            if cases.is_whole and self.is_only_part:
                # All the levels are known, so the moments can wait for their order.
                if categories:
                    self._admits(encoders, seen)
                return Levels(seen, encoders, None, False, (cases, codes))
            if any(x.count > len(full.levels[v]) for v, x in encoders.items()):
                if not self._admits(encoders, seen):
                    return Levels(seen, encoders, None, False)
                earlier, full = full, self.layout(encoders)
                is_summed = is_summed and not self._outgrows_moments(earlier, full, codes)
                moments = _widened(moments, earlier, full) if is_summed else None
            if is_summed:
                moments = merged(moments, self.moments(full, cases, codes))
        return Levels(seen, encoders, moments, is_summed)

    def moments(self, layout: Layout, cases: Cases, codes: Mapping[int, np.ndarray]) -> Moments:
        def moments_of(span: tuple[int, int]) -> Moments:
            start, stop = span
            part, own = cases.part(start, stop), {v: x[start:stop] for v, x in codes.items()}
            return batch_moments(layout.rows(part, own, observed=True))

        # Dummies take little room, and a piece of sorted rows may make them collinear.
        if not self.compiled.makes_numbers or layout.width > NARROW:
            return moments_of((0, cases.count))  # which has threads of its own
        spans = pieces(cases.count, layout.width)
        return Local(lambda: spans, in_threads=True).fold(moments_of, Moments.merge)

    def merge_levels(self, first: Levels, second: Levels) -> Levels:
        seen = first.seen.merge(second.seen)
        encoders, codes = {}, {}
        for v, encoder in first.encoders.items():
            encoders[v], codes[v] = encoder.merge(second.encoders[v])
        full = self.layout(encoders)
        is_summed = first.is_summed and second.is_summed and full.width <= MAX_COLUMNS
        if not (self._admits(encoders, seen) and is_summed):
            return Levels(seen, encoders, None, False)
        moments = merged(
            _widened(first.moments, self.layout(first.encoders), full),
            _widened(second.moments, self.layout(second.encoders), full, codes),
        )
        return Levels(seen, encoders, moments, True)

    def layout(self, encoders: Mapping[int, LevelEncoder], *, every_level: bool = True) -> Layout:
        return self._sized({v: x.count for v, x in encoders.items()}, every_level)

    def _sized(self, counts: Mapping[int, int], every_level: bool) -> Layout:
        # Only the number of levels matters until they are all known and sorted.
        levels = {v: range(count) for v, count in counts.items()}
        return layout_of(self.compiled, levels, every_level=every_level)

    def _admits(self, encoders: Mapping[int, LevelEncoder], seen: RowsSeen) -> bool:
        """False if `.` must give up a column. A design that is too wide anyway is an error."""
        seen.too_many_levels |= {
            category.node.value
            for v, category in self.compiled.categories.items()
            if encoders[v].count > MAX_DOT_LEVELS and self.compiled.is_dotted(category)
        }
        if not seen.too_many_levels:
            refuse_too_wide(self.layout(encoders, every_level=False))
        return not seen.too_many_levels

    def _outgrows_moments(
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

    def _blocks(self, table: Table, seen: RowsSeen) -> Iterator[Cases]:
        """The blocks that hold any rows, up to the first whose dates need a shorter unit."""
        notations = self.compiled.notations
        table.follow(notations)  # so that each file is read with what the others showed
        reading = self.compiled.reading(self.date_unit, self.states, observed=True)
        is_complete = self.lacks_nothing and not (reading.optional or reading.subset)
        for cases in complete_cases(table, reading, is_complete=is_complete):
            seen.rows += cases.height
            seen.used += cases.count
            seen.incomplete += cases.incomplete
            seen.outside += cases.outside
            seen.missing.update(cases.missing)
            if cases.count:
                for name in self.compiled.time_columns:
                    times = as_series(cases.columns[name]).drop_nulls()
                    seen.date_unit = dates.whole_unit(times, seen.date_unit)
                    if len(times) and "%y" in (notations.get(name, PLAIN).date_format or ""):
                        days = times.dt.date().sort()
                        seen.spans = _widest(seen.spans, {name: (days[0], days[-1])})
                if seen.date_unit != self.date_unit:
                    return
                yield cases
        seen.notes = table.notes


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
    """The moments with more levels. `codes` places their own among them, unless they come first."""
    if moments is None or not own.levels:
        return moments
    places = {v: np.arange(len(levels)) for v, levels in full.levels.items()}
    for v, each in (codes or {}).items():
        places[v][:] = len(each)  # past the last, so absent
        places[v][each] = np.arange(len(each))
    return moments.take(full.positions_in(own, places))
