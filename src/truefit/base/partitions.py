"""Work on blocks of rows wherever they live, so that only small results travel."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Partitions(Protocol):
    """The functions given may run in other processes, so they must be picklable."""

    def fold(
        self, function: Callable[[Any], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply a function to every block, and combine neighbours' results until one is left."""

    def prepared(self, function: Callable[[Any], Any]) -> "Partitions":
        """The function's result for every block, kept beside it for many later folds."""


@dataclass(frozen=True)
class Local:
    """Blocks in this process, which `blocks()` gives afresh for each pass."""

    blocks: Callable[[], Iterable[Any]]

    def fold(
        self, function: Callable[[Any], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return functools.reduce(combine, map(function, self.blocks()))

    def prepared(self, function: Callable[[Any], Any]) -> "Local":
        held = [function(block) for block in self.blocks()]
        return Local(lambda: held)
