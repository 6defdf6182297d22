"""Dask's arrays and frames, and files that a client's workers read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from truefit.backends.dask.arrays import array_sources, batch_of
from truefit.backends.dask.prediction import predict_lazily
from truefit.backends.protocol import Backend, BatchMoments
from truefit.base.errors import Error
from truefit.model.design import Design
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.sources.arrays import ArrayDesign
from truefit.sources.memory import Arrays

if TYPE_CHECKING:
    from truefit.formula.compiled import Roles


@dataclass(frozen=True)
class DaskBackend(Backend):
    client: Any  # None leaves the choice of scheduler to Dask
    device: str | None

    def array_sources(self, arrays: Arrays, many: bool) -> Iterator[Source]:
        if self.device is not None:
            raise Error(
                "device does not apply to Dask's data, which its workers fit on their CPUs."
            )
        return array_sources(arrays, many)

    def table_source(
        self, formula: str | None, data: Any, roles: "Roles", reading: Mapping[str, Any]
    ) -> Source:
        from truefit.backends.dask.formulas import table_source

        return table_source(formula, data, roles, self.client, reading)

    def batch(self, arrays: Arrays, design: ArrayDesign | None) -> BatchMoments:
        return batch_of(arrays, design)

    def predict(
        self, design: Design, solution: Solution, data: Any, reading: Mapping[str, Any]
    ) -> Any:
        return predict_lazily(design, solution, data, **reading)
