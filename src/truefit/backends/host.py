"""Arrays, frames and files that this process reads itself."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from truefit.backends.protocol import Backend, BatchMoments
from truefit.base.rows import Rows
from truefit.inference.estimability import Estimability
from truefit.inference.prediction import over_rows
from truefit.model.design import Design
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.moments import batch_moments
from truefit.sources.arrays import (
    ArrayDesign,
    observations,
    read_design,
    read_responses,
    response_groups,
)
from truefit.sources.memory import Arrays, array_source

if TYPE_CHECKING:
    from truefit.formula.compiled import Roles


class HostBackend(Backend):
    def array_sources(self, arrays: Arrays, many: bool) -> Iterator[Source]:
        responses = read_responses(arrays.y, None if many else 1)
        groups = response_groups(responses) if many else [responses]
        return (array_source(arrays, group) for group in groups)

    def table_source(
        self, formula: str | None, data: Any, roles: "Roles", reading: Mapping[str, Any]
    ) -> Source:
        from truefit.formula.source import TableSource
        from truefit.tables import open_table

        return TableSource(formula, open_table(data, **reading), roles)

    def batch(self, arrays: Arrays, design: ArrayDesign | None) -> BatchMoments:
        design, rows = read_batch(arrays, design)
        return BatchMoments(design, tuple(rows.response_names), batch_moments(rows))

    def predict(
        self, design: Design, solution: Solution, data: Any, reading: Mapping[str, Any]
    ) -> Any:
        blocks = design.read((data,), observed=False, **reading)
        check = Estimability.of_predictions(solution)
        return over_rows(blocks, solution.line.predict, check, "prediction")


def read_batch(arrays: Arrays, design: ArrayDesign | None) -> tuple[ArrayDesign, Rows]:
    x, design = (design.match(arrays.X), design) if design else read_design(arrays.X, True)
    responses = read_responses(arrays.y)
    rows = observations(x, design.predictors, responses, arrays.weights, arrays.frequencies)
    return replace(design, needs=rows.weighting) if rows.weighting else design, rows
