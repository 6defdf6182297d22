"""Blocks on Dask's workers, as a source for a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from truefit.backends.dask.graphs import DaskPartitions
from truefit.base.errors import DataError
from truefit.base.rows import Dropped
from truefit.model.design import Design
from truefit.model.source import Ability, Source
from truefit.moments import Moments, batch_moments
from truefit.moments.summing import sum_rows

_NEVER_GATHERED = (
    "They are on Dask's workers, and truefit never gathers the rows. Use solver='auto' for the "
    "exact answer, 'bgd' for batch descent, or 'iterative' for very many columns."
)


@dataclass
class DaskSource(Source):
    lacks = dict.fromkeys([Ability.BLOCKS, Ability.MINIBATCHES], _NEVER_GATHERED)

    designs: Sequence[Design]
    rows: DaskPartitions
    count: int = 0
    is_sparse: bool = False
    dropped: Dropped = Dropped()
    is_weighted: bool = False
    known: Moments | None = None  # from the pass that learnt a formula
    tables: DaskPartitions | None = None

    def sum_moments(self) -> Moments:
        moments = self.known or self.rows.fold(batch_moments, Moments.merge)
        if not moments.nobs and not self.is_weighted:
            raise DataError("There are no rows to fit.")
        return moments.centred()

    @property
    def exact_moments(self) -> Callable[[], Moments] | None:
        return None if self.known else self._sum_exactly

    def _sum_exactly(self) -> Moments:
        return self.rows.fold(partial(sum_rows, exact=True), Moments.merge).centred()

    def partitions(self) -> DaskPartitions:
        return self.rows
