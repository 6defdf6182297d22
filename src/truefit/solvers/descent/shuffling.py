"""The order of an epoch's visits.

Fetching single rows at random from a large array costs twice what a step does, and far more if it
is stored by column. So where neighbouring rows are no more alike than any others, short runs of
them are drawn, and several runs take turns. Sorted rows are drawn singly.
"""

from collections.abc import Iterator

import numpy as np

from truefit.kernels.descent_rows import draw_rows
from truefit.solvers.descent.buffers import Buffer, numbered

_RUN, _COLUMN_RUN, _RUNS_MIXED = 16, 64, 16
_LEAST_VALUES, _LEAST_RUNS = 1 << 19, 1 << 10  # fewer are in the cache, or too few to judge
_SAMPLED_RUNS, _SAMPLED_VALUES = 256, 1 << 15  # in all, and at once
_MOST_INFLATION = 1.5  # of a run's variance: five standard errors above that of unrelated rows


def run_length(buffer: Buffer, order: np.ndarray) -> int:
    """How many neighbouring rows to draw together. Rows stored by column gain from more."""
    lengths = (_RUN,) if buffer.is_in_place else (_COLUMN_RUN, _RUN)
    return next((length for length in lengths if _suits_runs(buffer, order, length)), 1)


def _suits_runs(buffer: Buffer, order: np.ndarray, run: int) -> bool:
    count, width = buffer.rows.count, len(buffer.rows.names) + 1
    if count < _LEAST_RUNS * run or count * width < _LEAST_VALUES:
        return False
    if (order[run // 2 :] == order[: -run // 2]).any():
        return False  # the many visits to one heavy row would come in bursts
    firsts = np.linspace(0, count - run, _SAMPLED_RUNS).astype(np.int64)
    chosen = (firsts[:, None] + np.arange(run)).astype(numbered(count, count).dtype)
    means, within = [], np.zeros(width)
    for runs in in_turn(chosen, max(_SAMPLED_VALUES // (run * width), 1)):
        values = buffer.values(runs.ravel()).reshape(len(runs), run, width)
        means.append(values.mean(axis=1))
        values -= means[-1][:, None]
        within += np.einsum("ijk,ijk->k", values, values) / (_SAMPLED_RUNS * (run - 1))
    return bool((run * np.concatenate(means).var(axis=0) <= _MOST_INFLATION * within).all())


def in_turn(order: np.ndarray, at_once: int) -> Iterator[np.ndarray]:
    return (order[start : start + at_once] for start in range(0, len(order), at_once))


def singly(
    order: np.ndarray, at_once: int, random: np.random.Generator, replace: bool
) -> Iterator[np.ndarray]:
    for start in range(0, len(order), at_once):
        chosen = np.empty(min(at_once, len(order) - start), order.dtype)
        draw_rows(order, start, random.bit_generator.random_raw() >> 1, replace, chosen)
        yield chosen


def by_runs(
    order: np.ndarray, run: int, at_once: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows in the order that is quick to fetch, and the permutation of them to step in."""
    whole = len(order) // run
    runs, rest = order[: whole * run].reshape(whole, run), order[whole * run :]
    mixing = numbered(0, 0)
    for drawn in in_turn(random.permutation(whole), -(-at_once // run)):
        rows, rest = np.concatenate([runs.take(drawn, axis=0).ravel(), rest]), rest[:0]
        if len(mixing) != len(rows):
            mixing = _mixing(len(rows), run, random)
        yield rows, mixing


def _mixing(count: int, run: int, random: np.random.Generator) -> np.ndarray:
    """Several runs take turns, each from a random row of its own and round again to it."""
    runs = np.arange(-(-count // (run * _RUNS_MIXED)) * _RUNS_MIXED).reshape(-1, 1, _RUNS_MIXED)
    turns = np.arange(run)[:, None] + random.integers(run, size=runs.shape)
    positions = (runs * run + (turns & (run - 1))).ravel()
    return positions[positions < count].astype(np.int32)
