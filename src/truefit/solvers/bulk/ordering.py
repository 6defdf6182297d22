"""Putting rows in the order of their groups, and fits in the order of the result."""

from typing import NamedTuple

import numpy as np

from truefit.base import threads
from truefit.kernels.bulk.codes import sort_rows

_MOVE_WORK = 40  # multiply-adds that take as long as fetching a value from afar


class Sorted(NamedTuple):
    """Group g's rows are order[edges[g]:edges[g + 1]], in the order that they came."""

    order: np.ndarray
    edges: np.ndarray


def sorted_by_group(codes: np.ndarray, groups: int) -> Sorted:
    """Without the rows of code -1."""
    order, edges = np.empty(len(codes), np.intp), np.zeros(groups + 2, np.intp)
    sort_rows(codes, edges, order)
    return Sorted(order[: edges[-1]], edges[:-1])


def gathered(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """values[..., positions], on all the threads."""
    values = np.ascontiguousarray(values) if values.strides[-1] != values.itemsize else values
    out = np.empty((*values.shape[:-1], len(positions)), values.dtype)

    def take(start: int, stop: int) -> None:
        for row, to in zip(np.atleast_2d(values), np.atleast_2d(out), strict=True):
            row.take(positions[start:stop], out=to[start:stop], mode="wrap")  # with no buffer

    threads.run(take, threads.spans(len(positions), _MOVE_WORK * len(np.atleast_2d(out))))
    return out


def places_in(order: np.ndarray, count: int) -> np.ndarray:
    """Where each of so many rows stands in an order, or -1."""
    places = np.full(count, -1) if len(order) < count else np.empty(count, np.intp)

    def place(start: int, stop: int) -> None:
        places[order[start:stop]] = np.arange(start, stop)

    threads.run(place, threads.spans(len(order), _MOVE_WORK))
    return places
