"""From a block of rows to its moments, on as many threads as are worth using."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels import triangle
from truefit.kernels.columns import SCRATCH, TILE, Columns, aligned, is_native
from truefit.kernels.exact_sums import TILES, exact_sums
from truefit.kernels.fast_sums import fast_sums, tile_size
from truefit.kernels.narrow_sums import MOST_WIDTH, kinds_of, narrow_sums
from truefit.kernels.sparse_sums import sparse_sums, workspace
from truefit.moments.measuring import column_roundings, measure_dense, measure_sparse
from truefit.moments.precision import fits_scaling, is_exact_tier_free
from truefit.moments.relations import Relations
from truefit.moments.state import EXACT_EPSILON, FAST_EPSILON, Moments, check_width

EXACT_COST, _NARROW_COST = 6, 0.6  # of a product, in fast multiply-adds
_UNEVEN = 12  # times the exact tier's error, where equal products all round away beside a far row's
_CONVERTED_VALUES = 1 << 20  # in a task, of a dtype that kernels cannot read in place
_MERGE_COST = 8000  # a task should do this much work for each entry of the moments that it merges


def row_work(width: int) -> float:
    """What a row costs the fast tier, in multiply-adds."""
    return width * (width / 2 + 8)


def sum_rows(
    rows: Rows, *, exact: bool, relations: Relations | None = None, pair_responses: bool = True
) -> Moments:
    """The moments by one tier. Unless `exact`, the caller must check that they are good enough.

    No fit reads the product of two different responses, so these may be left as zeros.
    """
    check_width(len(rows.names))
    arrays = [*rows.dense, *rows.responses]
    roundings = column_roundings(arrays)
    width, full_width = len(roundings), 1 + len(rows.names) + len(rows.response_names)
    exact = exact or (is_exact_tier_free(rows.count, full_width) and not relations)
    paired = width if pair_responses else width - len(rows.response_names) + 1
    is_plain = width <= MOST_WIDTH and not (exact or relations or rows.sparse)
    kinds = kinds_of(arrays) if is_plain else None
    work = row_work(width) * (EXACT_COST if exact else _NARROW_COST if kinds else 1)
    if rows.sparse is not None:
        entries = (rows.sparse.starts[-1] - rows.sparse.starts[0]) / max(rows.count, 1)
        work += (30 if exact else 10) * entries * (entries + width + 4)
    most = most_converted(arrays, width)
    spans = threads.spans(rows.count, work, _MERGE_COST * full_width**2 / work, most)
    every = [rows.weights, rows.frequencies, *arrays]
    job = _Pass(rows, every, roundings, exact, kinds, paired, relations)
    if len(spans) == 1:
        moments = job.sum(0, rows.count)
    else:
        # Each running task holds its own moments, and together these should not outweigh the data.
        at_once = max(2, rows.count // (4 * full_width)) if full_width > 500 else None
        merge = functools.partial(Moments.merge, independent=not exact, in_place=True)
        moments = functools.reduce(merge, threads.in_order(job.sum, spans, at_once))
        if not exact:
            least = FAST_EPSILON * _least_share(rows) * moments.squares
            moments.noise = np.maximum(moments.noise, least)
    if rows.sparse is None:
        return moments
    order = np.concatenate([[0], sparse_slots(rows, width), np.arange(1 + rows.dense_count, width)])
    return moments.rearranged(order, len(rows.names)).centred()


class _Arguments(NamedTuple):
    """The arguments with which every summing kernel starts."""

    table: np.ndarray
    rows: int
    weight_scale: float
    scales: np.ndarray
    shifts: np.ndarray


@dataclass(slots=True)
class _Pass:
    rows: Rows
    arrays: list[np.ndarray | None]
    roundings: np.ndarray  # of [1, dense columns, responses]
    exact: bool
    kinds: tuple | None  # if the columns suit `narrow_sums`
    paired: int  # the leading columns, whose products with every other are wanted
    relations: Relations | None

    def sum(self, start: int, stop: int) -> Moments:
        rows, exact, columns = self.rows, self.exact, Columns(self.arrays, start, stop)
        table, count, width = columns.table, columns.count, len(self.roundings)
        scratch = aligned(SCRATCH + tile_size(width) * (TILES if exact else 1))
        weighting, scaling = measure_dense(rows, columns, start, exact, scratch)
        scales = scaling.scales
        if relations := self.relations:
            scaling[relations.targets] = relations.scaling[relations.targets]
            scales[relations.targets] = 1.0  # their residuals come scaled
        full_width = 1 + len(rows.names) + len(rows.response_names)
        gram, noise = triangle.allocate(full_width), np.zeros(full_width)
        scaled = _Arguments(table, count, 2.0**-weighting.exponent, scales, scaling.shifts)
        if exact:
            # Its roundings grow with the rows in a tile.
            share = min(0.15 + count / TILE, 1.0)
            share *= _UNEVEN if exact_sums(*scaled, scratch, gram) else 1
        elif not self._sum_narrowly(scaled, start, scratch, gram, noise):
            substitution = relations and relations.substitution(table)
            fast_sums(*scaled, start, self.paired, scratch, gram, noise, substitution)
        if not exact and rows.weights is None and rows.frequencies is None:
            gram[0, 0], gram[1, 0] = count, 0.0  # which the dither left a rounding away
        moments = Moments(len(rows.names), gram, scaling, *weighting, noise, exact, self.roundings)
        if rows.sparse is not None:
            moments = _with_entries(moments, rows.part(start, stop), scaled)

        if exact:
            triangle.bound_errors(gram, EXACT_EPSILON, share, noise)
        elif not fits_scaling(triangle.bound_errors(gram, FAST_EPSILON, _least_share(rows), noise)):
            if relations:
                raise OverflowError
            return replace(self, exact=True).sum(start, stop)
        return moments

    def _sum_narrowly(self, scaled: _Arguments, *rest: Any) -> bool:
        if not self.kinds:
            return False
        table, count, weight_scale, scales, shifts = scaled
        constants = tuple(scales.tolist()), tuple(shifts.tolist())
        return narrow_sums(table, count, weight_scale, *constants, self.kinds, *rest)


def _with_entries(dense: Moments, rows: Rows, scaled: _Arguments) -> Moments:
    """Add the sparse columns, for which the moments have room after the dense ones."""
    assert rows.sparse is not None
    slots, scaling = sparse_slots(rows, dense.width), measure_sparse(rows, dense.weight_exponent)[0]
    entries = *rows.sparse, slots, scaling.scales, *workspace(dense.width, len(slots))
    sparse_sums(*scaled, dense.is_exact, dense.gram, *entries)
    scaling, rounding = scaling[slots >= dense.width], column_roundings([rows.sparse.values])[1]
    return replace(
        dense,
        scaling=dense.scaling.followed_by(scaling),
        roundings=np.concatenate([dense.roundings, np.full(scaling.width, rounding)]),
    )


def most_converted(arrays: Sequence[np.ndarray], width: int) -> int | None:
    """The most rows for a task, if kernels cannot read some of the arrays in place."""
    return None if all(map(is_native, arrays)) else _CONVERTED_VALUES // width


def _least_share(rows: Rows) -> float:
    """Of the fast tier's error, what remains however many tiles average it. Products of sparse
    entries are not dithered."""
    return 0.01 if rows.sparse is None else 0.1


def sparse_slots(rows: Rows, width: int) -> np.ndarray:
    """Each predictor's column while summing, when the sparse ones follow the responses."""
    slots = np.zeros(len(rows.names), np.int64)
    if rows.positions is not None:
        slots[rows.positions] = 1 + np.arange(len(rows.positions))
    slots[slots == 0] = width + np.arange(np.count_nonzero(slots == 0))
    return slots
