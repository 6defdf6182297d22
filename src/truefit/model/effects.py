"""Absorbed effects: what they take from each column, and what a solution must know of them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels import demeaning
from truefit.kernels.columns import TILE, Columns, aligned
from truefit.kernels.extended import pair_sum
from truefit.kernels.strips import as_strips, empty_strips, strip_width, zero_strips

_STRIP_WORK = 40  # for each factor, in fast multiply-adds
_SPARE_VALUES = 1 << 23  # in the copies of some sums that further threads add to

# For each factor, floats or pairs in `kernels.strips`: (batches, parts, levels, strip).
ByLevel = list[np.ndarray]


class Absorbed(NamedTuple):
    """What the effects add to a fit on the demeaned columns."""

    levels: Mapping[str, int]  # of each factor, on the rows kept
    rank: int
    is_rank_exact: bool  # or else both ranks may be too high
    cluster_rank: int  # of the factors that are not nested in a cluster column, and at least 1
    singletons: int  # observations that were left out
    # By column, the share of its squares that demeaning leaves. A solution has only its response's.
    within_shares: Mapping[str, float]
    level_weights: np.ndarray | None  # with one factor, in the user's units

    def squared_lengths(self, rows: Rows, weight_exponent: int) -> np.ndarray:
        """What the effects add to the rows' leverages, if their scaled weights were 1."""
        assert self.level_weights is not None
        return 1 / np.ldexp(self.level_weights[rows.effects[0]], -weight_exponent)


class Links(NamedTuple):
    """Effects that sum to zero on just those combinations of levels that the data determine."""

    values: Sequence[np.ndarray]  # for each factor's levels
    tolerance: float

    def gaps(self, codes: Sequence[np.ndarray]) -> np.ndarray:
        return np.abs(sum(each.take(own) for each, own in zip(self.values, codes, strict=True)))


@dataclass
class ColumnEffects:
    """The least-squares effects of each of some columns, in the user's units."""

    columns: Sequence[str]
    values: ByLevel

    @classmethod
    def from_columns(cls, columns: Sequence[str], values: Sequence[np.ndarray]) -> "ColumnEffects":
        """Each factor's values are as `by_column` gives them."""
        effects = cls(columns, [zeros_by_level(*each.shape) for each in values])
        for position in range(len(columns)):
            for own, given in zip(effects._of_column(position), values, strict=True):
                own[:] = given[position]
        return effects

    @property
    def parts(self) -> int:
        return self.values[0].shape[1]

    def demeaned(
        self, rows: Rows, *, as_pairs: bool = False, sums: "LevelSums | None" = None
    ) -> Rows:
        """The rows less their effects, whose weighted values may also be added to `sums`.

        Kernels read a complex number as a pair.
        """
        own = self.positions([*rows.names, *(rows.response_names if rows.responses else ())])
        out = empty_strips(len(self.columns), rows.count, 1 + as_pairs)
        _demean(rows, own, self.values, sums, out)
        columns, width = out.view(complex if as_pairs else float)[:, :, 0], len(rows.names)
        chosen = [columns[k] for k in own]
        return replace(rows, dense=chosen[:width], responses=chosen[width:])

    def positions(self, names: Sequence[str]) -> list[int]:
        position_of = {name: position for position, name in enumerate(self.columns)}
        return [position_of[name] for name in names]

    def by_column(self, names: Sequence[str]) -> list[np.ndarray]:
        """For each factor: (columns, parts, levels)."""
        batch, lane = np.divmod(np.array(self.positions(names), int), self.values[0].shape[3])
        return [each[batch, :, :, lane] for each in self.values]

    def on_rows(self, name: str, codes: Sequence[np.ndarray]) -> np.ndarray:
        """A column's effects, summed over the factors."""
        values = self._of_column(*self.positions([name]))
        return np.sum(sum(x[:, own] for x, own in zip(values, codes, strict=True)), axis=0)

    def add(self, steps: ByLevel, parts: int) -> None:
        """The sums have so many parts."""
        self.values = [added(*pair, parts) for pair in zip(self.values, steps, strict=True)]

    def _of_column(self, position: int) -> list[np.ndarray]:
        batch, lane = divmod(position, self.values[0].shape[3])
        return [each[batch, :, :, lane] for each in self.values]


