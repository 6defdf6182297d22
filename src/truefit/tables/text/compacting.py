"""Making a chunk fit for Polars, which checks no record's length and tells no record's line."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truefit.tables.text.lines import Chunk, matches

_SPACE, _TAB, _END, _QUOTE = b' \t\n"'


class Compact(NamedTuple):
    """Records of full width and nothing else. The last two fields are as in `Records`."""

    text: bytes
    has_quoted_fields: bool
    lines: Sequence[int]
    unfinished: Chunk | None = None


def single_spaced(chunk: Chunk) -> Chunk | None:
    """With one space between words and none around them, unless some quote is out of place."""
    text = np.frombuffer(chunk.text, np.uint8)
    is_gap, is_end = text == _SPACE, text == _END
    if b"\t" in chunk.text:
        is_gap |= text == _TAB
    if b'"' in chunk.text:
        quotes = _places(chunk.text, '"')
        lengths = np.diff(quotes, prepend=0, append=len(text))
        is_quoted = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
        if (is_quoted & is_end).any() or not _enclose_fields(quotes, text, b" \t"):
            return None
        is_gap &= ~is_quoted
    if b"\t" in chunk.text:
        text = text + (is_gap & (text == _TAB)) * np.uint8(_SPACE - _TAB)
    if (is_spare := is_gap & np.roll(is_gap | is_end, 1)).any():
        text = text[~is_spare]
    if (is_trailing := (text[:-1] == _SPACE) & (text[1:] == _END)).any():
        text = np.delete(text, np.flatnonzero(is_trailing))
    return chunk._replace(text=text.tobytes())


def full_records(chunk: Chunk, separator: str, width: int) -> Compact | None:
    """Without blank lines or an unfinished end. None for a wrong length or a stray quote."""
    text, first = np.frombuffer(chunk.text, np.uint8), chunk.first_line
    ends, quotes = _places(chunk.text, "\n"), _places(chunk.text, '"')
    if not _enclose_fields(quotes, text, separator.encode()):
        if np.isin(text[quotes - 1], [ord(separator), _SPACE, _END]).any():
            return None
        quotes = quotes[:0]  # none starts a field, as in 5" by 7"
    before, before_quotes = _counts_before(chunk.text, separator, ends, quotes)
    if not len(quotes) and (np.diff(before, prepend=0) == width - 1).all():
        return Compact(chunk.text, False, range(first, first + len(ends)))

    quotes_before = np.searchsorted(quotes, ends)
    lasts = np.flatnonzero(quotes_before & 1 == 0)  # each record's last line
    if not len(lasts) or len(text) - (size := ends[lasts[-1]] + 1) > csv.field_size_limit():
        return None  # a quote that is never closed must not gather the rest of the file
    firsts, finished = np.append(0, lasts[:-1] + 1), int(lasts[-1]) + 1
    hidden = np.append(0, np.cumsum(np.diff(before_quotes)[::2]))[quotes_before[lasts] // 2]
    is_full = np.diff(before[lasts] - hidden, prepend=0) == width - 1
    is_blank = ~is_full & (np.diff(ends[lasts], prepend=-1) == 1)
    if not (is_full | is_blank).all() or not is_full.any():
        return None
    if is_full.sum() == len(ends):
        return Compact(chunk.text, True, range(first, first + len(ends)))

    is_like_row = np.diff(before[:finished], prepend=0) == width - 1
    if (np.add.reduceat(is_like_row, firsts, dtype=int) > 1).any():
        return None  # only their values tell whether a quote has taken in other rows
    rest = Chunk(chunk.text[size:], first + finished, len(ends) - finished)
    return Compact(
        np.delete(text[:size], ends[lasts[is_blank]]).tobytes()
        if is_blank.any()
        else chunk.text[:size],
        bool(len(quotes)),
        (first + firsts[is_full]).tolist(),
        rest if rest.text else None,
    )


def has_orderly_quotes(text: bytes, separator: str) -> bool:
    """Whether they come in pairs that enclose whole fields."""
    quotes, values = _places(text, '"'), np.frombuffer(text, np.uint8)
    return len(quotes) % 2 == 0 and _enclose_fields(quotes, values, separator.encode())


def _places(text: bytes, byte: str) -> np.ndarray:
    if byte.encode() not in text:
        return np.empty(0, np.intp)
    return np.concatenate([start + np.flatnonzero(mask) for start, mask in matches(text, byte)])


def _counts_before(text: bytes, byte: str, *places: np.ndarray) -> list[np.ndarray]:
    """How often a byte occurs before each place. Bits are counted far sooner than listed."""
    bits = [np.packbits(mask, bitorder="little") for _, mask in matches(text, byte)]
    words = np.concatenate([*bits, np.zeros(-sum(map(len, bits)) % 8, np.uint8)]).view("<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    return [
        totals[each >> 6] - np.bitwise_count(words[each >> 6] >> (each & 63).view(np.uint64))
        for each in places
    ]


def _enclose_fields(quotes: np.ndarray, text: np.ndarray, separators: bytes) -> bool:
    """Whether each quote starts or ends a field or is doubled, so that all readers agree."""
    is_border = np.zeros(256, bool)
    is_border[[*separators, _END, _QUOTE]] = True
    # The text ends in a line feed, which serves for the byte before the first too.
    return bool(is_border[text[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]].all())
