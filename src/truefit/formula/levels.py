"""Labels of any type as dense codes, and the order of a category's levels."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count, filterfalse
from typing import Any

import numpy as np
import polars as pl

from truefit.formula.sharing import in_pieces
from truefit.formula.spelling import spell
from truefit.tables.table import Kind
from truefit.tables.values import Values, as_series, kind_of

_FEW = 1500  # labels that Python looks up sooner than Polars can start on them
_HEAD = 256  # rows that nearly always hold every common label


class Numbering:
    """Numbers labels from 0 by first appearance, across any number of blocks."""

    def __init__(self, kind: Kind, known: Sequence[str] = (), arriving: Kind | None = None) -> None:
        """`known` labels came from a column of `kind`, which may now be `arriving` as another."""
        self.kind, self._known, self._arriving = kind, known, arriving or kind
        self._codes = dict(zip(known, count()))
        self._own_orders: list[list[str]] = []  # of the labels that came in an Enum
        self._guesser: _Guesser | None = None
        self._misses = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Numbering, (self.kind, self.labels()), {"_own_orders": list(self._own_orders)}

    @property
    def count(self) -> int:
        return len(self._codes)

    def labels(self) -> list[str]:
        return list(self._codes)

    def joined(self, later: "Numbering") -> tuple["Numbering", np.ndarray]:
        """A numbering of both sets of labels that keeps these codes, and the later's in it."""
        both = copy.copy(self)
        both._own_orders += [own for own in later._own_orders if own not in self._own_orders]
        return both, both._look_up(later.labels())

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
            if is_as_written and (len(values) <= _FEW or isinstance(dtype, pl.String)):
                return self._number(values)
        distinct, index = _distinct(values)
        own_kind = kind_of(distinct.dtype)
        text = spell(distinct, self.kind if own_kind == "text" else own_kind)
        if self.kind == "text" and self._arriving != "text":
            text = self._as_first_written(text)
        return self._number(text).take(index)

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

    def _look_up(self, labels: list[str]) -> np.ndarray:
        codes = self._codes
        try:
            return np.fromiter(map(codes.__getitem__, labels), np.int32, len(labels))
        except KeyError:
            new = list(filterfalse(codes.__contains__, dict.fromkeys(labels)))
            codes.update(zip(new, count(len(codes))))
            return self._look_up(labels)

    def _number(self, text: pl.Series) -> np.ndarray:
        if len(text) <= _FEW:
            return self._look_up(text.to_list())
        text = text.alias("")  # Polars takes names such as "*" for patterns
        self._look_up(text.head(_HEAD).to_list())
        codes = np.empty(len(text), np.int32)
        self._renew_guesser()

        def guess(start: int, stop: int) -> tuple[np.ndarray, pl.Series, pl.Series]:
            # Which guesser a thread finds changes the time taken, but not the codes.
            assert self._guesser
            own, piece = codes[start:stop], text.slice(start, stop - start)
            return own, piece, self._guesser.guess(piece, own)

        for own, piece, is_wrong in in_pieces(guess, len(text)):
            if misses := int(is_wrong.sum()):
                own[is_wrong.to_numpy()] = self._look_up(piece.filter(is_wrong).to_list())
                self._misses += misses
                self._renew_guesser()
        return codes

    def _renew_guesser(self) -> None:
        # A new one costs about as much as a miss for each label, so it waits until that pays.
        if not self._guesser or self._guesser.count < self.count <= 2 * self._misses:
            self._guesser, self._misses = _Guesser(self.labels()), 0

    def _as_first_written(self, text: pl.Series) -> pl.Series:
        """Lets the number 6 find a level learnt as "6.0", if no other level reads as 6."""
        known = pl.Series(self._known, dtype=pl.String)
        meanings = spell(known, self._arriving)
        is_clear = meanings.is_unique()
        found = spell(text, self._arriving).replace_strict(
            meanings.filter(is_clear), known.filter(is_clear), default=None
        )
        return found.fill_null(text)


class _Guesser:
    """Takes each row's code from its hash alone, and then checks them all in one comparison.

    That is several times as fast as any hash table in Polars, pandas or Arrow.
    """

    def __init__(self, labels: list[str]) -> None:
        self.count, self._labels = len(labels), pl.Series(labels, dtype=pl.String)
        # Mostly empty, since of two labels in one slot only one is ever guessed.
        self._codes = np.zeros(2 ** min(max(self.count.bit_length() + 4, 15), 23), np.int32)
        self._codes[self._slots(self._labels)] = np.arange(self.count)

    def guess(self, text: pl.Series, codes: np.ndarray) -> pl.Series:
        """Fills in `codes`, and returns which of them are wrong."""
        self._codes.take(self._slots(text), out=codes, mode="clip")
        return self._labels[pl.Series(codes.view(np.uint32))] != text

    def _slots(self, text: pl.Series) -> np.ndarray:
        return text.hash().to_numpy().view(np.int64) & (len(self._codes) - 1)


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
        rows, index = _first_rows(values.view(np.uint8) if values.dtype.kind == "b" else values)
        return as_series(values.take(rows)), index
    if isinstance(values.dtype, pl.String):
        numbering = Numbering("text")
        index = numbering.codes(values)
        return pl.Series(numbering.labels(), dtype=pl.String), index
    stored = values.alias("").to_physical()
    if kind_of(values.dtype) == "other":  # durations, bytes or lists, as labels of clusters
        is_number = stored.dtype.is_numeric()
        return _distinct(stored.to_numpy() if is_number else pl.Series(map(repr, stored.to_list())))
    rows, index = _first_rows(stored.to_numpy())
    return values[pl.Series(rows.astype(np.uint32))], index


def _first_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in which a key first appears, and the position among them of each row's."""
    if keys.dtype.kind in "iu" and keys.min() >= 0 and (top := int(keys.max())) <= 4 * len(keys):
        index, size = keys.astype(np.intp, copy=False), top + 1
    else:
        distinct, index = np.unique(keys, return_inverse=True)
        size = len(distinct)
    first = np.full(size, len(keys))
    for some in index[: 16 * _HEAD], index:
        np.minimum.at(first, some, np.arange(len(some)))
        if len(some) == len(index) or first.max() < len(keys):
            break
    rows = np.sort(first[first < len(keys)])
    position = np.empty(size, dtype=np.int32)
    position[index[rows]] = np.arange(len(rows))
    return rows, position.take(index)
