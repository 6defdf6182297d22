"""The visits that make up an epoch: which rows, how often, and in what order."""

import itertools
import math
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from truefit.base import threads
from truefit.base.errors import Error
from truefit.base.rows import Rows
from truefit.kernels.columns import is_native
from truefit.model.descent_settings import GradientDescent
from truefit.model.source import Blocks
from truefit.solvers.descent import shuffling
from truefit.solvers.descent.buffers import Buffer, ScaledRows, Visits, numbered
from truefit.solvers.descent.objective import Objective
from truefit.solvers.descent.shards import Shards

HELD_BYTES = 32 << 20  # the most rows to copy into memory; more go to a temporary file
_HEAVY = 3.0  # times the mean curvature, past which a row is visited more often and more gently
_MOST_REPEATS = 1 << 25
_FEW_VISITS = 4096


class Sampler(ABC):
    """In textbook descent a row gets a visit for each of its repeats. In automatic descent it gets
    as many as bring the curvature of each down to `max_curvature`, so that an outlier, a heavy
    weight or a rare category does not force small steps on all the other rows.
    """

    visits: int
    max_curvature: float

    @abstractmethod
    def largest_curvature(self) -> float:
        """The greatest curvature of a visit, with weights as in the moments."""


def curvature_limit(objective: Objective, settings: GradientDescent, rows: int) -> float:
    """`Sampler.max_curvature`, for so many rows with any weight."""
    if settings.is_automatic:
        total = (objective.hessian.trace() - objective.penalties.sum()) * objective.weight
        return _HEAVY * max(total, 1e-8 * objective.weight) / rows
    if (repeats := objective.moments.nobs) > max(_MOST_REPEATS, 8 * rows):
        raise Error(
            f"The frequencies add up to {repeats:,} rows, and with a numeric learning_rate an "
            "epoch visits each. Give them as weights, or use learning_rate='auto'."
        )
    return math.inf


