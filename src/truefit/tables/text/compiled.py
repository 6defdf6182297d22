"""A chunk's orderly records, split and parsed in one compiled pass."""

import csv
from array import array
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from truefit.kernels import fields as kernels
from truefit.kernels.text_bytes import WINDOW
from truefit.tables.text.lines import Chunk


class Fields(NamedTuple):
    """The columns that have roles in `kernels.fields`, with a row of `values` for each."""

    text: np.ndarray
    roles: np.ndarray
    values: np.ndarray
    gaps: np.ndarray
    lines: Sequence[int]
    unfinished: Chunk | None

    @classmethod
    def of(
        cls, chunk: Chunk, separator: str, roles: np.ndarray, marks: Collection[str]
    ) -> "Fields | None":
        """None if a record has a wrong length or a stray quote."""
        text, size = np.frombuffer(chunk.text.ljust(WINDOW), np.uint8), len(chunk.text)
        height, width = min(chunk.line_count, size // len(roles) + 1), len(_filled(roles))
        values, lines = np.empty((width, height)), np.empty(height, np.int64)
        words = [int.from_bytes(x, "little") for x in map(str.encode, marks) if len(x) <= 8]
        found, gaps = roles.copy(), np.zeros_like(roles)
        rows, end, count = kernels.split(
            _place(text),
            size,
            ord(separator),
            found,
            np.array(words, np.uint64),
            values,
            values.view(np.int64),
            lines,
            gaps,
        )
        # A quote that is never closed must not gather the rest of the file.
        if rows < 0 or size - end > csv.field_size_limit():
            return None
        if (is_unread := found == kernels.UNREAD).any():
            return cls.of(chunk, separator, np.where(is_unread, kernels.SPAN, roles), marks)
        first = chunk.first_line
        numbers = (
            range(first, first + rows)
            if rows == count
            else array("q", (first + lines[:rows]).tobytes())
        )
        rest = Chunk(chunk.text[end:], first + count, chunk.line_count - count)
        return cls(text, roles, values[:, :rows], gaps, numbers, rest if rest.text else None)

    def columns(self, labels: Collection[int]) -> Mapping[int, pl.Series]:
        """By position: floats, text, or a Categorical for the text at `labels`."""
        columns, positions = {}, _filled(self.roles)
        is_text = self.roles[positions] == kernels.SPAN
        texts = [slot for slot in np.flatnonzero(is_text).tolist() if positions[slot] not in labels]
        if texts:
            cells, height = self._cells(self.values[texts].view(np.int64).ravel()), len(self.lines)
            columns = {positions[x]: cells.slice(n * height, height) for n, x in enumerate(texts)}
        for slot, (position, values) in enumerate(zip(positions, self.values, strict=True)):
            if not is_text[slot]:
                columns[position] = pl.Series(values, nan_to_null=bool(self.gaps[position]))
            elif position in labels:
                columns[position] = self._categories(values.view(np.int64))
        return columns

    def _cells(self, spans: np.ndarray) -> pl.Series:
        joined = np.empty(int(((spans & 0xFFFFFFFF) - (spans >> 32)).sum()) + len(spans), np.uint8)
        size = kernels.join_cells(_place(self.text), spans, joined)
        whole = pl.Series([joined[:size].tobytes()]).cast(pl.String)
        return whole.str.split(chr(kernels.CELL_END)).item().head(len(spans))

    def _categories(self, spans: np.ndarray) -> pl.Series:
        slots = np.full(2 << len(spans).bit_length(), -1, np.int32)
        distinct, codes = np.empty_like(spans), np.empty(len(spans), np.uint32)
        count = kernels.number_cells(_place(self.text), spans, slots, distinct, codes)
        spellings = self._cells(distinct[:count])
        return spellings.cast(pl.Categorical(pl.Categories.random())).gather(pl.Series(codes))


def _filled(roles: np.ndarray) -> list[int]:
    return np.flatnonzero((roles != kernels.SKIP) & (roles != kernels.EMPTY)).tolist()


def _place(text: np.ndarray) -> tuple[int, int]:
    return text.ctypes.data, len(text)
