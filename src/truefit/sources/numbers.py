"""Whatever users hold as numbers, checked and viewed as NumPy arrays without a copy."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.base.rows import Sparse
from truefit.sources.frames import arrow_index, as_zero_or_one, decoded, frame_columns, index_of
from truefit.sources.objects import as_numbers, as_times, kind_of_type
from truefit.sources.placement import is_foreign_array, is_on_dask

_FREELY_COPIED = 2**18  # values


@dataclass(slots=True)
class Numbers:
    arrays: list[Any]  # 1-D columns or 2-D groups, side by side
    count: int
    width: int
    names: tuple[str, ...] | None  # if the columns came with names
    is_flat: bool  # whether it was given as one dimension
    sparse: Sparse | None = None  # in place of `arrays`
    index: Any = None  # pandas' own


class Chunked:
    """A frame's column that is not one run of memory. Kernels take it a slice at a time."""

    ndim = 1

    def __init__(self, series: Any, dtype: np.dtype) -> None:
        self._series, self.dtype, self.shape = series, dtype, (len(series),)

    def __getitem__(self, rows: Any) -> Any:
        return np.asarray(self._series[rows]).astype(self.dtype, copy=False)


def read_numbers(data: Any, label: str, wanted: Sequence[str] | None = None) -> Numbers:
    """View `data`, which messages call `label`. A frame gives only its `wanted` columns."""
    numbers = _read(data, label, wanted)
    if type(data) is not np.ndarray:
        numbers.index = index_of(data)
    return numbers


def _read(data: Any, label: str, wanted: Sequence[str] | None) -> Numbers:
    if (kind := type(data)) is not np.ndarray:  # frames are slow to say that they lack an attribute
        if hasattr(kind, "tocsr") and label == "X":
            from truefit.sources.sparse import read_sparse

            sparse, count, width = read_sparse(data, label)
            return Numbers([], count, width, None, data.ndim == 1, sparse)
        if hasattr(kind, "iloc") and (block := _read_one_block(data, label, wanted)):
            return block
        if (columns := frame_columns(data)) is not None:
            unwanted = set(arrow_index(data)).difference(wanted or ())
            return _read_frame([x for x in columns if x[0] not in unwanted], label, wanted)
    name = None if kind is np.ndarray else getattr(data, "name", None)
    array = _as_array(data, label)
    if array.ndim not in (1, 2):
        raise DataError(f"{label} must have one or two dimensions, but its shape is {array.shape}.")
    if array is not data and array.ndim == 2 and _may_have_rounded_integers(data, array):
        return _read_frame(list(enumerate(np.array(data, object).T)), label, None)
    names = (name,) if isinstance(name, str) and name and array.ndim == 1 else None
    return Numbers(
        [array], array.shape[0], array.shape[1] if array.ndim == 2 else 1, names, array.ndim == 1
    )


def _may_have_rounded_integers(data: Any, array: np.ndarray) -> bool:
    """Python's numbers, of which some columns are floats and others may be 64-bit integers."""
    is_python = (
        data.dtype.kind == "O" if isinstance(data, np.ndarray) else isinstance(data, Sequence)
    )
    return is_python and array.dtype.kind == "f" and np.abs(array).max(initial=0) >= 2.0**53


def read_column(data: Any, label: str, count: int) -> np.ndarray:
    """One number for each of `count` rows."""
    if isinstance(data, str):
        raise DataError(f"{label} must be numbers here. To give a column's name, use truefit.lm.")
    column = read_numbers(data, label)
    if column.width != 1 or column.arrays[0].dtype.kind in "mM":
        raise DataError(f"{label} must be one column of numbers, with a value for each row.")
    check_count(column.count, label, count)
    array = column.arrays[0]
    return array if array.ndim == 1 else array[:, 0]


def check_count(found: int, label: str, count: int) -> None:
    if found != count:
        raise DataError(f"X has {count:,} rows, but {label} has {found:,}.")


def _are_names(headings: Sequence[Any], wanted: Sequence[str] | None) -> bool:
    """Any headings but the 0, 1, 2 that pandas gives to a frame without them."""
    if headings != list(range(len(headings))):
        return True
    return bool(wanted) and set(map(str, headings)).issuperset(wanted or ())


def _read_one_block(frame: Any, label: str, wanted: Sequence[str] | None) -> Numbers | None:
    """A pandas frame of one dtype as a single array, since each of its columns is slow to take."""
    if frame.ndim != 2 or not frame.shape[1] or len(dtypes := set(frame.dtypes.tolist())) > 1:
        return None
    if not isinstance(dtype := dtypes.pop(), np.dtype) or dtype.kind not in "fiub":
        return None
    headings = frame.columns.tolist()
    names = tuple(map(str, headings)) if _are_names(headings, wanted) else None
    if names and (len(set(names)) < len(names) or (wanted and names != tuple(wanted))):
        return None
    count, width = frame.shape
    if count * width > _FREELY_COPIED and count > width:
        top = frame.iloc[:1]  # if it is one block, both of these are views
        if not np.may_share_memory(top.to_numpy(), top.to_numpy()):
            return None
    return Numbers([_as_array(frame.to_numpy(), label)], count, width, names, False)


