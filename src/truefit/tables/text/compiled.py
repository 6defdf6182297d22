"""A chunk's orderly records, split and parsed by `kernels.fields`."""

import csv
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.kernels import fields, numerals
from truefit.kernels.text_bytes import WINDOW
from truefit.tables.text.lines import Chunk

_FEW_CELLS = 3000  # which Python cuts apart sooner than Polars starts on them
_CELL_END = chr(fields.CELL_END)


@dataclass(eq=False)
class Columns(Mapping[int, pl.Series]):
    """By position. Floats stay in one block until they are asked for, as there may be thousands."""

    block: np.ndarray
    slots: Mapping[int, int]  # the rows of `block` that hold floats
    gaps: np.ndarray  # how many NaN each row has
    texts: dict[int, pl.Series]

    def __getitem__(self, position: int) -> pl.Series:
        if (slot := self.slots.get(position)) is None:
            return self.texts[position]
        return pl.Series(self.block[slot], nan_to_null=bool(self.gaps[slot]))

    def __iter__(self) -> Iterator[int]:
        return iter([*self.slots, *self.texts])

    def __len__(self) -> int:
        return len(self.slots) + len(self.texts)


class Spans(NamedTuple):
    """Where the cells of some columns lie in a text."""

    text: np.ndarray
    positions: list[int]
    spans: np.ndarray  # a row for each position, with room to spare
    lines: Sequence[int]
    unfinished: Chunk | None

    @classmethod
    def of(cls, chunk: Chunk, separator: str, roles: np.ndarray) -> "Spans | None":
        """None if a record has a wrong length or a stray quote."""
        text, size = np.frombuffer(chunk.text.ljust(WINDOW), np.uint8), len(chunk.text)
        positions, first = np.flatnonzero(roles == fields.SPAN).tolist(), chunk.first_line
        height = min(chunk.line_count, size // len(roles) + 1)
        spans, starts = np.empty((len(positions), height), np.int64), np.empty(height, np.int64)
        rows, end, count = fields.split(_place(text), size, ord(separator), roles, spans, starts)
        # A quote that is never closed must not gather the rest of the file.
        if rows < 0 or size - end > csv.field_size_limit():
            return None
        lines: Sequence[int] = range(first, first + rows)
        if rows < count:
            lines = array("q", (first + starts[:rows]).tobytes())
        rest = Chunk(chunk.text[end:], first + count, chunk.line_count - count)
        return cls(text, positions, spans, lines, rest if rest.text else None)

    def columns(
        self, decimals: dict[int, str], marks: Collection[str], labels: Collection[int]
    ) -> Columns | None:
        """Floats in place of the spans that have `decimals`, a Categorical at `labels`, or text.

        None if some of those hold other than numbers and `marks`. They then leave `decimals`.
        """
        rows, block = len(self.lines), self.spans.view(np.float64)
        points = np.array([ord(decimals.get(i, "\0")) for i in self.positions], np.int64)
        gaps = read_floats(self.text, self.spans, rows, points, marks)
        others = {self.positions[slot]: slot for slot in np.flatnonzero(points == 0).tolist()}
        if [decimals.pop(i) for i in others if i in decimals]:
            return None
        texts = {
            i: self._categories(self.spans[x, :rows]) for i, x in others.items() if i in labels
        }
        if plain := [i for i in others if i not in labels]:
            cells = self._cells(self.spans[[others[i] for i in plain], :rows].ravel())
            texts |= {i: cells.slice(n * rows, rows) for n, i in enumerate(plain)}
        slots = {i: slot for slot, i in enumerate(self.positions) if i in decimals}
        return Columns(block[:, :rows], slots, gaps, texts)

    def _cells(self, spans: np.ndarray) -> pl.Series:
        joined = joined_cells(self.text, spans)
        if len(spans) <= _FEW_CELLS:
            cells = [cell or None for cell in joined.decode().split(_CELL_END)[:-1]]
            return pl.Series(cells, dtype=pl.String)
        texts = pl.Series([joined]).cast(pl.String).str.split(_CELL_END).item().head(len(spans))
        is_empty = spans >> 32 == spans & 0xFFFFFFFF
        return texts.set(pl.Series(is_empty), None) if is_empty.any() else texts

    def _categories(self, spans: np.ndarray) -> pl.Series:
        distinct, codes = numbered_cells(self.text, spans)
        spellings = self._cells(distinct)
        return spellings.cast(pl.Categorical(pl.Categories.random())).gather(pl.Series(codes))


def read_floats(
    text: np.ndarray, spans: np.ndarray, count: int, points: np.ndarray, marks: Collection[str]
) -> np.ndarray:
    """`kernels.fields.read_floats`, in place of the spans. Returns the gaps."""
    words = b"".join(x.rjust(8, b"\0") for x in map(str.encode, marks) if len(x) <= 8)
    gaps, scratch = np.zeros_like(points), np.zeros(numerals.SCRATCH, np.int64)
    if points.any():
        known, tile, out = (
            np.frombuffer(words, np.uint64),
            np.empty(numerals.TILE),
            spans.view(float),
        )
        fields.read_floats(_place(text), spans, count, points, known, scratch, tile, out, gaps)
    return gaps


def numbered_cells(text: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The span of each different cell's first appearance, and every cell's position among those."""
    slots = np.full(1 << (3 * len(spans) // 2).bit_length(), -1, np.int32)
    distinct, codes = np.empty_like(spans), np.empty(len(spans), np.uint32)
    return distinct[: fields.number_cells(_place(text), spans, slots, distinct, codes)], codes


def joined_cells(text: np.ndarray, spans: np.ndarray) -> bytes:
    """Each followed by a carriage return."""
    out = np.empty(int(((spans & 0xFFFFFFFF) - (spans >> 32)).sum()) + len(spans), np.uint8)
    return out[: fields.join_cells(_place(text), spans, out)].tobytes()


def _place(text: np.ndarray) -> tuple[int, int]:
    return text.ctypes.data, len(text)
