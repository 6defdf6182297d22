"""From a block of rows to its moments, on as many threads as are worth using."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows
from truefit.kernels import triangle
from truefit.kernels.columns import SCRATCH, TILE, Columns, aligned, is_native
from truefit.kernels.compensated_sums import compensated_sums
from truefit.kernels.exact_sums import TILES, exact_sums
from truefit.kernels.fast_sums import fast_sums, tile_size
from truefit.kernels.narrow_sums import MOST_WIDTH, kinds_of, narrow_sums
from truefit.moments.measuring import column_roundings, measure_dense
from truefit.moments.precision import fits_scaling, is_exact_tier_free
from truefit.moments.relations import Relations
from truefit.moments.scaling import Scaling, Weighting
from truefit.moments.sparse import (
    entries_per_row,
    is_shared_by_bands,
    with_entries,
)
from truefit.moments.state import (
    COMPENSATED_EPSILON,
    EXACT_EPSILON,
    FAST_EPSILON,
    Moments,
    check_width,
)

EXACT_COST, _COMPENSATED_COST, _NARROW_COST = 6, 2.5, 0.6  # of a product, in fast multiply-adds
_FAR_SPREADS = 100  # from zero to a column's mean, past which the compensated tier shifts it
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
        entries = entries_per_row(rows)
        work += (30 if exact else 10) * entries * (entries + width + 4)
    most = most_converted(arrays, width)
    least = _MERGE_COST * full_width**2 / work
    is_banded = rows.sparse is not None and not exact and is_shared_by_bands(rows)
    with threads.alone() if is_banded else contextlib.nullcontext():
        spans = threads.spans(rows.count, work, least, most)
    every = [rows.weights, rows.frequencies, *arrays]
    job = _Pass(rows, every, roundings, exact, kinds, paired, relations)
    if len(spans) == 1:
        moments = job.sum(0, rows.count)
    else:
        at_once = 1 if is_banded else _most_at_once(rows.count, full_width)
        parts = threads.in_order(job.sum, spans, at_once)
        merge = functools.partial(Moments.merge, independent=not exact, in_place=True)
        moments = functools.reduce(merge, parts)
        if not exact:
            floor = FAST_EPSILON * _least_share(rows) * moments.squares
            moments.noise = np.maximum(moments.noise, floor)
    if rows.sparse is None:
        return moments
    # Sparse columns have no shifts. Centring many takes long, and small means cost no digits.
    is_needless = (
        is_banded and (3 * moments.sums**2 <= moments.gram[0, 0] * moments.squares)[1:].all()
    )
    return moments if is_needless else moments.centred()


def compensated_scaling(coarse: Moments) -> Scaling:
    """A shift rounds nothing if all the values are near it. Otherwise it is hardly needed."""
    means, total = coarse.means, coarse.gram.item(0)
    variances = coarse.squares / total - (coarse.sums / total) ** 2
    return coarse.scaling.with_shifts(means * (means**2 > _FAR_SPREADS**2 * variances))


def sum_compensated(rows: Rows, scaling: Scaling) -> Moments | None:
    """By the compensated tier, which the caller must check is good enough. None where it cannot
    take the rows, or `compensated_scaling` gave a scaling that does not suit them."""
    if rows.weighting or rows.sparse is not None or not rows.count:
        return None
    width, arrays = scaling.width, [*rows.dense, *rows.responses]
    roundings = column_roundings(arrays)

    def task(start: int, stop: int) -> Moments | None:
        columns, gram = Columns([None, None, *arrays], start, stop), triangle.allocate(width)
        scaled = _Arguments(columns.table, columns.count, 1.0, scaling.scales, scaling.shifts)
        if not compensated_sums(*scaled, aligned(SCRATCH + 2 * tile_size(width)), gram):
            return None
        noise, weighting = np.zeros(width), Weighting(0, columns.count, 0.0)
        if not fits_scaling(triangle.bound_errors(gram, COMPENSATED_EPSILON, 1.0, noise)):
            return None
        return Moments(len(rows.names), gram, scaling, *weighting, noise, False, roundings)

    work, total = _COMPENSATED_COST * row_work(width), None
    most = most_converted(arrays, width)
    spans = threads.spans(rows.count, work, _MERGE_COST * width**2 / work, most)
    for part in threads.in_order(task, spans, _most_at_once(rows.count, width)):
        if not part:
            return None
        total = total.merge(part, in_place=True) if total else part
    return total


def _most_at_once(count: int, width: int) -> int | None:
    """Each running task holds its own moments, and together these should not outweigh the data."""
    return max(2, count // (4 * width)) if width > 500 else None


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
        gram, noise = triangle.allocate(width), np.zeros(width)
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
            moments = with_entries(moments, rows.part(start, stop), scaled)
            gram, noise = moments.gram, moments.noise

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


def most_converted(arrays: Sequence[np.ndarray], width: int) -> int | None:
    """The most rows for a task, if kernels cannot read some of the arrays in place."""
    return None if all(map(is_native, arrays)) else _CONVERTED_VALUES // width


def _least_share(rows: Rows) -> float:
    """Of the fast tier's error, what remains however many tiles average it. Products of sparse
    entries are not dithered."""
    return 0.01 if rows.sparse is None else 0.1
