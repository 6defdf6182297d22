"""Labels of any type as dense codes, and the order of a category's levels."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from truefit.formula.hashing import FEW, Strings, first_rows
from truefit.formula.spelling import spell
from truefit.tables.table import Kind
from truefit.tables.values import Values, as_series, kind_of


class Numbering:
    """Numbers labels from 0 by first appearance, across any number of blocks."""

    def __init__(self, kind: Kind, known: Sequence[str] = (), arriving: Kind | None = None) -> None:
        """`known` labels came from a column of `kind`, which may now be `arriving` as another."""
        self.kind, self._known, self._arriving = kind, known, arriving or kind
        self._strings = Strings(known)
        self._own_orders: list[list[str]] = []  # of the labels that came in an Enum

    def __reduce__(self) -> tuple[Any, ...]:
        return Numbering, (self.kind, self.labels()), {"_own_orders": list(self._own_orders)}

    @property
    def count(self) -> int:
        return len(self._strings)

    def labels(self) -> list[str]:
        return self._strings.to_list()

    def joined(self, later: "Numbering") -> tuple["Numbering", np.ndarray]:
        """A numbering of both sets of labels that keeps these codes, and the later's in it."""
        both = copy.copy(self)
        both._own_orders += [own for own in later._own_orders if own not in self._own_orders]
        return both, both._strings.codes(later._strings.to_series())

    def codes(self, values: Values) -> np.ndarray:
        if not len(values):
            return np.empty(0, dtype=np.int32)
        if not isinstance(values, np.ndarray):
            dtype = values.dtype
            if (
                isinstance(dtype, pl.Enum)
                and (own := dtype.categories.to_list()) not in self._own_orders
            ):
                self._own_orders.append(own)
            is_as_written = self.kind == self._arriving == kind_of(dtype) == "text"
            if is_as_written and (len(values) <= FEW or isinstance(dtype, pl.String)):
                return self._strings.codes(values)
        distinct, index = _distinct(values)
        own_kind = kind_of(distinct.dtype)
        text = spell(distinct, self.kind if own_kind == "text" else own_kind)
        if self.kind == "text" and self._arriving != "text":
            text = self._as_first_written(text)
        return self._strings.codes(text).take(index)

    def order(self) -> list[int]:
        """The codes, in the order of the levels."""
        labels, codes = self.labels(), range(self.count)
        keys: Sequence[Any] = labels
        if self._own_orders:
            ranks = dict(zip(_common_order(self._own_orders), count()))
            keys = [ranks.get(label, len(ranks)) for label in labels]
        elif self.kind == "number":
            with suppress(ValueError):
                keys = list(map(_size, labels))
        return sorted(codes, key=keys.__getitem__)

    def _as_first_written(self, text: pl.Series) -> pl.Series:
        """Lets the number 6 find a level learnt as "6.0", if no other level reads as 6."""
        known = pl.Series(self._known, dtype=pl.String)
        meanings = spell(known, self._arriving)
        is_clear = meanings.is_unique()
        found = spell(text, self._arriving).replace_strict(
            meanings.filter(is_clear), known.filter(is_clear), default=None
        )
        return found.fill_null(text)


def _size(label: str) -> float:
    # Integers past 2^53 can tie as floats.
    return int(label) if label.lstrip("-").isdecimal() else float(label)


def _common_order(orders: list[list[str]]) -> list[str]:
    """Parts that each sorted the levels that they happen to hold get all the levels sorted."""
    levels = list(dict.fromkeys(level for order in orders for level in order))
    keys: tuple[Callable[[str], Any], ...] = (_size, str) if len(orders) > 1 else ()
    for key in keys:
        with suppress(ValueError):
            if all(order == sorted(order, key=key) for order in orders):
                return sorted(levels, key=key)
    return levels


def _distinct(values: Values) -> tuple[pl.Series, np.ndarray]:
    """The distinct values, and each row's position among them: spelling every row would be slow."""
    if isinstance(values, np.ndarray):
        rows, index = first_rows(values.view(np.uint8) if values.dtype.kind == "b" else values)
        return as_series(values.take(rows)), index
    if isinstance(values.dtype, pl.String):
        strings = Strings()
        index = strings.codes(values)
        return strings.to_series(), index
    stored = values.alias("").to_physical()
    if kind_of(values.dtype) == "other":  # durations, bytes or lists, as labels of clusters
        is_number = stored.dtype.is_numeric()
        return _distinct(stored.to_numpy() if is_number else pl.Series(map(repr, stored.to_list())))
    rows, index = first_rows(stored.to_numpy())
    return values[pl.Series(rows.astype(np.uint32))], index