class RowSampler(Sampler):
    """An array is read where it lies, a small table is copied, and the rest go into shards."""

    def __init__(
        self,
        blocks: Blocks,
        objective: Objective,
        settings: GradientDescent,
        random: np.random.Generator,
        cleanup: ExitStack,
    ) -> None:
        self._objective, self._settings, self._random = objective, settings, random
        self._blocks, self.visits = blocks, 0
        self._largest_curvature, self._run = 0.0, 1
        self._held: tuple[Buffer, np.ndarray] | None = None
        parts = self._open()
        if isinstance(parts, Buffer):
            self.max_curvature = curvature_limit(objective, settings, _count_rows([parts.rows]))
            self._held = parts, self._order(parts)
            if settings.shuffle and not settings.replace and 2 * self.visits > parts.rows.count:
                self._run = shuffling.run_length(*self._held)
            return
        has_repeats = self._template.frequencies is not None
        rows = _count_rows(blocks()) if has_repeats else objective.moments.nobs
        self.max_curvature = curvature_limit(objective, settings, rows)
        try:
            self._shards = Shards(
                cleanup.enter_context(tempfile.TemporaryFile()),  # noqa: SIM115
                rows if settings.is_automatic else objective.moments.nobs,
                HELD_BYTES // 2,
                random if settings.shuffle else None,
            )
            for part in _grouped(parts):
                self._shards.add(part, self._order(part.buffer(self._template, objective), True))
        except OSError as error:
            raise Error(
                f"Stochastic descent could not shuffle the rows in a temporary file: {error}. "
                "Set TMPDIR to a folder with room, or use solver='bgd', which needs none."
            ) from error

    def epoch(self) -> Iterator[Callable[[], Visits]]:
        """Functions that each fetch a few milliseconds' worth of visits."""
        settings, is_textbook = self._settings, not self._settings.is_automatic
        for buffer, order in self._buffers():
            at_once = len(order)
            if at_once > min(buffer.at_once, _FEW_VISITS):  # an even number of parts, to share
                at_once = math.ceil(len(order) / (2 * math.ceil(len(order) / (2 * buffer.at_once))))
            if self._run > 1:
                for rows, mixing in shuffling.by_runs(order, self._run, at_once, self._random):
                    yield partial(buffer.visits, rows, is_textbook, mixing)
                continue
            if settings.shuffle:
                parts = shuffling.singly(order, at_once, self._random, settings.replace)
            else:
                parts = shuffling.in_turn(order, at_once)
            yield from (partial(buffer.visits, rows, is_textbook) for rows in parts)

    @property
    def is_gathered(self) -> bool:
        """Whether the rows are all in memory, but must be copied side by side for each visit."""
        return bool(self._held and not self._held[0].is_in_place)

    def largest_curvature(self) -> float:
        if self._held and not self._largest_curvature:
            self._order(self._held[0], must_measure=True)
        return self._largest_curvature

    def _open(self) -> Buffer | Iterator[ScaledRows]:
        blocks = (rows for rows in self._blocks() if rows.count)
        first = list(itertools.islice(blocks, 2))
        rows, self._template = first[0], _emptied(first[0])
        arrays = [rows.weights, rows.frequencies, *rows.dense, *rows.responses]
        if len(first) == 1 and not rows.sparse and all(a is None or is_native(a) for a in arrays):
            buffer = Buffer(rows, self._objective)
            if buffer.is_in_place or 8 * rows.count * (rows.dense_count + 3) > HELD_BYTES:
                return buffer
        parts, held, size = self._scaled(itertools.chain(first, blocks)), [], 0
        for part in parts:
            held.append(part)
            if (size := size + part.nbytes) > HELD_BYTES:
                return itertools.chain(held, parts)
        return ScaledRows.joined(held).buffer(self._template, self._objective)

    def _scaled(self, blocks: Iterable[Rows]) -> Iterator[ScaledRows]:
        for rows in blocks:
            step = max(HELD_BYTES // (16 * (rows.dense_count + 3)), 1)
            for start in range(0, rows.count, step):
                yield ScaledRows.of(rows.part(start, start + step), self._objective)

    def _order(self, buffer: Buffer, must_measure: bool = False) -> np.ndarray:
        """Each row's number, once for each visit."""
        rows = buffer.rows

        def task(start: int, stop: int) -> tuple[np.ndarray, float]:
            order = numbered(start, stop)
            curvatures = buffer.curvatures(order)
            if self._settings.is_automatic:
                visits = np.maximum(np.ceil(curvatures / self.max_curvature), 1)
            else:
                visits = 1 if rows.frequencies is None else rows.frequencies[start:stop]
            visits = np.where(curvatures < 0, 0, visits).astype(np.intp)
            return np.repeat(order, visits), (curvatures / np.maximum(visits, 1)).max()

        if must_measure or self._settings.is_automatic or rows.weighting:
            spans = threads.spans(rows.count, 8 * (len(rows.names) + 8), most=buffer.at_once)
            orders, curvatures = zip(*threads.in_order(task, spans), strict=True)
            order = np.concatenate(orders)
            self._largest_curvature = max(self._largest_curvature, *curvatures)
        else:
            order = numbered(0, rows.count)
        self.visits += 0 if self._held else len(order)
        return order

    def _buffers(self) -> Iterator[tuple[Buffer, np.ndarray]]:
        if self._held:
            yield self._held
            return
        for scaled in self._shards:
            yield scaled.buffer(self._template, self._objective), numbered(0, len(scaled.dense))


def _grouped(parts: Iterable[ScaledRows]) -> Iterator[ScaledRows]:
    """Small parts joined, since each one is cut into a piece for every shard."""
    group, size = [], 0
    for part in parts:
        group.append(part)
        if (size := size + part.nbytes) > HELD_BYTES // 4:
            yield ScaledRows.joined(group)
            group, size = [], 0
    if group:
        yield ScaledRows.joined(group)


def _count_rows(blocks: Iterable[Rows]) -> int:
    """Rows with any weight, each counted once whatever its frequency."""
    total = 0
    for rows in blocks:
        masks = [array > 0 for array in (rows.weights, rows.frequencies) if array is not None]
        total += int(np.count_nonzero(masks[0] & masks[-1])) if masks else rows.count
    return total


def _emptied(rows: Rows) -> Rows:
    """The same columns with no rows, holding on to none of the block's memory."""
    weights, frequencies = (
        None if a is None else np.zeros(0) for a in (rows.weights, rows.frequencies)
    )
    return Rows(0, rows.names, (), (), ("y",), weights, frequencies, positions=rows.positions)
