"""Blocks as very many fits take them: dense, and with nothing but observations."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truefit.base import threads
from truefit.base.rows import Rows, joined
from truefit.inference.selection import dense_columns, take_rows
from truefit.kernels.columns import SCRATCH, Columns, aligned
from truefit.kernels.weights import total_weights
from truefit.moments.checks import refuse_non_finite, refuse_weight


def in_arrays(rows: Rows) -> Rows:
    """With any column that a frame keeps in chunks as one array."""
    weights, frequencies = (None if x is None else x[:] for x in (rows.weights, rows.frequencies))
    dense, responses = [array[:] for array in rows.dense], [array[:] for array in rows.responses]
    return replace(rows, dense=dense, responses=responses, weights=weights, frequencies=frequencies)


def densified(rows: Rows) -> Rows:
    if rows.sparse is None:
        return rows
    return replace(rows, dense=dense_columns(rows), sparse=None, positions=None)


def as_one_block(blocks: Sequence[Rows]) -> Rows:
    """Dense, and with its `kept` over all the input's rows."""
    whole = joined(dense := [densified(rows) for rows in blocks if rows.count] or blocks[:1])
    if len(blocks) == 1:
        return whole
    masks = [np.ones(rows.count, bool) if rows.kept is None else rows.kept for rows in blocks]
    offsets = [rows.offset for rows in dense if rows.offset is not None]
    kept = np.concatenate(masks) if sum(map(len, masks)) > whole.count else None
    return replace(whole, kept=kept, offset=np.concatenate(offsets) if offsets else None)


def complete(rows: Rows, lacking: Sequence[np.ndarray] = ()) -> tuple[Rows, np.ndarray]:
    """A block of arrays without its rows that have no weight or are incomplete, by a NaN or by
    any of the masks given, and the positions of the latter. Refuses infinity."""
    counts = [x for x in (rows.weights, rows.frequencies) if x is not None]
    doubtful = _not_all_finite([*rows.dense, *rows.responses, *counts], rows.count)
    lacks = [*lacking, *(_any_in_row(np.isnan(values)) for values in doubtful)]
    incomplete = np.flatnonzero(np.logical_or.reduce(lacks)) if lacks else np.zeros(0, np.intp)
    lacks += [values == 0 for values in counts if not values.all()]
    if lacks and not (is_kept := ~np.logical_or.reduce(lacks)).all():
        rows = take_rows(rows, np.flatnonzero(is_kept)) if is_kept.any() else rows.part(0, 0)
        rows.kept = is_kept
    for values in (*rows.dense, *rows.responses) if doubtful else ():
        if (is_infinite := _any_in_row(np.isinf(values))).any():
            refuse_non_finite(rows, int(is_infinite.argmax()))
    return rows, incomplete


def check_weights(rows: Rows) -> None:
    if rows.weighting:
        columns = Columns([rows.weights, rows.frequencies], 0, rows.count)
        if (bad := total_weights(columns.table, rows.count, aligned(SCRATCH))[0]) >= 0:
            refuse_weight(rows, bad)


def _any_in_row(marks: np.ndarray) -> np.ndarray:
    return np.logical_or.reduce(marks, axis=1) if marks.ndim == 2 else marks


def _not_all_finite(arrays: list[np.ndarray], count: int) -> list[np.ndarray]:
    """They may include some whose sums merely overflow."""
    floats = [array for array in arrays if array.dtype.kind == "f"]

    def sums(start: int, stop: int) -> list[float]:
        return [np.einsum(array[start:stop], range(array.ndim), []) for array in floats]

    values = sum(array.size for array in floats) / max(count, 1)
    found = list(threads.in_order(sums, threads.spans(count, 4 * values)))
    return [x for x, *own in zip(floats, *found, strict=True) if not all(map(math.isfinite, own))]
