"""Arrays on a device, or bound for one, as sources for a fit and batches for an `Accumulator`."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from truefit.api import array_source
from truefit.device.inputs import Inputs
from truefit.device.rows import DeviceRows
from truefit.device.summing import sum_rows
from truefit.errors import DataError, Error
from truefit.moments import Moments, batch_moments
from truefit.moments.precision import is_accurate_in_every_direction
from truefit.options import Options
from truefit.problem import Source
from truefit.solvers.solution import Solution
from truefit.sources.arrays import (
    ArrayDesign,
    observations,
    read_design,
    read_responses,
    response_groups,
)


def array_sources(
    X: Any,
    y: Any,
    many: bool,
    intercept: bool,
    weights: Any,
    frequencies: Any,
    cluster: Any,
    device: Any,
) -> Iterator[Source]:
    """A source for each group of responses."""
    inputs = Inputs(X, device)
    X, y, weights, frequencies = _readable(inputs, X, y, weights, frequencies)
    responses = read_responses(y, None if many else 1)
    groups = response_groups(responses) if many else [responses]
    if inputs.place is None:
        cluster = inputs.readable(cluster, "cluster")
        for group in groups:
            yield array_source(X, group, intercept, weights, frequencies, cluster)
        return
    x, design = read_design(X, intercept)
    checked = observations(x, design.predictors, responses, weights, frequencies)
    if not checked.count:
        raise DataError("There are no rows to fit.")
    rows, first = inputs.rows(checked), 0
    for group in groups:
        own = rows.with_responses(first, first + group.width)
        first += group.width
        source = Source(
            [
                replace(design, response=name, needs=checked.weighting)
                for name in own.response_names
            ],
            rows.count,
            functools.partial(sum_rows, own, exact=False),
            exact_moments=functools.partial(sum_rows, own, exact=True),
        )
        # A copy, because a cycle would hold on to the device's memory until it was collected.
        yield replace(source, intercede=functools.partial(_intercede, source, own))


def summarise_batch(
    design: ArrayDesign | None, X: Any, y: Any, weights: Any, frequencies: Any
) -> tuple[ArrayDesign, tuple[str, ...], Moments]:
    """The summary of rows that will not be read again, fit to be merged with any others."""
    inputs = Inputs(X)
    X, y, weights, frequencies = _readable(inputs, X, y, weights, frequencies)
    x, design = (design.match(X), design) if design else read_design(X, True)
    checked = observations(x, design.predictors, read_responses(y), weights, frequencies)
    if inputs.place is None or not checked.count:
        moments = batch_moments(checked)
    else:
        rows = inputs.rows(checked)
        moments = sum_rows(rows, exact=False)
        if not is_accurate_in_every_direction(moments):
            moments = sum_rows(rows, exact=True)
    design = replace(design, needs=checked.weighting) if checked.weighting else design
    return design, tuple(checked.response_names), moments


def _readable(inputs: Inputs, *arrays: Any) -> list[Any]:
    labels = "X", "y", "weights", "frequencies"
    return [inputs.readable(array, label) for array, label in zip(arrays, labels, strict=True)]


def _intercede(source: Source, rows: DeviceRows, options: Options) -> list[Solution] | None:
    """Mini-batch descent needs the rows. The direct solver and batch descent do not."""
    is_resident = all(group.is_resident for group in rows.predictors)
    on_cpu = "move the arrays to the CPU" if is_resident else "leave device out"
    if options.is_robust:
        raise Error(f"Robust and clustered errors are not computed on a device: {on_cpu} for them.")
    if options.is_direct:
        return None
    if options.method != "descent":
        raise Error(
            f"The {options.method} solver does not run on a device: use solver='direct', "
            f"or {on_cpu}."
        )
    from truefit.descent.settings import settings_of
    from truefit.device.stepper import descend_on_device

    settings = settings_of(options.solver)
    if settings.batch_size is None:
        return None
    if settings.batch_size == 1:
        raise Error(
            "Descent by single rows would leave a GPU idle. Use solver='minibatch' or 'bgd', "
            f"or {on_cpu}."
        )
    if not is_resident:
        raise Error(
            "Mini-batch descent draws rows at random, so it cannot stream them through a GPU. "
            "Put the arrays on the GPU, use solver='bgd', or leave device out."
        )
    problem, design = source.problem(), source.designs[0]
    if not problem.moments.nobs or not (design.intercept or design.predictors):
        return None  # for the usual error
    return descend_on_device(problem, rows, options)
