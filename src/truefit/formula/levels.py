"""Labels of any type as dense codes, and the order and spelling of a category's levels."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from truefit.errors import listed
from truefit.tables.series import kind_of
from truefit.tables.table import Kind

_WORTH_THREADS = 50_000
_NO_LABELS = pl.Series(dtype=pl.String)


class Numbering:
    """Numbers labels from 0 by first appearance, across any number of blocks."""

    def __init__(
        self, kind: Kind, known: Sequence[str] | pl.Series = (), arriving: Kind | None = None
    ) -> None:
        """`known` labels came from a column of `kind`, which may now be `arriving` as another."""
        self.kind = kind
        self._arriving = arriving or kind
        self.count = 0
        self._labels: list[pl.Series] = []
        self._own_orders: list[pl.Enum] = []
        # A private Categorical is a hash table that lasts between blocks, while a Series has it.
        self._table = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        self._code_of_slot = np.empty(0, dtype=np.int32)
        self._is_renumbered = False
        if len(known):
            self._number(pl.Series(known, dtype=pl.String))
        self._known = self.labels()

    def __reduce__(self) -> tuple[Any, ...]:
        # The hash table belongs to this process.
        return Numbering, (self.kind, self.labels()), {"_own_orders": list(self._own_orders)}

    def joined(self, later: "Numbering") -> tuple["Numbering", np.ndarray]:
        """A numbering of both sets of labels that keeps these codes, and the later's in it."""
        both = copy.copy(self)
        both._own_orders += [own for own in later._own_orders if own not in self._own_orders]
        return both, both._number(later.labels()) if later.count else np.empty(0, np.int32)

    def labels(self) -> pl.Series:
        return pl.concat(self._labels) if self._labels else _NO_LABELS

    def codes(self, values: pl.Series) -> np.ndarray:
        if not len(values):
            return np.empty(0, dtype=np.int32)
        if self.kind == self._arriving == "text" and values.dtype == pl.String:
            return self._number(values)
        if isinstance(values.dtype, pl.Enum) and values.dtype not in self._own_orders:
            self._own_orders.append(values.dtype)
        if kind_of(values.dtype) == "other":  # durations, bytes or lists, as labels of clusters
            values = values.to_physical()
            if not values.dtype.is_numeric():
                values = pl.Series([repr(value) for value in values.to_list()])
        distinct, index = _distinct(values)
        own_kind = kind_of(values.dtype)
        text = spell(distinct, self.kind if own_kind == "text" else own_kind)
        if self.kind == "text" and self._arriving != "text":
            text = self._as_first_written(text)
        return self._number(text).take(index)

    def order(self) -> np.ndarray:
        """The codes, in the order of the levels."""
        labels = self.labels()
        if self._own_orders:
            own = _common_order([dtype.categories for dtype in self._own_orders])
            labels = labels.cast(pl.Enum(own), strict=False)
        elif (
            self.kind == "number"
            and not (sizes := labels.cast(pl.Float64, strict=False)).has_nulls()
        ):
            # Integers past 2^53 can tie as floats.
            keys = pl.DataFrame({"size": sizes, "whole": labels.cast(pl.Int128, strict=False)})
            return (
                keys.select(pl.arg_sort_by("size", "whole")).to_series().to_numpy().astype(np.intp)
            )
        return labels.arg_sort(nulls_last=True).to_numpy().astype(np.intp)

    def _number(self, text: pl.Series) -> np.ndarray:
        if len(text) < _WORTH_THREADS:
            hashed = text.cast(self._table.dtype)
        else:
            if not self.count:  # the first rows nearly always hold every label
                self._number(text.head(4096))
            query = text.to_frame().lazy().cast(self._table.dtype)
            hashed = query.collect(engine="streaming").to_series()
        slots = hashed.to_physical().to_numpy().view(np.int32)
        # Threads fill slots in no fixed order, so new ones are renumbered by their first rows.
        if added := max(int(slots.max()) + 1 - self.count, 0):
            rows = np.flatnonzero(slots >= self.count)
            first = _first_rows(slots[rows] - self.count, added)
            codes = np.empty(added, dtype=np.int32)
            codes[slots[rows[first]] - self.count] = self.count + np.arange(added)
            self._is_renumbered |= bool((np.diff(codes) < 0).any())
            self._code_of_slot = np.concatenate([self._code_of_slot, codes])
            self._labels.append(text.gather(rows[first]))
            self.count += added
        return self._code_of_slot.take(slots) if self._is_renumbered else slots

    def _as_first_written(self, text: pl.Series) -> pl.Series:
        """Lets the number 6 find a level learnt as "6.0", if no other level reads as 6."""
        meanings = spell(self._known, self._arriving)
        is_clear = meanings.is_unique()
        found = spell(text, self._arriving).replace_strict(
            meanings.filter(is_clear), self._known.filter(is_clear), default=None
        )
        return found.fill_null(text)


