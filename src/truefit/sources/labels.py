"""Labels of levels and clusters: which count as the same, and their codes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count, islice
from typing import Any

import numpy as np

from truefit.kernels.numbering import number_keys

PADDING = " \t\n\r\0\u00a0\u2007\u202f\u3000\u200b\ufeff"
# 6.0 is 6, but other zeros may tell codes apart: 011 from 11, or 1.10 from 1.1.
WHOLE_WITH_POINT = r"^(?:-?(0)|(-?[1-9][0-9]*))\.0*$"
_whole_with_point = re.compile(WHOLE_WITH_POINT).match
_whole_with_point_in = re.compile(r"\.0*\n").search


def tidy(text: str) -> str:
    """Stripped, and with accents composed, so that text that looks the same is the same."""
    return unicodedata.normalize("NFC", text.strip(PADDING))


def key_of(text: str) -> str:
    """Two labels are the same if their keys are equal."""
    text = tidy(text)
    return whole[1] or whole[2] if (whole := _whole_with_point(text)) else text


def are_keys(texts: Sequence[str]) -> bool:
    """A quick test that each label is its own key. It may wrongly say no."""
    lines = "\n" + "\n".join(texts) + "\n"
    marks = [mark for mark in PADDING if mark in lines]
    if any(f"\n{mark}" in lines or f"{mark}\n" in lines for mark in marks):
        return False
    return unicodedata.is_normalized("NFC", lines) and not _whole_with_point_in(lines)


class Encoder:
    """Codes from 0 for distinct values, by first appearance across any number of blocks."""

    def __init__(self, known: Iterable[Hashable] = ()) -> None:
        self._codes: defaultdict[Any, int] = defaultdict(None, zip(dict.fromkeys(known), count()))

    def __len__(self) -> int:
        return len(self._codes)

    def labels(self, start: int = 0) -> list[Any]:
        """In the order of their codes."""
        return list(islice(self._codes, start, None))

    def encode(self, values: Sequence[Hashable]) -> np.ndarray:
        """A new value gets the next code."""
        self._codes.default_factory = self._codes.__len__
        try:
            return self.look_up(values)
        finally:
            self._codes.default_factory = None

    def look_up(self, values: Sequence[Hashable]) -> np.ndarray:
        """A new value raises KeyError."""
        return np.fromiter(map(self._codes.__getitem__, values), np.int32, len(values))

    def merge(self, later: "Encoder") -> "Encoder":
        return Encoder(chain(self._codes, later._codes))


class IntegerEncoder:
    """An `Encoder` of arrays of integers, which makes no Python object for any."""

    def __init__(self, known: np.ndarray | None = None) -> None:
        self._count, self._distinct, self._slots = 0, np.empty(0, np.int64), np.full(1, -1, "i4")
        if known is not None:
            self._grow(len(known))
            self.encode(known)

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return IntegerEncoder, (self.labels(),)

    def labels(self) -> np.ndarray:
        """In the order of their codes."""
        return self._distinct[: self._count]

    def encode(self, values: np.ndarray) -> np.ndarray:
        """A new value gets the next code."""
        keys = np.ascontiguousarray(values, np.int64).view()
        keys.flags.writeable = False  # as a frame's are, so that one compiled kernel serves
        codes, start = np.empty(len(keys), np.int32), 0
        while True:
            done, self._count = number_keys(
                keys[start:], self._slots, self._distinct, self._count, codes[start:]
            )
            if (start := start + done) == len(keys):
                return codes
            self._grow(max(2 * self._count, 256))

    def _grow(self, least: int) -> None:
        known, room = self.labels(), 1 << least.bit_length()
        self._count, self._distinct = 0, np.empty(room, np.int64)
        self._slots = np.full(2 * room, -1, np.int32)
        self.encode(known)


def first_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in which a number first appears, and for every row a small integer in its place."""
    keys = keys.view(np.uint8) if keys.dtype.kind == "b" else keys
    if keys.dtype.kind in "iu" and keys.min() >= 0 and (top := int(keys.max())) <= 4 * len(keys):
        slots, size = keys.astype(np.intp, copy=False), top + 1
    else:
        distinct, slots = np.unique(keys, return_inverse=True)
        size = len(distinct)
    first = np.full(size, len(keys))
    for some in slots[:4096], slots:
        np.minimum.at(first, some, np.arange(len(some)))
        if len(some) == len(slots) or first.max() < len(keys):
            break
    return np.sort(first[first < len(keys)]), slots
