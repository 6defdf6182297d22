"""Work on blocks of rows wherever they live, so that only small results travel."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Protocol, TypeVar

from truefit.base import threads

Result = TypeVar("Result")


class Partitions(Protocol):
    """The functions given may run in other processes, so they must be picklable."""

    def fold(
        self, function: Callable[[Any], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply a function to every block, and combine neighbours' results until one is left."""

    def prepared(self, function: Callable[[Any], Any]) -> "Partitions":
        """The function's result for every block, kept beside it for many later folds."""

    def expanded(self, function: Callable[[Any], Iterable[Any]]) -> "Partitions":
        """With any number of blocks in place of each of these, made afresh in every pass."""

    def mapped(self, function: Callable[[Any], Any]) -> "Partitions":
        """The function's result for every block, made afresh in each pass."""

    def numbered(
        self, size: Callable[[Any], int], function: Callable[[int, Any], Any]
    ) -> "Partitions":
        """Likewise, for a function that first takes the total size of the blocks before."""


def with_offsets(
    size: Callable[[Any], int],
    function: Callable[[int, Any], Any],
    first: int,
    blocks: Iterable[Any],
) -> Iterable[Any]:
    for block in blocks:
        yield function(first, block)
        first += size(block)


@dataclass(frozen=True)
class Local:
    """Blocks in this process, which `blocks()` gives afresh for each pass."""

    blocks: Callable[[], Iterable[Any]]
    in_threads: bool = False  # whether to work on several at once, for which all are held

    def fold(
        self, function: Callable[[Any], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return functools.reduce(combine, self._map(function))

    def prepared(self, function: Callable[[Any], Any]) -> "Local":
        results = list(self._map(function))
        return Local(lambda: results, self.in_threads)

    def mapped(self, function: Callable[[Any], Any]) -> "Local":
        return Local(lambda: map(function, self.blocks()), self.in_threads)

    def numbered(self, size: Callable[[Any], int], function: Callable[[int, Any], Any]) -> "Local":
        return Local(lambda: with_offsets(size, function, 0, self.blocks()), self.in_threads)

    def expanded(self, function: Callable[[Any], Iterable[Any]]) -> "Local":
        return Local(lambda: chain.from_iterable(map(function, self.blocks())), self.in_threads)

    def _map(self, function: Callable[[Any], Result]) -> Iterable[Result]:
        if not self.in_threads:
            return map(function, self.blocks())
        blocks = list(self.blocks())
        spans = list(pairwise(range(len(blocks) + 1)))
        return threads.in_order(lambda k, _: function(blocks[k]), spans)