def _read_frame(
    columns: list[tuple[Any, Any]], label: str, wanted: Sequence[str] | None
) -> Numbers:
    names = [str(name) for name, _ in columns]
    is_named = _are_names([name for name, _ in columns], wanted)
    if is_named and len(set(names)) < len(names):
        twice = next(name for i, name in enumerate(names) if name in names[:i])
        raise DataError(f"{label} has two columns named {twice!r}.")
    by_name = dict(zip(names, (column for _, column in columns), strict=True))
    if wanted is not None and is_named:
        if absent := [name for name in wanted if name not in by_name]:
            raise DataError(f"{label} has no column {absent[0]!r}, which the model needs.")
        names = list(wanted)
        columns = [(name, by_name[name]) for name in names]
    if not columns:
        raise DataError(f"{label} has no columns.")
    arrays = []
    for name, column in columns:
        place = f"Column {name!r} of {label}"
        array = _as_array([column] if np.isscalar(column) else column, place)
        if array.ndim != 1:
            raise DataError(f"{place} must have one dimension, but its shape is {array.shape}.")
        arrays.append(array)
        if array.shape != arrays[0].shape:
            raise DataError(
                f"{place} has {array.shape[0]:,} rows, but {names[0]!r} has {arrays[0].shape[0]:,}."
            )
    return Numbers(
        arrays, arrays[0].shape[0], len(arrays), tuple(names) if is_named else None, False
    )


def _as_array(data: Any, label: str) -> Any:
    if type(data) is not np.ndarray:
        numbers = _view_series(data := decoded(data))
        data = _convert(data, label) if numbers is None else numbers
    kind = data.dtype.kind
    if kind in "fiu":
        return data
    if kind == "b":
        return as_zero_or_one(data)
    if kind == "O":
        return _from_objects(data, label)
    if kind in "mM":
        if np.isnat(data).any():
            raise DataError(f"{label} is missing (NaT) at {_place(np.isnat(data))}.")
        return data
    if kind == "c":
        raise DataError(f"{label} is complex, and truefit fits real numbers only.")
    if kind in "UST" and data.size:
        return _from_objects(
            data[:1000].astype(object) if data.ndim else data.astype(object), label
        )
    raise DataError(f"{label} has dtype {data.dtype}, which is not a kind of real number.")


def _view_series(data: Any) -> Any:
    """The numbers of a frame's column, or None if it needs a closer look."""
    kind = type(data)  # pandas is slow to say that a series lacks an attribute
    if hasattr(kind, "iloc"):
        is_plain = isinstance(data.dtype, np.dtype) and data.dtype.kind in "fiub"
        return data.to_numpy() if is_plain else None
    if hasattr(kind, "n_chunks"):  # Polars
        dtype = data.dtype
        if not (dtype.is_float() or dtype.is_integer()) or data.null_count():
            return None
        if str(dtype).endswith("128"):  # NumPy has no such integers
            return np.array(data.to_list(), object)
        if data.n_chunks() == 1:
            return data.to_numpy()
    elif getattr(data, "num_chunks", 1) == 1 or data.null_count:  # PyArrow
        return None
    dtype = np.asarray(data[:1]).dtype
    return Chunked(data, dtype) if dtype.kind in "fiu" else None


def _convert(data: Any, label: str) -> np.ndarray:
    if (
        np.ma.is_masked(data)
        if "numpy.ma" in sys.modules and isinstance(data, np.ndarray)
        else False
    ):
        raise DataError(
            f"{label} is masked at {_place(np.ma.getmaskarray(data))}. Remove such rows."
        )
    if is_on_dask(data) or is_foreign_array(data):
        raise DataError(
            f"{label} is on Dask's workers or on a device, and this call needs it in memory here. "
            "Bring it over first, or give X in the same form."
        )
    if hasattr(data, "tocsr"):
        raise DataError(f"{label} is a sparse matrix. Pass it as a dense array.")
    dtype = getattr(data, "dtype", None)
    if getattr(dtype, "name", None) == "category":
        raise DataError(f"{label} is categorical. To fit categories, use truefit.lm.")
    try:
        array = np.asarray(data)
    except ValueError:
        lengths = [np.size(np.array(row, object)) for row in data]
        row = next((i for i, length in enumerate(lengths) if length != lengths[0]), 0)
        raise DataError(f"The rows of {label} differ in shape, first at row {row}.") from None
    # NumPy turns every number in a list into text if one item is text.
    return np.array(data, object) if array.dtype.kind == "U" and isinstance(data, list) else array


def _from_objects(array: np.ndarray, label: str) -> np.ndarray:
    types = set(map(type, array.flat))
    kinds = set(map(kind_of_type, types))
    if kinds in ({"date"}, {"duration"}):
        return _as_array(as_times(array.ravel().tolist(), *kinds).reshape(array.shape), label)
    if strange := {each for each in types if kind_of_type(each) not in ("number", "boolean")}:
        wrong = np.array([type(value) in strange for value in array.flat]).reshape(array.shape)
        value = array[wrong][0]
        if not array.ndim:
            raise DataError(f"{label} must be an array or a frame, not {type(value).__name__}.")
        if isinstance(value, str | bytes):
            raise DataError(
                f"{label} has the text {value[:40]!r} at {_place(wrong)}. "
                "To fit categories or read a file, use truefit.lm."
            )
        raise DataError(
            f"{label} has {value!r:.40} at {_place(wrong)}, which is not a real number."
        )
    try:
        return as_numbers(array, types)
    except OverflowError:
        raise DataError(f"{label} has a number too large for float64.") from None


def _place(wrong: np.ndarray) -> str:
    index = np.unravel_index(wrong.argmax(), wrong.shape)
    return f"row {index[0]}" + (f", column {index[1]}" if len(index) > 1 else "")
