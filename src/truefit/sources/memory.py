"""Sources that are wholly in this process's memory: one block of rows, or only their moments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from truefit.base.errors import DataError
from truefit.base.rows import Dropped, Rows, joined
from truefit.model.design import Design
from truefit.model.source import Ability, Source
from truefit.moments import Moments
from truefit.moments.rereading import RereadRows
from truefit.sources.arrays import observations, read_design
from truefit.sources.numbers import Numbers

_NONE_DROPPED = Dropped()


class Arrays(NamedTuple):
    """The data of a call on arrays, as the user gave it."""

    X: Any
    y: Any
    intercept: bool = True
    weights: Any = None
    frequencies: Any = None
    cluster: Any = None


class RowsSource(Source):
    def __init__(
        self, designs: Sequence[Design], rows: Rows, dropped: Dropped = _NONE_DROPPED
    ) -> None:
        self.designs, self.rows, self.dropped = designs, rows, dropped
        self.count, self.is_sparse = rows.count, rows.sparse is not None
        self._reread = RereadRows(rows)

    def sum_moments(self) -> Moments:
        return self._reread.first()

    @property
    def exact_moments(self) -> Callable[[], Moments]:
        return self._reread.exact

    @property
    def reread(self) -> RereadRows:
        return self._reread

    def with_moments(self, moments: Moments) -> "RowsSource":
        """Starting from more precise moments of the same rows, which are known already."""
        source = RowsSource(self.designs, self.rows, self.dropped)
        source._moments = moments
        return source

    def blocks(self) -> list[Rows]:
        return [self.rows]


class MomentsSource(Source):
    lacks = dict.fromkeys(
        Ability,
        "An Accumulator does not keep them. Use solver='bgd' or 'direct', which work from its "
        "sums, or give the rows to truefit.fit.",
    )

    def __init__(self, designs: Sequence[Design], moments: Moments) -> None:
        self.designs, self._given = designs, moments

    def sum_moments(self) -> Moments:
        return self._given


def array_source(arrays: Arrays, responses: Numbers) -> RowsSource:
    """For some of the responses, which have been read already."""
    x, design = read_design(arrays.X, arrays.intercept)
    rows = observations(x, design.predictors, responses, arrays.weights, arrays.frequencies)
    if not rows.count:
        raise DataError("There are no rows to fit.")
    if arrays.cluster is not None:
        from truefit.sources.clusters import read_clusters

        index = responses.index if x.index is None else x.index
        rows.clusters = read_clusters(arrays.cluster, rows.count, index)
    first, *others = rows.response_names
    design.response, design.needs = first, rows.weighting
    return RowsSource([design, *(replace(design, response=name) for name in others)], rows)


def in_memory(source: Source, most_rows: int) -> RowsSource | None:
    """The source as one block, if its rows can be read here and are so few."""
    if source.count > most_rows or not source.can(Ability.BLOCKS):
        return None
    if isinstance(source, RowsSource):
        return source
    blocks, count = [], 0
    for block in source.blocks():
        blocks.append(block)
        if (count := count + block.count) > most_rows:
            return None
    return RowsSource(source.designs, joined(blocks), source.dropped)
