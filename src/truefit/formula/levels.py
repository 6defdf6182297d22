"""Labels of any type as dense codes, and the order and spelling of a category's levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from truefit.errors import listed
from truefit.tables.table import Kind

_WORTH_THREADS = 50_000


class Numbering:
    """Numbers labels from 0 by first appearance, across any number of blocks."""

    def __init__(self, kind: Kind, known: Sequence[str] = (), arriving: Kind | None = None) -> None:
        """`known` labels came from a column of `kind`, which may now be `arriving` as another."""
        self.kind = kind
        self._arriving = arriving or kind
        self.count = 0
        self._labels: list[pl.Series] = []
        self._own_orders: list[pl.Enum] = []
        # A private Categorical is a hash table that lasts between blocks, while a Series has it.
        self._table = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        self._code_of_slot = np.empty(0, dtype=np.int32)
        if known:
            self._number(pl.Series(known, dtype=pl.String))
        self._known = self.labels()

    def labels(self) -> pl.Series:
        return pl.concat(self._labels) if self._labels else pl.Series(dtype=pl.String)

    def codes(self, values: pl.Series) -> np.ndarray:
        if not len(values):
            return np.empty(0, dtype=np.int32)
        if self.kind == self._arriving == "text" and values.dtype == pl.String:
            return self._number(values)
        if isinstance(values.dtype, pl.Enum) and values.dtype not in self._own_orders:
            self._own_orders.append(values.dtype)
        distinct, index = _distinct(values)
        own_kind = _kind_of(values.dtype)
        text = spell(distinct, self.kind if own_kind == "text" else own_kind)
        if self.kind == "text" and self._arriving != "text":
            text = self._as_first_written(text)
        return self._number(text).take(index)

    def order(self) -> np.ndarray:
        """The codes, in the order of the levels."""
        labels = self.labels()
        if self._own_orders:
            own = pl.concat([dtype.categories for dtype in self._own_orders])
            labels = labels.cast(pl.Enum(own.unique(maintain_order=True)), strict=False)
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
            query = text.to_frame().lazy().cast(self._table.dtype)
            hashed = query.collect(engine="streaming").to_series()
        slots = hashed.to_physical().to_numpy()
        size = int(slots.max()) + 1
        if size > len(self._code_of_slot):
            unused = np.full(size - len(self._code_of_slot), -1, dtype=np.int32)
            self._code_of_slot = np.concatenate([self._code_of_slot, unused])
        # Threads fill slots in no fixed order, so slots cannot serve as the codes. The first few
        # rows nearly always hold every label, which spares a search of the rest.
        for searched in (slots[:4096], slots):
            codes = self._code_of_slot.take(searched)
            if codes.min() < 0:
                rows = np.flatnonzero(codes < 0)
                first = np.sort(rows[np.unique(searched[rows], return_index=True)[1]])
                self._code_of_slot[searched[first]] = self.count + np.arange(len(first))
                self._labels.append(text.gather(first))
                self.count += len(first)
                codes = self._code_of_slot.take(searched)
        return codes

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
    groups: dict[str, list[str]] = {}
    for level in levels:
        groups.setdefault("".join(level.split()).casefold(), []).append(level)
    alike = [level for group in groups.values() if len(group) > 1 for level in group]
    return [f"Levels of {name!r} differ only in case or spacing: {listed(alike)}."] if alike else []


def _spell_dates(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return (
        values.cast(pl.String)
        .str.replace(r"^(\d{4}-\d\d-\d\d)T", "${1} ")
        .str.replace(r"(:\d\d)\.0+$|(:\d\d\.\d*[1-9])0+$", "${1}${2}")
        .str.strip_suffix(" 00:00:00")
    )


def _kind_of(dtype: pl.DataType) -> Kind:
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else "number" if dtype.is_numeric() else "text"


def _distinct(values: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values, and each row's position among them: spelling every row would be slow."""
    if values.dtype == pl.String:
        numbering = Numbering("text")
        index = numbering.codes(values)
        return numbering.labels(), index
    stored = values.to_physical()
    if stored.dtype == pl.Boolean:
        stored = stored.cast(pl.UInt8)
    elif isinstance(stored.dtype, pl.Int128 | pl.UInt128) or not stored.dtype.is_numeric():
        return _distinct(values.cast(pl.String))
    keys = stored.to_numpy()
    if keys.dtype.kind in "iu" and keys.min() >= 0 and keys.max() <= 4 * len(keys):
        index, size = keys.astype(np.intp, copy=False), int(keys.max()) + 1
    else:
        distinct, index = np.unique(keys, return_inverse=True)
        size = len(distinct)
    first = np.full(size, len(keys))
    np.minimum.at(first, index, np.arange(len(keys)))
    rows = np.sort(first[first < len(keys)])
    position = np.empty(size, dtype=np.int32)
    position[index[rows]] = np.arange(len(rows))
    return values.gather(rows), position.take(index)
