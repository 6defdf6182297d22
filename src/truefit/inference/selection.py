"""Chosen rows and columns, for the few that need more care than the rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from truefit.base.rows import Rows, Sparse


def take_rows(rows: Rows, positions: np.ndarray) -> Rows:
    """At least one of the rows, in the order given. Sparse ones stay sparse."""
    low, high = int(positions.min()), int(positions.max()) + 1
    within = positions - low

    def taken(array: Any) -> Any:
        # A frame's column in chunks can only be sliced.
        return None if array is None else array[low:high][within]

    return replace(
        rows,
        count=len(positions),
        dense=[taken(array) for array in rows.dense],
        responses=[taken(array) for array in rows.responses],
        weights=taken(rows.weights),
        frequencies=taken(rows.frequencies),
        sparse=rows.sparse and _take_entries(rows.sparse, positions),
        offset=taken(rows.offset),
        clusters=[taken(codes) for codes in rows.clusters],
        effects=[taken(codes) for codes in rows.effects],
        periods=taken(rows.periods),
        units=taken(rows.units),
        kept=None,
        locate=lambda row: rows.locate(int(positions[row])),
    )


def without_rows(rows: Rows, positions: np.ndarray) -> Rows:
    """By weight and not by count, since on the others' scale such a row's weight may overflow."""
    weights = np.ones(rows.count) if rows.weights is None else np.array(rows.weights[:])
    weights[positions] = 0
    return replace(rows, weights=weights)


def dense_columns(rows: Rows) -> list[np.ndarray]:
    """An array for each predictor, where the rows or the predictors are few."""
    columns = [column for array in rows.dense for column in np.atleast_2d(array.T)]
    if rows.sparse is None:
        return columns
    starts, places, values = rows.sparse
    own, filled = (
        slice(starts[0], starts[-1]),
        np.zeros((len(rows.names), rows.count), values.dtype),
    )
    np.add.at(filled, (places[own], np.repeat(np.arange(rows.count), np.diff(starts))), values[own])
    dense = dict(zip(rows.dense_positions, columns, strict=True))
    return [dense.get(j, column) for j, column in enumerate(filled)]


def _take_entries(entries: Sparse, positions: np.ndarray) -> Sparse:
    firsts = entries.starts[positions]
    lengths = entries.starts[positions + 1] - firsts
    starts = np.concatenate([[0], np.cumsum(lengths)])
    chosen = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
    return Sparse(starts, entries.columns[chosen], entries.values[chosen])
