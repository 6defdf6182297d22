"""Absorbed effects: what they take from each column, and what a solution must know of them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels import demeaning
from truefit.kernels.columns import SCRATCH, Columns, aligned
from truefit.kernels.extended import pair_sum

_VALUE_WORK = 20  # for each factor, in fast multiply-adds

# For each factor, a float or a pair for each column and level: (columns, parts, levels).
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

    @property
    def parts(self) -> int:
        return self.values[0].shape[1]

    def demeaned(
        self,
        rows: Rows,
        *,
        as_pairs: bool = False,
        sums: ByLevel | None = None,
        weight_exponent: int = 0,
    ) -> Rows:
        """The rows less their effects, whose weighted values may also be added to `sums`.

        Kernels read a complex number as a pair.
        """
        names = [*rows.names, *(rows.response_names if rows.responses else ())]
        effects = [tuple(each[k] for each in self.values) for k in self.positions(names)]
        out = np.empty((len(names), rows.count, 1 + as_pairs))
        _demean(rows, effects, sums, weight_exponent, out)
        columns = out.view(complex if as_pairs else float)[:, :, 0]
        width = len(rows.names)
        return replace(rows, dense=list(columns[:width]), responses=list(columns[width:]))

    def positions(self, names: Sequence[str]) -> list[int]:
        position_of = {name: position for position, name in enumerate(self.columns)}
        return [position_of[name] for name in names]

    def on_rows(self, name: str, codes: Sequence[np.ndarray]) -> np.ndarray:
        """A column's effects, summed over the factors."""
        (position,) = self.positions([name])
        parts = (x[position].take(own, axis=1) for x, own in zip(self.values, codes, strict=True))
        return np.sum(sum(parts), axis=0)

    def add(self, steps: Sequence[np.ndarray], parts: int) -> None:
        """Each factor's step has a row for each column. The sums have so many parts."""
        self.values = [
            added(values, step[:, None], parts)
            for values, step in zip(self.values, steps, strict=True)
        ]


def added(first: np.ndarray, second: np.ndarray, parts: int) -> np.ndarray:
    """One factor's values by level, whichever their parts."""
    if parts == 1:
        return first + second
    pairs = [(x[:, 0], x[:, 1] if x.shape[1] == 2 else 0.0) for x in (first, second)]
    return np.stack(pair_sum(*pairs), axis=1)


def add_level_sums(rows: Rows, sums: ByLevel, weight_exponent: int) -> None:
    """Add every column's weighted values, as they stand."""
    _demean(rows, None, sums, weight_exponent, np.empty((len(sums[0]), 0, 0)))


def _demean(
    rows: Rows,
    effects: list[tuple[np.ndarray, ...]] | None,
    sums: ByLevel | None,
    weight_exponent: int,
    out: np.ndarray,
) -> None:
    """Threads share out the columns, so their number changes no bit."""
    columns, codes = Columns([*rows.dense, *rows.responses], 0, rows.count), tuple(rows.effects)
    weights = rows.row_weights(weight_exponent) if rows.weighting and sums else np.empty(0)
    absent = (np.empty((0, 0)),) * len(codes)

    def task(start: int, stop: int) -> None:
        scratch = aligned(SCRATCH)
        for k in range(start, stop):
            own = effects[k] if effects else absent
            totals = tuple(each[k] for each in sums) if sums else absent
            demeaning.demean(columns.table, k, codes, own, weights, totals, out[k], scratch)

    width = len(out)
    tasks = len(threads.spans(rows.count, _VALUE_WORK * width * len(codes), least=rows.count + 1))
    edges = [width * k // tasks for k in range(tasks + 1)]
    threads.run(task, list(itertools.pairwise(edges)))
