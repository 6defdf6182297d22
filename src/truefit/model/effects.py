"""Absorbed effects: what they take from each column, and what a solution must know of them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels import demeaning
from truefit.kernels.columns import SCRATCH, Columns

_VALUE_WORK = 60  # for each factor, in fast multiply-adds

# For each factor, a pair of floats for each column and level: (columns, levels, 2).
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


@dataclass(frozen=True)
class ColumnEffects:
    """The least-squares effects of each of some columns, in the user's units."""

    columns: Sequence[str]
    values: ByLevel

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
        effects = [[each[k] for each in self.values] for k in self.positions(names)]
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
        pairs = sum(
            each[position].take(own, 0) for each, own in zip(self.values, codes, strict=True)
        )
        return np.sum(pairs, axis=1)

    def add(self, steps: Sequence[np.ndarray]) -> None:
        """In place. Each factor's step has a row for each column."""
        for values, step in zip(self.values, steps, strict=True):
            demeaning.add_to_pairs(values.reshape(-1, 2), step.ravel())


def zeros_by_level(columns: int, sizes: Sequence[int]) -> ByLevel:
    return [np.zeros((columns, size, 2)) for size in sizes]


def add_level_sums(rows: Rows, sums: ByLevel, weight_exponent: int) -> None:
    """Add every column's weighted values, as they stand."""
    _demean(rows, None, sums, weight_exponent, None)


def _demean(
    rows: Rows,
    effects: list[list[np.ndarray]] | None,
    sums: ByLevel | None,
    weight_exponent: int,
    out: np.ndarray | None,
) -> None:
    """Threads share out the columns, so their number changes no bit."""
    columns, codes = Columns([*rows.dense, *rows.responses], 0, rows.count), tuple(rows.effects)
    weights = rows.row_weights(weight_exponent) if rows.weighting and sums else None

    def task(start: int, stop: int) -> None:
        for k in range(start, stop):
            own = None if effects is None else tuple(effects[k])
            totals = None if sums is None else tuple(each[k] for each in sums)
            column = None if out is None else out[k]
            demeaning.demean(
                columns.table, k, codes, own, weights, totals, column, np.empty(SCRATCH)
            )

    width = len(columns.table)
    tasks = len(threads.spans(rows.count, _VALUE_WORK * width * len(codes), least=rows.count))
    edges = np.linspace(0, width, min(tasks, width) + 1).astype(int).tolist()
    threads.run(task, list(itertools.pairwise(edges)))