def spell(values: pl.Series, kind: Kind) -> pl.Series:
    """One spelling for each value of `kind`, however it is stored. Other text stays as it is."""
    if kind == "date":
        return _spell_dates(values)
    text = values.cast(pl.String)
    if kind == "boolean":
        words = {"true": "True", "1": "True", "false": "False", "0": "False"}
        return text.str.to_lowercase().replace_strict(words, default=text)
    if kind != "number" or values.dtype.is_integer():
        return text
    stripped = pl.first().str.strip_chars()
    number = stripped.cast(pl.Float64, strict=False)
    whole = pl.when(number == number.floor()).then(number.cast(pl.Int128, strict=False))
    choices = [stripped.cast(pl.Int128, strict=False), whole, number, pl.first()]
    return text.to_frame().select(pl.coalesce(c.cast(pl.String) for c in choices)).to_series()


def spell_constant(value: Any, kind: Kind) -> str:
    """A level as a formula names it."""
    return spell(pl.Series([str(value)]), kind)[0]


def near_duplicates(name: str, levels: Sequence[str]) -> list[str]:
    keys = ["".join(level.split()).casefold() for level in levels]
    if len(set(keys)) == len(keys):
        return []
    groups: dict[str, list[str]] = {}
    for key, level in zip(keys, levels, strict=True):
        groups.setdefault(key, []).append(level)
    alike = [level for group in groups.values() if len(group) > 1 for level in group]
    return [f"Levels of {name!r} differ only in case or spacing: {listed(alike)}."]


def _common_order(orders: list[pl.Series]) -> pl.Series:
    """Parts that each sorted the levels that they happen to hold get all the levels sorted."""
    levels = pl.concat(orders).unique(maintain_order=True)
    for dtype in (pl.Float64, pl.String) if len(orders) > 1 else ():
        keys = levels.cast(dtype, strict=False)
        if not keys.has_nulls() and all(order.cast(dtype).is_sorted() for order in orders):
            return levels.gather(keys.arg_sort())
    return levels


def _spell_dates(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return (
        values.cast(pl.String)
        .str.replace(r"^(\d{4}-\d\d-\d\d)T", "${1} ")
        .str.replace(r"(:\d\d)\.0+$|(:\d\d\.\d*[1-9])0+$", "${1}${2}")
        .str.strip_suffix(" 00:00:00")
    )


def _distinct(values: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values, and each row's position among them: spelling every row would be slow."""
    if values.dtype == pl.String:
        numbering = Numbering("text")
        index = numbering.codes(values)
        return numbering.labels(), index
    stored = values.to_physical()
    if stored.dtype == pl.Boolean:
        stored = stored.cast(pl.UInt8)
    keys = stored.to_numpy()
    if keys.dtype.kind in "iu" and keys.min() >= 0 and keys.max() <= 4 * len(keys):
        index, size = keys.astype(np.intp, copy=False), int(keys.max()) + 1
    else:
        distinct, index = np.unique(keys, return_inverse=True)
        size = len(distinct)
    rows = _first_rows(index, size)
    position = np.empty(size, dtype=np.int32)
    position[index[rows]] = np.arange(len(rows))
    return values.gather(rows), position.take(index)


def _first_rows(keys: np.ndarray, size: int) -> np.ndarray:
    """The rows in which a key, from 0 to below `size`, first appears."""
    first = np.full(size, len(keys))
    np.minimum.at(first, keys, np.arange(len(keys)))
    return np.sort(first[first < len(keys)])
