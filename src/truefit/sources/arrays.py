"""The design of a fit on arrays or numeric frames: each column is a predictor as it stands."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from truefit.base.errors import DataError, Error, listed
from truefit.base.old_pickles import OnceNamedInPickles
from truefit.base.rows import Rows, Sparse
from truefit.sources.frames import index_of, require_one_index
from truefit.sources.numbers import Numbers, check_count, read_column, read_numbers
from truefit.sources.objects import is_from

RESPONSES_AT_ONCE = 200


@dataclass(slots=True)
class ArrayDesign(OnceNamedInPickles):
    intercept: bool
    predictors: Sequence[str]
    response: str
    is_named: bool  # whether the names came with the data, so that frames are matched by them
    time_units: Mapping[str, str]  # the dtype of each column of dates or durations, by name
    needs: Sequence[str] = ()  # "weights" and "frequencies", if the fit had them

    # What only a formula has.
    formula = weights_column = None
    variables = date_columns = weighting_columns = baselines = absorbed_factors = ()
    has_categories = has_offset = has_lags = False

    @property
    def terms(self) -> dict[str, Sequence[int]]:
        return {name: (position,) for position, name in enumerate(self.predictors)}

    def containing(self, term: str) -> tuple[()]:
        return ()

    def precedence(self) -> tuple[()]:
        """Collinear columns are aliased in their own order."""
        return ()

    @property
    def notes(self) -> list[str]:
        return [
            f"{name!r} counts in the units of {unit}." for name, unit in self.time_units.items()
        ]

    def read(self, data: Sequence[Any], *, observed: bool, **options: Any) -> Iterator[Rows]:
        if unknown := sorted(options.keys() - ({"weights", "frequencies"} if observed else set())):
            raise Error(f"The option {unknown[0]!r} does not apply here, to a fit on arrays.")
        if len(data) != 1 + observed:
            wanted = "X and y" if observed else "X alone"
            raise Error(f"This model was fitted on arrays, so give it {wanted}.")
        x = self.match(data[0])
        if not observed:
            yield predictor_rows(x, self.predictors)
            return
        yield observations(x, self.predictors, read_responses(data[1], 1), **options)

    def held_out(self, data: Sequence[Any], **options: Any) -> Iterator[Rows]:
        return self.read(data, observed=True, **options)

    def read_with(
        self,
        data: Sequence[Any],
        column: str,
        *,
        observed: bool,
        optional: bool = False,
        **options: Any,
    ) -> Iterator[tuple[Rows, np.ndarray | None]]:
        found = read_numbers(data[0], "X", [column])
        if found.names is None:
            raise DataError(f"There is no column {column!r}: the columns of X have no names.")
        for rows in self.read(data, observed=observed, **options):
            yield rows, found.arrays[0][:]

    def match(self, X: Any) -> Numbers:
        """Further predictors, in this design's order and units."""
        width = len(self.predictors)
        x = read_numbers(self._as_rows(X), "X", self.predictors if self.is_named else None)
        if x.names and not self.is_named:
            _refuse_shuffled(x.names)
        if x.width != width:
            hint = " To give one row, write it as [[...]]." if x.is_flat else ""
            raise DataError(
                f"X has {x.width} column{'s' * (x.width != 1)}, but the model has {width}.{hint}"
            )
        units = _time_units(x, self.predictors)
        if not units and not self.time_units:
            return x
        if differing := sorted(units.keys() ^ self.time_units.keys()):
            raise DataError(
                f"{listed(differing)} must hold times both in the fit and here, or in neither."
            )
        return _counted(x, self.predictors, self.time_units)

    def _as_rows(self, X: Any) -> Any:
        """A bare number is one row, and so is a series with an entry for each predictor."""
        if isinstance(X, Real | np.datetime64):
            return np.array([X])
        if is_from("pandas", X) and X.ndim == 1 and (index := index_of(X)) is not None:
            is_row = len(X) == len(self.predictors) > 1
            if is_row or (self.is_named and self.predictors[0] in index):
                return {name: [value] for name, value in X.items()}
        return X


def _refuse_shuffled(names: tuple[str, ...]) -> None:
    positions = tuple(map(str, range(len(names))))
    if names != positions and set(names) == set(positions):
        raise DataError(
            f"The columns of X are in the order {listed(names)}, and the fit's had no names. "
            "Sort them, or use .to_numpy() to take them as they stand."
        )


def read_design(X: Any, intercept: bool) -> tuple[Numbers, ArrayDesign]:
    x = read_numbers(X, "X")
    names = x.names or numbered_names("x", x.width)
    units = _time_units(x, names)
    design = ArrayDesign(intercept, names, "y", x.names is not None, units)
    return _counted(x, names, units) if units else x, design


