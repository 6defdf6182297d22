"""SciPy's sparse matrices, checked so that no kernel can read out of bounds, as compressed rows."""

from typing import Any

import numpy as np
import scipy.sparse

from truefit.base import threads
from truefit.base.errors import DataError
from truefit.base.rows import Sparse
from truefit.kernels.sparse_rows import inspect

_NEARLY_FULL = 0.9  # only a column this full can have a mean that dwarfs its spread
_FREELY_DENSE = 2**22  # values; past this, only columns with a large offset are worth a copy


def read_sparse(matrix: Any, label: str) -> tuple[Sparse, int, int]:
    """The entries, and the numbers of rows and columns. A tidy CSR matrix is not copied."""
    if matrix.dtype.kind not in "fiub":
        raise DataError(f"{label} has dtype {matrix.dtype}, and truefit fits real numbers only.")
    if matrix.ndim > 2 or (matrix.ndim == 2 and matrix.shape[1] >= 2**31):
        raise DataError(f"{label} has the shape {matrix.shape}, which truefit cannot take.")
    try:
        if matrix.format != "csr" or matrix.ndim == 1:
            matrix = _rebuilt(matrix, in_full=True)
            matrix = (matrix.tocoo().reshape(-1, 1) if matrix.ndim == 1 else matrix).tocsr()
        matrix = _rebuilt(matrix, in_full=False)
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"{label} is a malformed sparse matrix: {error}.") from None
    (count, width), entries = matrix.shape, _entries(matrix)

    def check(start: int, stop: int) -> tuple[bool, bool, bool]:
        return inspect(entries.starts[start : stop + 1], matrix.indices, entries.values, width)

    findings = threads.in_order(check, threads.spans(count, 8 * matrix.nnz / max(count, 1) + 8))
    in_range, is_tidy, is_finite = np.all(list(findings), axis=0)
    if not in_range:
        raise DataError(f"{label} is a malformed sparse matrix: it has indices outside its shape.")
    if not is_finite:
        at = int(np.isfinite(entries.values).argmin())
        row = np.searchsorted(entries.starts, at, "right") - 1
        kind = "NaN" if np.isnan(entries.values[at]) else "infinite"
        raise DataError(f"Column 'x{entries.columns[at]}' is {kind} at row {row}.")
    if is_tidy:
        return entries, count, width
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return read_sparse(matrix, label)


def _entries(matrix: Any) -> Sparse:
    values = matrix.data.view(np.uint8) if matrix.dtype == bool else matrix.data
    if values.dtype.char in "eg" or not values.dtype.isnative:
        values = values.astype(float)
    return Sparse(
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        values,
    )


def _rebuilt(matrix: Any, *, in_full: bool) -> Any:
    """A new matrix on the same arrays: SciPy checks only as it builds, and its checks write."""
    if matrix.format in ("csr", "csc", "bsr"):
        if matrix.indices.dtype.kind not in "iu" or matrix.indptr.dtype.kind not in "iu":
            raise ValueError("its indices are not integers")
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("its index pointers go backwards")
        build = getattr(scipy.sparse, f"{matrix.format}_array")
        matrix = build((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=in_full)
    elif matrix.format == "coo":
        matrix = scipy.sparse.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format == "dia":
        matrix = scipy.sparse.dia_array((matrix.data, matrix.offsets), shape=matrix.shape)
    elif matrix.format == "lil" and list(map(len, matrix.rows)) != list(map(len, matrix.data)):
        raise ValueError("its rows and data differ in length")
    return matrix


def split_full_columns(
    sparse: Sparse, width: int, weights: np.ndarray | None
) -> tuple[list[np.ndarray], Sparse | None, np.ndarray | None]:
    """Make nearly full columns dense, so that they can be shifted and an offset costs no digits.

    Returns the dense columns, the entries that remain, and the dense columns' positions.
    """
    count = len(sparse.starts) - 1
    spots = np.linspace(0, 1, 128, endpoint=False)
    sample = (spots * count).astype(int)[: 128 * bool(count)]
    if weights is not None and count:  # rows are drawn by weight, as a column's mean takes them
        sample = np.searchsorted(np.cumsum(weights), spots * weights.sum(), "right").clip(
            0, count - 1
        )
    ends = sparse.starts[sample + 1]
    lengths = ends - sparse.starts[sample]
    at = np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)
    found, which, times = np.unique(sparse.columns[at], return_inverse=True, return_counts=True)
    is_wanted = times >= _NEARLY_FULL * len(sample)
    if is_wanted.sum() * count > _FREELY_DENSE:
        sizes, signs = np.abs(sparse.values[at].astype(float)), np.sign(sparse.values[at])
        least, most = np.full(len(found), np.inf), np.zeros(len(found))
        np.minimum.at(least, which, sizes)
        np.maximum.at(most, which, sizes)
        is_wanted &= (2 * least > most) & (np.abs(np.bincount(which, signs)) == times)
    positions = found[is_wanted].astype(np.int64)
    if not len(positions) or len(positions) * count > 2 * len(sparse.values) + _FREELY_DENSE:
        return [], sparse, np.zeros(0, np.int64)
    matrix = scipy.sparse.csr_array(
        (sparse.values, sparse.columns, sparse.starts), shape=(count, width)
    )
    dense = [matrix[:, positions].toarray()]
    if len(positions) == width:
        return dense, None, None
    is_sparse = np.ones(width, bool)
    is_sparse[positions] = False
    stays = is_sparse[sparse.columns]
    starts = sparse.starts - np.searchsorted(np.flatnonzero(~stays), sparse.starts)
    return dense, Sparse(starts, sparse.columns[stays], sparse.values[stays]), positions
