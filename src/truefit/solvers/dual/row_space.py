"""An orthonormal basis for the span of a wide matrix's rows: quickly, or whatever the units."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from truefit.base import threads
from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.model.solution import times_power_of_two
from truefit.moments import Moments
from truefit.moments.float_factor import Cholesky
from truefit.moments.precision import is_within_promise
from truefit.moments.summing import sum_rows
from truefit.solvers.dual.features import Features

_EPSILON = 2.0**-52
_BAND = 4  # columns within this many powers of two of each other are factorised together
_WIDEST_RANGE = 950  # powers of two; past this a reflection's small entries would underflow


class RowSpace(NamedTuple):
    coordinates: np.ndarray  # of each row on the basis
    slopes: Callable[[np.ndarray], np.ndarray]  # rows of slopes on the basis, as slopes on X
    error: float


def by_cholesky(features: Features, ridge: float) -> RowSpace | None:
    """From X·Xᵀ, or None where squaring the condition would cost promised digits."""
    if not features.width:
        return None
    count, step = features.count, max((1 << 19) // features.count, 1024)
    spans = [(start, min(start + step, features.width)) for start in range(0, features.width, step)]

    def products(values: np.ndarray) -> Moments:
        return sum_rows(Rows(values.shape[1], (), (), [values.T], [""] * count), exact=False)

    try:
        if features.as_given is None:
            parts = threads.in_order(
                lambda *span: products(features.read(slice(*span))),
                spans,
                2 if count > 500 else None,
            )
            moments = functools.reduce(Moments.merge, parts)
        else:
            moments = products(features.as_given)
    except DataError:
        features.check_finite()  # names the place properly, unless a difference merely overflowed
        return None
    top = int(moments.scaling.exponents[1:].max())
    exponents, ridge = moments.scaling.exponents[1:] - top, times_power_of_two(ridge, -2 * top)
    sums = moments.about_zero().matrix()[1:, 1:]
    kernel = sums * np.ldexp(1.0, exponents) * np.ldexp(1.0, exponents)[:, None]
    noise = (
        np.ldexp(moments.noise[1:], 2 * exponents).max() + 2 * _EPSILON * kernel.diagonal().max()
    )
    if features.is_centred:
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1)[:, None]
    # Centring takes one direction away. In wild units the duals, which square them, overflow.
    rank = count - features.is_centred
    if not rank or abs(top) > 400:
        return None
    factor = Cholesky(rank, lambda lower: np.copyto(lower, np.tril(kernel[:rank, :rank])))
    if not (factor.shares * kernel.diagonal()[:rank]).min() > 8 * noise:
        return None
    coordinates = np.zeros((count, rank))
    coordinates[:rank] = np.tril(factor.lower)
    coordinates[rank:] = -coordinates.sum(axis=0)
    inverses, covariance = factor.invert()
    inverse, covariance = inverses[0, :rank, :rank], np.tril(covariance[:rank, :rank])
    norm = math.sqrt(
        2 * np.einsum("ij,ij", covariance, covariance)
        - covariance.diagonal() @ covariance.diagonal()
    )
    inverse_norm = min(norm, 8 * count**0.5 / ridge if ridge else np.inf)
    error = float(4 * noise * inverse_norm)
    if not is_within_promise(error):
        return None

    def slopes(on_basis: np.ndarray) -> np.ndarray:
        duals = np.zeros((len(on_basis), count))
        # Without pivoting, the inverse's large entries cancel. A second step repairs the loss.
        for _ in range(2):
            missed = on_basis - np.einsum("kj,ji->ki", duals, coordinates)
            duals[:, :rank] += np.einsum("ki,ij->kj", missed, inverse)
        duals = np.ldexp(duals, -top)
        duals -= duals.mean(axis=1, keepdims=True) * features.is_centred
        parts = threads.in_order(lambda *span: features.combine(duals, slice(*span)), spans)
        return np.hstack(list(parts))

    return RowSpace(coordinates * 2.0**top, slopes, error)


class _Group(NamedTuple):
    """Columns of like size, as X[:, columns]ᵀ = 2**exponent·Q·rotation·rows."""

    columns: np.ndarray
    exponent: int
    rotation: np.ndarray
    rows: np.ndarray
    noise: float


def by_qr(features: Features, ridge: float) -> RowSpace:
    """By Householder reflections with sorted rows and pivoted columns, which disturb each of X's
    columns only in proportion to its own size."""
    first = int(features.is_centred)  # that row is then zeros
    groups = [_factorise_group(features, *each) for each in _like_sized(features)]
    groups = [group for group in groups if len(group.rows)]
    if not groups:
        return RowSpace(
            np.zeros((features.count, 0)), lambda z: np.zeros((len(z), features.width)), 0.0
        )
    # Which rows of X depend on others is decided with every column on one scale.
    level = np.vstack([group.rows for group in groups])
    upper, order = scipy.linalg.qr(level, mode="r", pivoting=True)
    rank = max(
        int(np.sum(np.abs(upper.diagonal()) > np.linalg.norm([group.noise for group in groups]))), 1
    )
    relations = scipy.linalg.solve_triangular(upper[:rank, :rank], upper[:rank])

    top = groups[0].exponent
    exponents = [max(group.exponent, top - _WIDEST_RANGE) for group in groups]
    middle = (top + exponents[-1]) // 2
    lengths = [len(group.rows) for group in groups]
    graded = np.ldexp(level[:, order[:rank]], np.repeat(exponents, lengths)[:, None] - middle)
    sizes = np.abs(graded).max(axis=1)
    by_size = np.argsort(-sizes, kind="stable")
    basis, triangle, pivots = scipy.linalg.qr(graded[by_size], mode="economic", pivoting=True)
    coordinates = np.zeros((features.count, rank))
    coordinates[first + order] = np.ldexp(relations[pivots].T @ triangle.T, middle)
    shrinkage = (sizes[by_size[:rank]] / np.abs(triangle.diagonal())).max()
    with np.errstate(all="ignore"):  # a ridge damps the weak directions
        damped = 8 * np.square(coordinates).sum() / ridge
    condition = np.fmin(np.linalg.cond(upper[:rank, :rank]), damped)
    error = 8 * _EPSILON * (condition + shrinkage * rank**0.5)

    def slopes(on_basis: np.ndarray) -> np.ndarray:
        stacked = (basis @ on_basis.T)[np.argsort(by_size)]
        out = np.zeros((len(on_basis), features.width))
        for group, exponent, part in zip(
            groups, exponents, np.split(stacked, np.cumsum(lengths)), strict=False
        ):
            # Q is as large as the data, so it is made again rather than kept.
            reflections, factors = _reflect(features, group.columns, group.exponent)
            padded = np.zeros((len(group.columns), len(on_basis)))
            padded[: len(group.rotation)] = group.rotation @ part
            rotated = lapack.dgemqrt(reflections[:, : factors.shape[1]], factors, padded)[0]
            out[:, group.columns] = np.ldexp(rotated.T, exponent - group.exponent)
        return out

    return RowSpace(coordinates, slopes, float(error))


def _like_sized(features: Features) -> list[tuple[np.ndarray, int]]:
    """The columns that are not zeros, in groups with their exponents, the largest first."""
    step = max((1 << 19) // features.count, 8 * features.count)
    parts = (features.read(slice(start, start + step)) for start in range(0, features.width, step))
    sizes = np.concatenate([np.zeros(0), *(np.abs(values).max(axis=0) for values in parts)])
    if not np.isfinite(sizes).all():
        raise DataError(
            f"Column {int(np.isfinite(sizes).argmin())} spans more than float64 can hold."
        )
    exponents = -(-np.frexp(sizes)[1] // _BAND) * _BAND
    groups = []
    for exponent in np.unique(exponents[sizes > 0])[::-1].tolist():
        columns = np.flatnonzero((exponents == exponent) & (sizes > 0))
        groups += [
            (columns[start : start + step], exponent) for start in range(0, len(columns), step)
        ]
    return groups


def _reflect(features: Features, columns: np.ndarray, exponent: int) -> tuple[np.ndarray, ...]:
    """LAPACK's recursive QR, which on a tall matrix is several times quicker than its usual one."""
    values = np.ldexp(features.read(columns)[int(features.is_centred) :], -exponent).T
    return lapack.dgeqrt(min(32, *values.shape), values, overwrite_a=True)[:2]


def _factorise_group(features: Features, columns: np.ndarray, exponent: int) -> _Group:
    reflections, factors = _reflect(features, columns, exponent)
    rotation, upper, pivots = scipy.linalg.qr(
        np.triu(reflections[: factors.shape[1]]), pivoting=True, mode="economic"
    )
    sizes = 1 + np.ldexp(np.abs(features.origin[columns]), -exponent)
    errors = np.maximum(features.tolerances[columns] * sizes, 4 * _EPSILON * features.count**0.5)
    noise = float(np.linalg.norm(errors))
    # What is left of large, collinear columns is rounding, yet it could outweigh smaller columns.
    rank = int(np.sum(np.abs(upper.diagonal()) > noise))
    return _Group(columns, exponent, rotation[:, :rank], upper[:rank, np.argsort(pivots)], noise)
