"""The order of an epoch's visits.

Fetching single rows at random from a large array costs twice what a step does, and far more if it
is stored by column. So where neighbouring rows are no more alike than any others, short runs of
them are drawn, and the rows of many runs are then shuffled together. Sorted rows are drawn singly.
"""

from collections.abc import Iterator

import numpy as np

from truefit.descent.windows import Window, numbered
from truefit.kernels.descent_rows import deal

_RUN, _MIXED_ROWS = 16, 1024
_LEAST_VALUES, _LEAST_ROWS = 1 << 19, 1 << 14  # fewer are in the cache, or too few to judge
_SAMPLED_RUNS, _SAMPLED_VALUES = 256, 1 << 15  # in all, and at once
_MOST_INFLATION = 1.5  # of a run's variance: five standard errors above that of unrelated rows


def suits_runs(window: Window) -> bool:
    count, width = window.rows.count, len(window.rows.names) + 1
    if count < _LEAST_ROWS or count * width < _LEAST_VALUES:
        return False
    firsts = np.linspace(0, count - _RUN, _SAMPLED_RUNS).astype(np.int64)
    chosen = (firsts[:, None] + np.arange(_RUN)).astype(numbered(count, count).dtype)
    means, within = [], np.zeros(width)
    for runs in in_turn(chosen, max(_SAMPLED_VALUES // (_RUN * width), 1)):
        values = window.values(runs.ravel()).reshape(len(runs), _RUN, width)
        means.append(values.mean(axis=1))
        values -= means[-1][:, None]
        within += np.einsum("ijk,ijk->k", values, values) / (_SAMPLED_RUNS * (_RUN - 1))
    return bool((_RUN * np.concatenate(means).var(axis=0) <= _MOST_INFLATION * within).all())


def in_turn(order: np.ndarray, at_once: int) -> Iterator[np.ndarray]:
    return (order[start : start + at_once] for start in range(0, len(order), at_once))


def singly(
    order: np.ndarray, at_once: int, random: np.random.Generator, replace: bool
) -> Iterator[np.ndarray]:
    for start in range(0, len(order), at_once):
        chosen = np.empty(min(at_once, len(order) - start), order.dtype)
        deal(order, start, len(order), _seed(random), replace, chosen)
        yield chosen


def by_runs(
    order: np.ndarray, at_once: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows in the order that is quick to fetch, and the permutation of them to step in."""
    whole = len(order) // _RUN
    runs, rest = order[: whole * _RUN].reshape(whole, _RUN), order[whole * _RUN :]
    groups, mixing = max(at_once // _MIXED_ROWS, 1), np.zeros(0, np.int32)
    for drawn in in_turn(random.permutation(whole), groups * _MIXED_ROWS // _RUN):
        rows, rest = np.concatenate([rest, runs.take(drawn, axis=0).ravel()]), rest[:0]
        if len(mixing) != len(rows):
            mixing = np.empty(len(rows), np.int32)
            deal(numbered(0, len(rows)), 0, _MIXED_ROWS, _seed(random), False, mixing)
        yield rows, mixing


def _seed(random: np.random.Generator) -> int:
    return random.bit_generator.random_raw() >> 1
