"""The moments of every fold, from one pass, and through them of every training set."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import scipy

from truefit.base import threads
from truefit.base.errors import Error, require_observations
from truefit.base.partitions import Partitions
from truefit.base.rows import Rows, Sparse
from truefit.kernels import regression
from truefit.model.combination import plain_product
from truefit.moments import Moments
from truefit.moments.factorising import column_norms
from truefit.moments.scaling import Scaling
from truefit.moments.summing import row_work
from truefit.solvers.lasso.folds import Folds

Summing = Callable[[Rows], Moments]
_Sets = dict[tuple[int, bool], Moments]  # by fold, and whether it is the held-out set

_PIECE_VALUES = 1 << 18  # of one fold that are copied at a time, so that they stay in the cache
_SHARED_WORK = 3e7  # multiply-adds, below which threads would only wait for each other
_SQUARES_ERROR = 1e-9
# Past a few folds, their count times the columns squared. Each product takes 24 bytes in all.
_FEW_FOLDS, _MOST_PRODUCTS = 20, 4e7


class TooManyFolds(Error):
    """Their moments would outgrow the memory."""


class FoldMoments:
    """No training set is found by subtraction, so nothing in a held-out row can affect it."""

    def __init__(self, partitions: Partitions, folds: Folds, summing: Summing) -> None:
        sets = partitions.fold(partial(_sum_sets, folds, summing), _merge_blocks)
        require_observations(len(sets))
        self.keys = sorted(fold for fold, is_held_out in sets if is_held_out)
        self.held_out = [sets[fold, True] for fold in self.keys]
        self._sets = None if folds.is_partition else sets
        self._partitions, self._summing = partitions, summing
        folds.check(len(self.keys), sum(each.nobs for each in self.held_out))
        if self._sets is None:
            self._up_to = list(accumulate(self.held_out, Moments.merge))
            self._from = list(accumulate(self.held_out[:0:-1], Moments.merge))[::-1]

    @cached_property
    def whole(self) -> Moments:
        if self._sets is None:
            return self._up_to[-1].centred()
        return self._partitions.fold(self._summing, Moments.merge)

    def training(self, at: int) -> Moments:
        if self._sets is not None:
            moments = self._sets.get((self.keys[at], False))
            require_observations(moments.nobs if moments else 0)
            assert moments
            return moments.centred()
        if at == len(self.keys) - 1:
            return self._up_to[at - 1].centred()
        return (self._up_to[at - 1].merge(self._from[at]) if at else self._from[0]).centred()


def mean_squares(
    moments: Moments, scaling: Scaling, coefficients: np.ndarray, exponent: int
) -> tuple[np.ndarray, bool]:
    """The mean squared residual of some rows under each of several lines, in units of 2**exponent,
    and whether the moments are precise enough. `coefficients` is (2, lines, columns)."""
    common = scaling.merge(moments.scaling)
    moments, growth = moments.about(common), common.exponents - scaling.exponents
    # The largest term sets the scale, since a held-out value may be vastly greater than the rest.
    top = int(growth[coefficients[0].any(axis=0)].max())
    pairs = np.ldexp(coefficients, growth - top)
    vectors = pairs[0]
    squares = np.einsum("ij,ij->i", plain_product(vectors, moments.matrix()), vectors)
    noise = np.einsum("ij,ij,j->i", vectors, vectors, moments.noise)
    rounding = 2.0**-50 * np.einsum("ij,ij,j->i", vectors, vectors, moments.squares)
    for at in np.flatnonzero(rounding > _SQUARES_ERROR * squares):
        arguments = moments.gram, column_norms(moments, True), 0, moments.width - 1, True
        own, work = np.ascontiguousarray(pairs[:, at]), regression.workspace(moments.width)
        squares[at] = max(regression.measure(*arguments, own, work)[0], 0.0)
    with np.errstate(over="ignore"):
        means = np.ldexp(squares / moments.gram[0, 0], 2 * (scaling.exponents[-1] + top - exponent))
    return means, moments.is_exact or bool((noise <= _SQUARES_ERROR * squares).all())


def relative_weights(parts: list[Moments]) -> np.ndarray:
    exponents = np.array([each.weight_exponent for each in parts])
    return np.ldexp([each.gram[0, 0] for each in parts], exponents - exponents.max())


def _sum_sets(folds: Folds, summing: Summing, rows: Rows) -> _Sets:
    width, present = rows.dense_count + 2, list(folds.present(rows))
    _require_room(len(present), len(rows.names))
    piece = max(_PIECE_VALUES // width, 4 * len(rows.names)) * max(len(present), 1)
    sides = [True] if folds.is_partition else [True, False]
    edges = np.linspace(0, rows.count, -(-rows.count // piece) + 1).astype(int).tolist()
    tasks = [(span, fold, side) for span in pairwise(edges) for fold in present for side in sides]

    def task(number: int, _: int) -> _Sets:
        span, fold, is_held_out = tasks[number]
        part = rows.part(*span)
        counts = folds.held_out(part, fold) if is_held_out else folds.training(part, fold)
        return {(fold, is_held_out): summing(_taken(part, counts))} if counts.any() else {}

    at_once = None if rows.count * row_work(width) > _SHARED_WORK else 1
    sets: _Sets = {}
    for found in threads.in_order(task, list(pairwise(range(len(tasks) + 1))), at_once):
        sets = _merge_sets(sets, found)
    return sets


def _require_room(folds: int, columns: int) -> None:
    if folds > (most := max(_FEW_FOLDS, int(_MOST_PRODUCTS / (columns + 2) ** 2))):
        raise TooManyFolds(
            f"With {columns:,} columns and no penalty there can be at most {most:,} folds. "
            "Use fewer, or give several groups one label."
        )


def _merge_blocks(first: _Sets, second: _Sets) -> _Sets:
    if sets := _merge_sets(first, second):
        _require_room(
            sum(is_held_out for _, is_held_out in sets), next(iter(sets.values())).predictors
        )
    return sets


def _merge_sets(first: _Sets, second: _Sets) -> _Sets:
    return first | {key: first[key].merge(x) if key in first else x for key, x in second.items()}


def _taken(rows: Rows, counts: np.ndarray) -> Rows:
    """Each row as many times as its count. Successive rows are not copied."""
    index = np.flatnonzero(counts)
    frequencies = counts[index] if counts.dtype != bool and counts.max() > 1 else None
    if index[-1] - index[0] + 1 == len(index):
        return replace(rows.part(int(index[0]), int(index[-1]) + 1), frequencies=frequencies)

    def take(array: Any) -> np.ndarray:
        array = array[:]
        return array.take(index, axis=0) if array.flags.c_contiguous else array[index]

    return Rows(
        len(index),
        rows.names,
        [take(array) for array in rows.dense],
        [take(array) for array in rows.responses],
        rows.response_names,
        None if rows.weights is None else take(rows.weights),
        frequencies,
        rows.sparse and _sparse_rows(rows.sparse, index, len(rows.names)),
        rows.positions,
        locate=lambda row: rows.locate(int(index[row])),
    )


def _sparse_rows(sparse: Sparse, index: np.ndarray, width: int) -> Sparse:
    starts, own = sparse.starts - sparse.starts[0], slice(sparse.starts[0], sparse.starts[-1])
    entries = sparse.values[own], sparse.columns[own], starts
    matrix = scipy.sparse.csr_array(entries, shape=(len(starts) - 1, width))[index]
    return Sparse(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)
