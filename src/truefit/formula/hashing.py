"""Codes for a series of strings, by first appearance, in the way that suits their number."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import polars as pl

from truefit.base import threads
from truefit.formula.sharing import pieces
from truefit.sources.labels import PADDING, WHOLE_WITH_POINT, Encoder, IntegerEncoder, are_keys

FEW = 1500  # strings that Python looks up sooner than Polars can start on them
_MOST_GUESSED = 500  # different strings
_SLOTS = 2**16  # mostly empty, since of two strings in one slot only one is ever guessed


class StringEncoder:
    """An `Encoder` of series, whose work passes to Polars once a long one comes."""

    def __init__(self, known: Sequence[str] = ()) -> None:
        self._few = Encoder(known)
        self._table: _HashTable | None = None

    def __len__(self) -> int:
        return len(self._table.strings) if self._table else len(self._few)

    def to_series(self) -> pl.Series:
        if self._table:
            return self._table.strings
        return pl.Series(self._few.labels(), dtype=pl.String)

    def to_list(self, start: int = 0) -> list[str]:
        if self._table:
            return self.to_series().slice(start).to_list()
        return self._few.labels(start)

    def are_keys(self, start: int) -> bool:
        """Whether those from `start` on are their own keys as labels. It may wrongly say no."""
        if len(self) - start <= FEW:
            return are_keys(self.to_list(start))
        text = self.to_series().slice(start)
        is_odd = text.str.contains(f"^[{PADDING}]|[{PADDING}]$|{WHOLE_WITH_POINT}")
        accented = text.filter(text.str.len_bytes() > text.str.len_chars())
        return not is_odd.any() and accented.str.normalize("NFC").equals(accented)

    def codes(self, text: pl.Series) -> np.ndarray:
        if len(text) > FEW and len(list(groupby(text.head(100).to_list()))) < 20:  # sorted rows
            starts = np.append(0, 1 + np.flatnonzero((text[1:] != text[:-1]).to_numpy()))
            codes = self._look_up(text[pl.Series(starts.astype(np.uint32))])
            return np.repeat(codes, np.diff(starts, append=len(text)))
        if len(text) <= FEW or len(self) > _MOST_GUESSED:
            return self._look_up(text)
        head = text.head(min(len(text) // 100 + 100, FEW))
        # Unless the first rows show a few strings again and again, most guesses would be wrong.
        if not 1 < len(set(self._look_up(head).tolist())) < len(head) // 4:
            return self._look_up(text)
        codes, is_wrong = _guess(self.to_series(), text.alias(""))
        if is_wrong.any():
            codes[is_wrong.to_numpy()] = self._look_up(text.filter(is_wrong))
        return codes

    def _look_up(self, text: pl.Series) -> np.ndarray:
        if self._table is None and len(text) <= FEW:
            return self._few.encode(text.to_list())
        if self._table is None:
            known, self._table = self.to_series(), _HashTable()
            self._table.codes(known)
        return self._table.codes(text.alias("").cast(pl.String))  # "*" would be a pattern


class _HashTable:
    """Numbers the strings' hashes, and then checks every row against its number's string."""

    def __init__(self) -> None:
        self.strings, self._hashes = pl.Series(dtype=pl.String), IntegerEncoder()

    def codes(self, text: pl.Series, seed: int = 0) -> np.ndarray:
        codes = self._hashes.encode(text.hash(seed).to_numpy().view(np.int64))
        if len(self._hashes) > len(self.strings):
            highest = np.maximum.accumulate(np.append(np.int32(len(self.strings) - 1), codes))
            first = np.flatnonzero(highest[1:] > highest[:-1]).astype(np.uint32)
            self.strings = pl.concat([self.strings, text[pl.Series(first)]], rechunk=True)

        def differ(start: int, stop: int) -> pl.Series:
            return self.strings[pl.Series(codes[start:stop].view(np.uint32))] != text[start:stop]

        if len(text) and (wrong := pl.concat(threads.in_order(differ, pieces(len(text))))).any():
            codes[wrong.to_numpy()] = self.codes(text.filter(wrong), seed + 1)
        return codes


def _guess(known: pl.Series, text: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Each row's code from its hash alone, and which of them one comparison shows to be wrong.

    That is twice as fast as a hash table, in which every row waits for its own comparison.
    """

    def slots(strings: pl.Series) -> np.ndarray:
        return strings.hash().to_numpy().view(np.int64) & (_SLOTS - 1)

    def guess(start: int, stop: int) -> pl.Series:
        piece = text.slice(start, stop - start)
        own = code_of_slot.take(slots(piece), out=codes[start:stop], mode="clip")
        return known[pl.Series(own.view(np.uint32))] != piece

    code_of_slot, codes = np.zeros(_SLOTS, np.int32), np.empty(len(text), np.int32)
    code_of_slot[slots(known)] = np.arange(len(known))
    return codes, pl.concat(list(threads.in_order(guess, pieces(len(text)))))