def read_responses(y: Any, width: int | None = None) -> Numbers:
    responses = read_numbers(y, "y")
    if responses.width != (width or max(responses.width, 1)):
        advice = " For several responses, use fit_many." if responses.width and width == 1 else ""
        raise DataError(
            f"y has {responses.width} columns, where {width or 'at least 1'} should be.{advice}"
        )
    for array in responses.arrays:
        if array.dtype.kind in "mM":
            raise DataError(
                "y holds dates or durations. Turn them into numbers, in the unit you want."
            )
    return responses


def response_groups(y: Numbers) -> Iterator[Numbers]:
    """Responses a few hundred at a time, because moments grow with the square of the width."""
    names = y.names or (None if y.width == 1 else numbered_names("y", y.width))
    for first in range(0, y.width, RESPONSES_AT_ONCE):
        group = slice(first, min(first + RESPONSES_AT_ONCE, y.width))
        arrays = [y.arrays[0][:, group]] if y.arrays[0].ndim == 2 else y.arrays[group]
        yield Numbers(
            arrays, y.count, group.stop - first, names and names[group], False, index=y.index
        )


def observations(
    x: Numbers, names: Sequence[str], y: Numbers, weights: Any = None, frequencies: Any = None
) -> Rows:
    check_count(y.count, "y", x.count)
    if x.index is not None or y.index is not None:
        counts = ("weights", index_of(weights)), ("frequencies", index_of(frequencies))
        require_one_index([("X", x.index), ("y", y.index), *counts])
    rows = Rows(
        x.count,
        names,
        x.arrays,
        y.arrays,
        y.names or (("y",) if y.width == 1 else numbered_names("y", y.width)),
        None if weights is None else read_column(weights, "weights", x.count),
        None if frequencies is None else read_column(frequencies, "frequencies", x.count),
    )
    return rows if x.sparse is None else _with_entries(rows, x.sparse)


def predictor_rows(x: Numbers, names: Sequence[str]) -> Rows:
    rows = Rows(x.count, names, x.arrays)
    return rows if x.sparse is None else _with_entries(rows, x.sparse)


def _with_entries(rows: Rows, entries: Sparse) -> Rows:
    from truefit.sources.sparse import split_full_columns

    with np.errstate(all="ignore"):  # bad weights are named later, by the first pass
        weights = np.nan_to_num(rows.row_weights(20)).clip(0, 1e300) if rows.weighting else None
    rows.dense, rows.sparse, rows.positions = split_full_columns(entries, len(rows.names), weights)
    return rows


@dataclass(frozen=True)
class NumberedNames(Sequence[str]):
    """x0, x1, ..., made only as they are asked for, since there may be millions."""

    prefix: str
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, which: Any) -> Any:
        positions = range(self.length)[which]
        return (
            [self.prefix + str(j) for j in positions]
            if isinstance(which, slice)
            else self.prefix + str(positions)
        )

    def __iter__(self) -> Iterator[str]:
        return (self.prefix + str(j) for j in range(self.length))


@functools.lru_cache(maxsize=16)
def numbered_names(prefix: str, count: int) -> Any:
    names = NumberedNames(prefix, count)
    return tuple(names) if count <= 5000 else names


def _time_units(x: Numbers, names: Sequence[str]) -> dict[str, str]:
    if not x.arrays:
        return {}
    if len(x.arrays) == 1:
        dtype = x.arrays[0].dtype
        return dict.fromkeys(names, dtype.name) if dtype.kind in "mM" else {}
    pairs = zip(names, x.arrays, strict=True)
    return {name: array.dtype.name for name, array in pairs if array.dtype.kind in "mM"}


def _counted(x: Numbers, names: Sequence[str], units: Mapping[str, str]) -> Numbers:
    """With times as counts of the given units, which are integers wherever that is exact."""
    arrays = [
        _count(array, np.dtype(units[name])) if name in units else array
        for name, array in zip(names, x.arrays, strict=False)
    ]
    return replace(x, arrays=arrays)


def _count(times: np.ndarray, unit: np.dtype) -> np.ndarray:
    if times.dtype == unit:
        return times.view(np.int64)
    tick = np.ones((), unit.str.replace("M8", "m8"))
    if np.datetime_data(unit)[0] not in ("Y", "M"):
        if np.datetime_data(times.dtype)[0] in ("Y", "M"):
            times = times.astype(f"{times.dtype.kind}8[D]")
        counts = times.view(np.int64) * (np.ones((), times.dtype.str.replace("M8", "m8")) / tick)
        if np.abs(counts).max(initial=0) >= 2.0**63:  # where NumPy's conversion would wrap round
            return counts
    whole = times.astype(unit)
    if (whole == times).all():
        return whole.view(np.int64)
    return whole.view(np.int64) + (times - whole) / tick
