"""Ridge fits on arrays whose responses share their products."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truefit.base.rows import Dropped, Rows
from truefit.inference.fitted import FittedModel
from truefit.model.options import Feature, Options
from truefit.result import Fit
from truefit.solvers.registry import BY_NAME
from truefit.solvers.ridge.fits import RidgeFits
from truefit.solvers.ridge.solver import Ridges, is_cheap, is_quicker_together
from truefit.sources.arrays import ArrayDesign, observations, read_design, read_responses
from truefit.sources.memory import Arrays


def fit_ridges(arrays: Arrays, options: Options) -> list[Fit] | None:
    """For arrays in memory, if a plain ridge is asked for and this way is the quicker."""
    if options.solver is not BY_NAME["auto"] or set(options.features()) != {Feature.RIDGE}:
        return None
    design, rows = read_rows(arrays)
    names, shape = rows.response_names, (rows.count, len(rows.names))
    if not (is_cheap(*shape, rows.sparse is not None) and is_quicker_together(*shape, len(names))):
        return None
    found = Ridges(rows, design.intercept).solve(np.full(len(names), options.penalty.strength))
    return as_fits(design, names, found) if found else None


def read_rows(arrays: Arrays) -> tuple[ArrayDesign, Rows]:
    """With all the responses at once."""
    responses, (x, design) = read_responses(arrays.y), read_design(arrays.X, arrays.intercept)
    rows = observations(x, design.predictors, responses, arrays.weights, arrays.frequencies)
    return replace(design, needs=rows.weighting), rows


def as_fits(design: ArrayDesign, responses: Sequence[str], found: RidgeFits) -> list[Fit]:
    return [
        Fit(FittedModel(replace(design, response=name), solution, None, Dropped()))
        for name, solution in zip(responses, found.solutions(), strict=True)
    ]
