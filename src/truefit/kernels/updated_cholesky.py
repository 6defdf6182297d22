"""A Cholesky factor that gains and loses columns, in float64 or in double-double.

Every array here has the shape (parts, rows, stride). One part is float64, and two are pairs, so the
same code serves both precisions. Rows are padded with zeros to whole vectors.

The factor is U with Uᵀ·U = G. Its entries right of the diagonal are in `upper`, which is zero
everywhere else, and its diagonal is a row of `vectors`.
"""

import math

import numpy as np

from truefit.kernels.columns import aligned
from truefit.kernels.compiled import helper, routine
from truefit.kernels.extended import Pair, pair_product, pair_quotient, pair_sum
from truefit.kernels.lanes import LANES, lane_sum, load, multiply_add, store, zeros

# Rows of `vectors`. Callers keep theirs from `FIRST_FREE` on.
DIAGONAL, RECIPROCALS, _SPARE, FIRST_FREE = range(4)


def allocate(parts: int, rows: int, length: int) -> np.ndarray:
    """An odd number of vectors in a row keeps the rows out of each other's cache sets."""
    shape = parts, rows, (length // LANES + 2 | 1) * LANES
    return aligned(math.prod(shape))[: math.prod(shape)].reshape(shape)


@helper
def get(array: np.ndarray, row: int, j: int) -> Pair:
    i, k = np.uint64(row), np.uint64(j)
    return array[0, i, k], array[1, i, k] if len(array) > 1 else 0.0


@helper
def put(array: np.ndarray, row: int, j: int, value: Pair) -> None:
    i, k = np.uint64(row), np.uint64(j)
    array[0, i, k] = value[0]
    if len(array) > 1:
        array[1, i, k] = value[1]


@helper
def times(a: Pair, factor: float) -> Pair:
    """For a factor that rounds nothing, such as a sign."""
    return a[0] * factor, a[1] * factor


@helper
def pair_root(a: Pair) -> Pair:
    root = math.sqrt(a[0])
    rest = pair_sum(a, pair_product((root, 0.0), (-root, 0.0)))
    return pair_sum((root, 0.0), (rest[0] / (2.0 * root), 0.0))


@helper
def _vectors(array: np.ndarray, at: int) -> Pair:
    return load(array, at), load(array, at + array.shape[1] * array.shape[2])


@helper
def _put_vectors(array: np.ndarray, at: int, value: Pair) -> None:
    store(array, at, value[0])
    store(array, at + array.shape[1] * array.shape[2], value[1])


@routine
def clear(array: np.ndarray, row: int) -> None:
    for part in range(len(array)):
        for j in range(array.shape[2]):
            array[part, row, j] = 0.0


@helper
def add_multiple(
    out: np.ndarray, row: int, factor: Pair, source: np.ndarray, other: int, start: int, stop: int
) -> None:
    """Add a multiple of a row of `source` to one of `out`, over whole vectors."""
    to, origin = row * out.shape[2], other * source.shape[2]
    if len(out) == 1:
        for j in range(start & -LANES, stop, LANES):
            store(out, to + j, multiply_add(load(source, origin + j), factor[0], load(out, to + j)))
        return
    for j in range(start & -LANES, stop, LANES):
        term = pair_product(_vectors(source, origin + j), factor)
        _put_vectors(out, to + j, pair_sum(_vectors(out, to + j), term))


@helper
def dot(vectors: np.ndarray, row: int, a: np.ndarray, other: int, start: int, stop: int) -> Pair:
    """The product of a row of `vectors` and one of `a`, over whole vectors."""
    left, right, first = row * vectors.shape[2], other * a.shape[2], start & -LANES
    high, low = zeros(1), zeros(1)
    if len(a) == 1:
        # Two sums in turn, so that each addition need not wait for the last. The first entries
        # come last, since a back substitution has only just written one of them.
        for j in range(stop - 1 & -LANES, first - 1, -LANES):
            high, low = low, multiply_add(load(vectors, left + j), load(a, right + j), high)
        return lane_sum(high + low), 0.0
    for j in range(first, stop, LANES):
        term = pair_product(_vectors(vectors, left + j), _vectors(a, right + j))
        high, low = pair_sum((high, low), term)
    _put_vectors(vectors, _SPARE * vectors.shape[2], (high, low))
    total = 0.0, 0.0
    for lane in range(LANES):
        total = pair_sum(total, get(vectors, _SPARE, lane))
    return total


@routine
def forward(upper: np.ndarray, count: int, vectors: np.ndarray, row: int) -> None:
    """Multiply a row of `vectors` by U⁻ᵀ."""
    for i in range(count):
        value = pair_product(get(vectors, row, i), get(vectors, RECIPROCALS, i))
        add_multiple(vectors, row, times(value, -1.0), upper, i, i + 1, count)
        put(vectors, row, i, value)


@routine
def backward(upper: np.ndarray, count: int, vectors: np.ndarray, row: int) -> None:
    """Multiply a row of `vectors` by U⁻¹."""
    for i in range(count - 1, -1, -1):
        known = times(dot(vectors, row, upper, i, i + 1, count), -1.0)
        if len(upper) == 1:
            value = (vectors[0, row, i] + known[0]) * vectors[0, RECIPROCALS, i], 0.0
        else:
            value = pair_product(
                pair_sum(get(vectors, row, i), known), get(vectors, RECIPROCALS, i)
            )
        put(vectors, row, i, value)


@helper
def _set_diagonal(vectors: np.ndarray, i: int, value: Pair) -> None:
    put(vectors, DIAGONAL, i, value)
    put(vectors, RECIPROCALS, i, pair_quotient((1.0, 0.0), value))


@routine
def append(upper: np.ndarray, count: int, vectors: np.ndarray, row: int, pivot: Pair) -> None:
    """Add a last column. `row` has its products with the others, after `forward`, and `pivot` is
    the sum of squares that they leave it."""
    for i in range(count):
        put(upper, i, count, get(vectors, row, i))
    _set_diagonal(vectors, count, pair_root(pivot))


@routine
def remove(upper: np.ndarray, count: int, vectors: np.ndarray, position: int) -> None:
    """Take a column out. Its row is then one too many, and Givens rotations fold it into those
    below, each of which moves up and left by one."""
    stride, spare = upper.shape[2], _SPARE * vectors.shape[2]
    clear(vectors, _SPARE)
    for j in range(position + 1, count):
        put(vectors, _SPARE, j, get(upper, position, j))
    for part in range(len(upper)):
        for i in range(position):
            at = (part * upper.shape[1] + i) * stride
            for j in range(position, count, LANES):
                store(upper, at + j, load(upper, at + j + 1))
    for i in range(position + 1, count):
        own, extra = get(vectors, DIAGONAL, i), get(vectors, _SPARE, i)
        if len(upper) == 1:
            length = math.sqrt(own[0] * own[0] + extra[0] * extra[0])
            reciprocal = 1.0 / length
            vectors[0, DIAGONAL, i - 1], vectors[0, RECIPROCALS, i - 1] = length, reciprocal
            cos, sin = own[0] * reciprocal, extra[0] * reciprocal
            for j in range(i + 1, count + 1, LANES):
                a, b = load(upper, i * stride + j), load(vectors, spare + j)
                store(upper, (i - 1) * stride + j - 1, multiply_add(a, cos, b * sin))
                store(vectors, spare + j, multiply_add(b, cos, a * -sin))
            continue
        squares = pair_sum(pair_product(own, own), pair_product(extra, extra))
        _set_diagonal(vectors, i - 1, pair_root(squares))
        inverse = get(vectors, RECIPROCALS, i - 1)
        cosine, sine = pair_product(own, inverse), pair_product(extra, inverse)
        for j in range(i + 1, count + 1, LANES):
            x, y = _vectors(upper, i * stride + j), _vectors(vectors, spare + j)
            turned = pair_sum(pair_product(x, cosine), pair_product(y, sine))
            _put_vectors(upper, (i - 1) * stride + j - 1, turned)
            rest = pair_sum(pair_product(y, cosine), pair_product(x, times(sine, -1.0)))
            _put_vectors(vectors, spare + j, rest)
