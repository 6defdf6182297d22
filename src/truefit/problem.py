"""What is to be fitted: first as a source of rows, and then, for most solvers, as a summary."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from truefit.design import Design
from truefit.moments.rereading import RereadRows
from truefit.moments.state import Moments, check_width
from truefit.partitions import Partitions
from truefit.rows import Dropped, Rows, joined

Blocks = Callable[[], Iterable[Rows]]


class Problem(NamedTuple):
    designs: Sequence[Design]  # one for each response, alike in all else
    moments: Moments
    blocks: Blocks | None = None  # one more pass over the rows, where they can be read here
    exact_moments: Callable[[], Moments] | None = None  # if `moments` may be too coarse
    dropped: Dropped = Dropped()
    partitions: Partitions | None = None  # the rows, if they can be read only elsewhere
    reread: RereadRows | None = None  # the rows, if they are one block in memory


@dataclass(slots=True)
class Source:
    designs: Sequence[Design]
    count: int  # of rows, or 0 if that is not known yet
    summarise: Callable[[], Moments] | None  # None if it is too wide
    blocks: Blocks | None = None
    exact_moments: Callable[[], Moments] | None = None
    dropped: Dropped = Dropped()
    partitions: Partitions | None = None
    is_sparse: bool = False
    # Sees the options first. It raises for what this source cannot do, and returns solutions
    # for what it does in its own way, or else None.
    intercede: Callable[[Any], Any] | None = None
    reread: RereadRows | None = None

    def in_memory(self, most_rows: float = math.inf) -> "Source":
        """With the rows read once and held as one block, unless there are too many."""
        if self.count or not self.blocks:
            return self
        blocks, count = [], 0
        for block in self.blocks():
            blocks.append(block)
            if (count := count + block.count) > most_rows:
                return self
        rows = joined(blocks)
        return replace(self, count=count, blocks=lambda: [rows], is_sparse=rows.sparse is not None)

    def problem(self) -> Problem:
        check_width(len(self.designs[0].predictors))
        assert self.summarise
        moments = self.summarise()
        return Problem(
            self.designs,
            moments,
            self.blocks,
            self.exact_moments,
            self.dropped,
            self.partitions,
            self.reread,
        )
