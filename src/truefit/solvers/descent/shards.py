"""Rows that do not fit in memory, kept in a temporary file as shards that do."""

import math
from array import array
from collections.abc import Iterator
from typing import IO

import numpy as np

from truefit.solvers.descent.buffers import ScaledRows


class Shards:
    """With a generator, each visit goes to a random shard, so that each is a fair sample even
    of a sorted file. Without one, the shards keep the rows' order."""

    def __init__(
        self, file: IO[bytes], visits: int, shard_bytes: int, random: np.random.Generator | None
    ) -> None:
        self._file, self._visits, self._shard_bytes, self._random = (
            file,
            visits,
            shard_bytes,
            random,
        )
        self._offsets: list[array] = []  # of each shard's pieces in the file

    def add(self, scaled: ScaledRows, order: np.ndarray) -> None:
        """Write the rows that `order` lists, which is shuffled in offset."""
        self._width, starts = scaled.dense.shape[1], scaled.starts
        share = scaled.nbytes / len(scaled.dense) / self._shard_bytes  # of a shard, for one row
        if self._random:
            self._offsets = self._offsets or [
                array("q") for _ in range(math.ceil(self._visits * share))
            ]
            shards = self._offsets
            self._random.shuffle(order)
            counts = self._random.multinomial(len(order), np.full(len(shards), 1 / len(shards)))
            pieces = np.split(order, np.cumsum(counts)[:-1])
        else:
            pieces = np.array_split(order, 1 + int(len(order) * share))
            shards = [array("q") for _ in pieces]
            self._offsets += shards
        for shard, chosen in zip(shards, pieces, strict=True):
            if len(chosen):
                shard.append(self._file.tell())
                piece = scaled.take(chosen, starts)
                for values in np.array([len(each) for each in piece], np.int64), *piece:
                    self._file.write(values.data)
        self._file.flush()

    def __iter__(self) -> Iterator[ScaledRows]:
        shards = [shard for shard in self._offsets if shard]
        if self._random:
            self._random.shuffle(shards)
        return (ScaledRows.joined([self._read(offset) for offset in shard]) for shard in shards)

    def _read(self, offset: int) -> ScaledRows:
        def values(count: int, dtype: type) -> np.ndarray:
            # A bytearray, because a read-only array would make Numba compile each kernel again.
            return np.frombuffer(
                bytearray(self._file.read(count * np.dtype(dtype).itemsize)), dtype
            )

        self._file.seek(offset)
        rows, lengths, entries, _ = values(4, np.int64).tolist()
        return ScaledRows(
            values(rows * self._width, np.float64).reshape(rows, self._width),
            values(lengths, np.int64),
            values(entries, np.int32),
            values(entries, np.float64),
        )
