"""`fit`, `fit_many` and `Accumulator` on Dask arrays and numeric frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from truefit.backends.dask import labels
from truefit.backends.dask.alignment import Argument, Lazy, aligned, without_rows
from truefit.backends.dask.graphs import DaskPartitions
from truefit.backends.dask.places import place, within_partition
from truefit.backends.dask.source import DaskSource
from truefit.backends.protocol import BatchMoments
from truefit.base.errors import DataError
from truefit.base.rows import Rows
from truefit.moments import Moments, batch_moments
from truefit.moments.state import check_width
from truefit.sources.arrays import (
    ArrayDesign,
    observations,
    read_design,
    read_responses,
    response_groups,
)
from truefit.sources.memory import Arrays
from truefit.sources.numbers import Numbers, check_count, read_column
from truefit.sources.placement import is_on_dask


def array_sources(arrays: Arrays, many: bool) -> Iterator[DaskSource]:
    x = Lazy(arrays.X, "X")
    design = read_design(without_rows(arrays.X), arrays.intercept)[1]
    data = _Data(x, design, arrays.y, arrays.weights, arrays.frequencies, None if many else 1)
    if arrays.cluster is not None:
        data.add_clusters(arrays.cluster)
    for group in range(len(list(response_groups(data.responses)))):
        design, names, partitions = data.rows(group)
        yield DaskSource(
            [replace(design, response=name) for name in names],
            partitions,
            sum(x.stated_lengths or ()),
            is_sparse=hasattr(type(arrays.X._meta), "tocsr"),
            is_weighted=bool(design.needs),
        )


def batch_of(arrays: Arrays, design: ArrayDesign | None) -> BatchMoments:
    x = Lazy(arrays.X, "X")
    if design:
        design.match(without_rows(arrays.X))
    design = design or read_design(without_rows(arrays.X), True)[1]
    check_width(len(design.predictors))
    data = _Data(x, design, arrays.y, arrays.weights, arrays.frequencies, None)
    design, names, partitions = data.rows(None)
    return BatchMoments(design, tuple(names), partitions.fold(batch_moments, Moments.merge))


def block_for_numpy(block: Any) -> Any:
    """The `sparse` package's arrays, which Dask favours, as SciPy's."""
    if hasattr(type(block), "to_scipy_sparse"):
        return (block.reshape((-1, 1)) if block.ndim == 1 else block).to_scipy_sparse()
    return block


class _Data:
    """The arguments of a fit, of which any but X may be in memory here."""

    def __init__(
        self,
        x: Lazy,
        design: ArrayDesign,
        y: Any,
        weights: Any,
        frequencies: Any,
        width: int | None,
    ) -> None:
        self._x, self._design = x, design
        self._arguments: list[Argument] = [self._response(y, width)]
        self._arguments += [self._column(weights, "weights")]
        self._arguments += [self._column(frequencies, "frequencies")]
        self._levels: labels.Encoders = ()

    def add_clusters(self, cluster: Any) -> None:
        columns = labels.arguments(cluster, self._x)
        self._levels = labels.levels(aligned(self._x, columns))
        self._arguments += columns

    def rows(self, group: int | None) -> tuple[ArrayDesign, Sequence[str], DaskPartitions]:
        """The design, the responses' names and the blocks, for a group of responses or all."""
        starts = self._x.edges if self._x.stated_lengths else None
        responses = _chosen(self.responses, group)
        no_columns = Numbers([], responses.count, 0, None, False)
        names = observations(no_columns, (), responses).response_names
        given = zip(("weights", "frequencies"), self._arguments[1:3], strict=True)
        design = replace(self._design, needs=tuple(name for name, each in given if each))
        reader = _Reader(design, group, self._levels, starts)
        partitions = aligned(self._x, self._arguments)
        lengths = None if design.needs else self._x.stated_lengths
        return design, names, replace(partitions, read=reader, lengths=lengths)

    def _response(self, y: Any, width: int | None) -> Argument:
        if is_on_dask(y):
            lazy, self.responses = Lazy(y, "y"), read_responses(without_rows(y), width)
            return lazy
        whole = self.responses = read_responses(y, width)
        check_count(whole.count, "y", self._x.edges[-1])
        return lambda rows: replace(
            whole, arrays=[array[rows] for array in whole.arrays], count=rows.stop - rows.start
        )

    def _column(self, values: Any, label: str) -> Argument:
        if is_on_dask(values):
            lazy = Lazy(values, label)
            read_column(without_rows(values), label, 0)
            return lazy
        return None if values is None else read_column(values, label, self._x.edges[-1]).__getitem__


@dataclass(frozen=True)
class _Reader:
    design: ArrayDesign
    group: int | None
    levels: labels.Encoders  # of each way of clustering
    starts: Sequence[int] | None

    def __call__(
        self, number: int, X: Any, y: Any, weights: Any, frequencies: Any, *clusters: Any
    ) -> list[Rows]:
        with within_partition(number):
            x = self.design.match(block_for_numpy(X))
            responses = _chosen(y if isinstance(y, Numbers) else read_responses(y), self.group)
            if responses.count != x.count:
                raise DataError(
                    f"X has {x.count:,} rows, but y has {responses.count:,}. Take both from one "
                    "frame, or give arrays whose chunk sizes are known."
                )
            rows = observations(x, self.design.predictors, responses, weights, frequencies)
            rows.clusters = labels.codes(clusters, self.levels, rows.count)
        rows.locate = partial(place, number, self.starts[number] if self.starts else None)
        return [rows]


def _chosen(responses: Numbers, group: int | None) -> Numbers:
    return responses if group is None else next(islice(response_groups(responses), group, None))
