"""Labels of any type as dense codes, and the order of a category's levels."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from truefit.formula.hashing import FEW, StringEncoder
from truefit.formula.spelling import as_numbers_or_codes, spell
from truefit.sources.labels import WHOLE_WITH_POINT, first_rows, key_of, tidy
from truefit.tables.columns.numerals import all_in_ascii, has_leading_zero
from truefit.tables.columns.values import Values, as_series, kind_of
from truefit.tables.table import Kind


class LevelEncoder:
    """Numbers labels from 0 by first appearance, across any number of blocks.

    Rows are only hashed. Which spellings are one label is asked once of each spelling.
    """

    def __init__(
        self,
        kind: Kind,
        known: Sequence[str] = (),
        arriving: Kind | None = None,
        is_verbatim: bool = False,
    ) -> None:
        """`known` labels came from a column of `kind`, which may now be `arriving` as another."""
        self.kind, self._known, self._arriving = kind, known, arriving or kind
        self._is_verbatim, self._key = is_verbatim, tidy if is_verbatim else key_of
        self._spellings = StringEncoder(known)
        self._own_orders: list[list[str]] = []  # of the labels that came in an Enum
        self._has_text = False
        # These stay empty for as long as each spelling is a label of its own.
        self._labels: list[str] = []
        self._code_of_key: dict[str, int] = {}
        self._code_of_spelling = np.empty(0, np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.labels(), list(self._own_orders), self._has_text
        return LevelEncoder, (self.kind, (), None, self._is_verbatim), state

    def __setstate__(self, state: tuple[list[str], list[list[str]], bool]) -> None:
        labels, self._own_orders, self._has_text = state
        self._spellings = StringEncoder(labels)
        self._admit(0, None)

    @property
    def count(self) -> int:
        return len(self._labels or self._spellings)

    def labels(self) -> list[str]:
        return list(self._labels) or self._spellings.to_list()

    def label_keys(self) -> list[str]:
        """Equal for the same label, in any encoder."""
        return list(map(self._key, self._labels)) or self._spellings.to_list()

    def levels(self) -> list[str]:
        """The labels as a model names them, once all have been met."""
        is_written = self.kind == "number" and self._has_text
        return as_numbers_or_codes(self.labels()) if is_written else self.labels()

    def merge(self, later: "LevelEncoder") -> tuple["LevelEncoder", np.ndarray]:
        """An encoder of both sets of labels that keeps these codes, and the later's in it."""
        both = copy.copy(self)
        both._own_orders += [own for own in later._own_orders if own not in self._own_orders]
        both._has_text |= later._has_text
        return both, both._codes_of(pl.Series(later.labels(), dtype=pl.String), None)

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
            if self.kind == kind_of(dtype) == "text" and (len(values) <= FEW or dtype == pl.String):
                return self._codes_of(values, self._meaning_of_text())
        distinct, own_slots, slots = _distinct(values)
        codes = np.empty(own_slots.max() + 1, np.int32)
        codes[own_slots] = self._codes_of_distinct(distinct)
        return codes.take(slots)

    def _codes_of_distinct(self, distinct: pl.Series) -> np.ndarray:
        if (own_kind := kind_of(distinct.dtype)) != "text":
            return self._codes_of(spell(distinct, own_kind), own_kind)
        self._has_text = True
        if self.kind == "number":
            text = all_in_ascii(distinct.alias("").cast(pl.String))
            text = text.str.replace(WHOLE_WITH_POINT, "${1}${2}")
        else:
            text = spell(distinct, self.kind)
        return self._codes_of(text, self._meaning_of_text())

    def order(self) -> list[int]:
        """The codes, in the order of the levels."""
        labels, codes = self.labels(), range(self.count)
        keys: Sequence[Any] = labels
        if self._own_orders:
            ranks = dict(zip(map(self._key, _common_order(self._own_orders)), count()))
            keys = [ranks.get(key, len(ranks)) for key in self.label_keys()]
        elif self.kind in ("number", "duration"):
            with suppress(ValueError):
                keys = [(_size(label.removesuffix("s")), label) for label in labels]
        return sorted(codes, key=keys.__getitem__)

    def _meaning_of_text(self) -> Kind | None:
        """The kind as which new text may equal a known label. Codes equal only themselves."""
        if self.kind == "number":
            return None if has_leading_zero("\n".join(self._known)) else "number"
        return self._arriving if self._arriving in ("boolean", "date") else None

    def _codes_of(self, text: pl.Series, meaning: Kind | None) -> np.ndarray:
        met = len(self._spellings)
        codes = self._spellings.codes(text)
        if len(self._spellings) > met:
            self._admit(met, meaning)
        return self._code_of_spelling.take(codes) if self._labels else codes

    def _admit(self, met: int, meaning: Kind | None) -> None:
        """Give each spelling after the first `met` its label, which may be a new one."""
        if not self._labels:
            if not self._known and self._spellings.are_keys(met):
                return
            self._labels = self._spellings.to_list()[:met]
            self._code_of_key = dict(zip(map(self._key, self._labels), count()))
            self._code_of_spelling = np.arange(met, dtype=np.int32)
        new, codes = self._spellings.to_list(met), []
        for spelling, equal in zip(new, self._equal_known(new, meaning), strict=True):
            key, label = self._key(spelling), tidy(spelling)
            code = self._code_of_key.setdefault(key, len(self._labels) if equal is None else equal)
            if code == len(self._labels):
                self._labels.append(label)
            elif code >= len(self._known) and label != self._labels[code]:
                self._labels[code] = key  # whichever came first
            codes.append(code)
        self._code_of_spelling = np.append(self._code_of_spelling, np.array(codes, np.int32))

    def _equal_known(self, new: list[str], meaning: Kind | None) -> list[int | None]:
        """Lets the number 2.5 find a label learnt as "2.50", if no other has that value."""
        if not (self._known and meaning):
            return [None] * len(new)
        known = spell(pl.Series(self._known, dtype=pl.String), meaning)
        is_clear = known.is_unique()
        codes = dict(zip(known.filter(is_clear), is_clear.arg_true(), strict=True))
        return list(map(codes.get, spell(pl.Series(new, dtype=pl.String), meaning)))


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


def _distinct(values: Values) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct values, the slot of each, and each row's. Spelling every row would be slow."""
    if isinstance(values, np.ndarray):
        rows, slots = first_rows(values)
        return as_series(values.take(rows)), slots[rows], slots
    if isinstance(values.dtype, pl.String):
        strings = StringEncoder()
        slots = strings.codes(values)
        return strings.to_series(), np.arange(len(strings)), slots
    stored = values.alias("").to_physical()
    if kind_of(values.dtype) == "other":  # durations, bytes or lists, as labels of clusters
        is_number = stored.dtype.is_numeric()
        return _distinct(stored.to_numpy() if is_number else pl.Series(map(repr, stored.to_list())))
    rows, slots = first_rows(stored.to_numpy())
    return values[pl.Series(rows.astype(np.uint32))], slots[rows], slots
