"""What a column is held at in a reference grid: its mean, its distinct values, or given ones."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError, Error
from truefit.formula.averages.rows import with_value
from truefit.formula.averages.sums import Groups, added
from truefit.formula.cases import Cases, Reading, complete_cases
from truefit.formula.layout import Layout
from truefit.tables import open_table
from truefit.tables.columns.values import as_series, kind_of, plain

_NEGLIGIBLE = 1e-14  # of a column's range
_SAMPLE = 256  # rows, whose range bounds that of all from below


class Factor(NamedTuple):
    labels: pl.Series
    values: Any  # for each label: a column's value, or a category's code

    def take(self, positions: np.ndarray) -> "Factor":
        return Factor(self.labels.gather(positions), self.values[positions])


class Mean:
    def __init__(self, column: str) -> None:
        self._column, self._range, self._is_whole = column, 0.0, True
        self._sums = np.zeros((2, 2))  # as pairs: of the values, and of the frequencies

    def add(self, cases: Cases, frequencies: np.ndarray | None) -> None:
        cases, known = with_value(cases, self._column)
        if not cases.count:
            return
        frequencies = None if frequencies is None else frequencies[known]
        values, rows = cases.numbers(self._column), Groups(cases.count, frequencies=frequencies)
        self._sums = added(self._sums, np.hstack([rows.sums(values), rows.sums(1.0)]))
        sample = values[:: len(values) // _SAMPLE + 1]
        self._range = max(self._range, float(sample.max().item() - sample.min().item()))
        self._is_whole &= values.dtype.kind == "i"

    def split(self) -> tuple[Any, Fraction]:
        """The mean as a value, and the rest of it if a large offset makes that matter."""
        if not np.isfinite(self._sums).all():
            raise DataError(f"The sum of {self._column!r} overflows float64. Rescale it.")
        total, count = (sum(map(Fraction, pair), Fraction()) for pair in self._sums.T)
        if not count:
            raise DataError(f"{self._column!r} is missing in every row, so it has no mean.")
        mean = total / count
        value = round(mean) if self._is_whole and abs(mean) > 2**53 else float(mean)
        rest = mean - Fraction(value)
        return value, rest if abs(rest) > _NEGLIGIBLE * self._range else Fraction()


class ValuesMet:
    """One value for each of a column's levels."""

    def __init__(self, layout: Layout, column: str, v: int | None, most: int | None) -> None:
        """`v` is the category that the column is, if any."""
        compiled = layout.compiled
        self._column, self._most = column, most or math.inf
        self._known = () if v is None else layout.levels[v]
        self._encoder = compiled.encoder(compiled.kinds[column], column, self._known)
        self._values: dict[int, pl.DataFrame] = {}  # by code

    def add(self, cases: Cases) -> None:
        values = with_value(cases, self._column)[0].columns[self._column]
        self._encoder.codes(values[:_SAMPLE])  # so that a refusal comes soon
        if self._encoder.count <= self._most:
            codes = self._encoder.codes(values)
        if self._encoder.count > self._most:
            raise Error(
                f"{self._column!r} is a number with more than {self._most} values. Choose some, as "
                f"in at={{{self._column!r}: [1, 2]}}, or for its slope use marginal_effects."
            )
        if len(self._values) < self._encoder.count:
            rows = np.full(self._encoder.count, -1)
            rows[codes] = np.arange(len(codes))
            for code in np.flatnonzero(rows >= 0).tolist():
                value = as_series(values[rows[code] : rows[code] + 1]).alias("value")
                value = value.cast(pl.String) if kind_of(value.dtype) == "text" else value
                self._values.setdefault(code, value.to_frame())

    def factor(self) -> Factor:
        order = range(len(self._known)) or self._encoder.order()
        labels = self._known or self._encoder.levels()
        if absent := [labels[code] for code in order if code not in self._values]:
            raise DataError(
                f"Several terms use {self._column!r}, so the data must hold each of its levels, "
                f"but no row has {absent[0]!r}."
            )
        values = pl.concat([self._values[code] for code in order], how="vertical_relaxed")["value"]
        return Factor(pl.Series([labels[code] for code in order]), plain(values))


def given_values(reading: Reading, column: str, given: Any) -> Factor:
    """One value or several, read as the data's own would be."""
    table = open_table({column: list(given) if np.ndim(given) else [given]})
    own = Reading(
        {column: reading.columns[column]},
        reading.kinds,
        reading.date_unit,
        0,
        notations=reading.notations,
    )
    table.follow(own.notations)
    cases = next(complete_cases(table, own), None)
    if cases is None or cases.incomplete:
        raise DataError(f"at must give {column!r} one value or more, and none that is missing.")
    values = cases.columns[column]
    if as_series(values).is_duplicated().any():
        raise DataError(f"at gives {column!r} the same value twice.")
    return Factor(as_series(values), values)