def zeros_by_level(columns: int, parts: int, levels: int) -> np.ndarray:
    width = strip_width(columns)
    return zero_strips(-(-columns // width), parts, levels, width)


def added(first: np.ndarray, second: np.ndarray, parts: int) -> np.ndarray:
    """One factor's values by level, whichever their parts."""
    out = empty_strips(len(first), parts, *first.shape[2:])
    if parts == 1:
        return np.add(first, second, out)
    pairs = [(x[:, 0], x[:, 1] if x.shape[1] == 2 else 0.0) for x in (first, second)]
    return np.stack(pair_sum(*pairs), axis=1, out=out)


class LevelSums:
    """Some columns' sums by level in the making, with weights over 2**weight_exponent."""

    def __init__(self, columns: int, parts: int, sizes: Sequence[int], weight_exponent: int):
        self.weight_exponent, self._shapes = weight_exponent, [(columns, parts, n) for n in sizes]
        self._copies = [[zeros_by_level(*shape) for shape in self._shapes]]
        self.most_threads = 1 + _SPARE_VALUES // sum(each.size for each in self._copies[0])

    def for_threads(self, count: int) -> list[ByLevel]:
        while len(self._copies) < count:
            self._copies.append([zeros_by_level(*shape) for shape in self._shapes])
        return self._copies

    def add(self, rows: Rows) -> None:
        """Every column's values, as they stand."""
        _demean(rows, range(self._shapes[0][0]), None, self, np.empty((0, 0, 0)))

    def result(self) -> ByLevel:
        total, *others = self._copies
        for other in others:
            for k, (mine, theirs) in enumerate(zip(total, other, strict=True)):
                total[k] = (
                    np.add(mine, theirs, mine) if mine.shape[1] == 1 else added(mine, theirs, 2)
                )
        return total


def _demean(
    rows: Rows,
    positions: Sequence[int],
    effects: ByLevel | None,
    sums: LevelSums | None,
    out: np.ndarray,
) -> None:
    """`positions` places the rows' columns among those of the effects and sums."""
    codes, given = tuple(rows.effects), Columns([None, *rows.dense, *rows.responses], 0, rows.count)
    table = given.table[:1].repeat(len(out) or len(positions))  # ones, for any that the rows lack
    table[positions] = given.table[1:]
    weights = rows.row_weights(sums.weight_exponent) if rows.weighting and sums else np.empty(0)
    width = strip_width(len(table))
    batches = -(-len(table) // width)
    count = len(threads.spans(rows.count, _STRIP_WORK * batches * len(codes), least=rows.count + 1))
    # Threads share out the batches first, since two on one batch need a copy of its sums each.
    runs = min(count // math.gcd(count, batches), sums.most_threads if sums else count)
    totals = sums.for_threads(runs) if sums else [None] * runs
    absent = (as_strips(np.empty((0, 0, width))),) * len(codes)

    def task(start: int, stop: int) -> None:
        strips = as_strips(empty_strips(2 * TILE, width))
        for run, batch in (divmod(k, batches) for k in range(start, stop)):
            own, total = (
                tuple(as_strips(each[batch]) for each in values) if values else absent
                for values in (effects, totals[run])
            )
            tile = aligned(width * demeaning.COLUMN_STEP)  # with zeros past the last column
            columns = slice(batch * width, (batch + 1) * width)
            span = rows.count * run // runs, rows.count * (run + 1) // runs
            demeaning.demean(
                table[columns], *span, codes, own, weights, total, out[columns], tile, strips
            )

    edges = sorted({runs * batches * k // count for k in range(count + 1)})
    threads.run(task, list(itertools.pairwise(edges)))
