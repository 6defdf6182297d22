"""Arrays of another library, or bound for a GPU. Those that NumPy can view are left to the host."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from truefit.backends.device.inputs import Inputs
from truefit.backends.device.libraries import device_of
from truefit.backends.device.prediction import predict_on_device
from truefit.backends.device.source import DeviceSource
from truefit.backends.device.summing import sum_rows
from truefit.backends.host import HostBackend, read_batch
from truefit.backends.protocol import BatchMoments
from truefit.base.errors import DataError
from truefit.model.design import Design
from truefit.model.solution import Solution
from truefit.model.source import Source
from truefit.moments import batch_moments
from truefit.moments.precision import summed_once
from truefit.sources.arrays import (
    ArrayDesign,
    observations,
    read_design,
    read_responses,
    response_groups,
)
from truefit.sources.memory import Arrays


@dataclass(frozen=True)
class DeviceBackend(HostBackend):
    device: str | None

    def array_sources(self, arrays: Arrays, many: bool) -> Iterator[Source]:
        inputs = Inputs(arrays.X, self.device)
        arrays = _readable(inputs, arrays)
        if inputs.device is None:
            cluster = inputs.readable(arrays.cluster, "cluster")
            yield from super().array_sources(arrays._replace(cluster=cluster), many)
            return
        responses = read_responses(arrays.y, None if many else 1)
        x, design = read_design(arrays.X, arrays.intercept)
        checked = observations(x, design.predictors, responses, arrays.weights, arrays.frequencies)
        if not checked.count:
            raise DataError("There are no rows to fit.")
        rows, first, design = inputs.rows(checked), 0, replace(design, needs=checked.weighting)
        for group in response_groups(responses) if many else [responses]:
            own = rows.with_responses(first, first := first + group.width)
            yield DeviceSource([replace(design, response=name) for name in own.response_names], own)

    def batch(self, arrays: Arrays, design: ArrayDesign | None) -> BatchMoments:
        inputs = Inputs(arrays.X)
        design, checked = read_batch(_readable(inputs, arrays), design)
        if inputs.device is None or not checked.count:
            moments = batch_moments(checked)
        else:
            moments = summed_once(partial(sum_rows, inputs.rows(checked)))
        return BatchMoments(design, tuple(checked.response_names), moments)

    def predict(
        self, design: Design, solution: Solution, data: Any, reading: Mapping[str, Any]
    ) -> Any:
        if design.formula is not None:
            raise DataError(
                "This model was fitted with a formula, so give it a table, not an array."
            )
        inputs = Inputs(data)
        readable = inputs.readable(data, "X")
        if inputs.device is None:
            return device_of(data).put(super().predict(design, solution, readable, reading))
        (checked,) = design.read((readable,), observed=False, **reading)
        with inputs.device.active():
            return predict_on_device(solution, inputs.rows(checked))


def _readable(inputs: Inputs, arrays: Arrays) -> Arrays:
    return arrays._replace(
        X=inputs.readable(arrays.X, "X"),
        y=inputs.readable(arrays.y, "y"),
        weights=inputs.readable(arrays.weights, "weights"),
        frequencies=inputs.readable(arrays.frequencies, "frequencies"),
    )
