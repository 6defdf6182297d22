"""The record of the columns of a fit on arrays."""

from typing import Any

import numpy as np

from truefit.sources.arrays import ArrayDesign, NumberedNames, numbered_names
from truefit.storage.fields import Fields


def array_design_record(design: ArrayDesign) -> dict[str, Any]:
    names = design.predictors
    return {
        "intercept": bool(design.intercept),
        "width": len(names),
        "predictors": None if isinstance(names, NumberedNames) else tuple(names),
        "response": design.response,
        "is_named": design.is_named,
        "time_units": dict(design.time_units),
        "weighting": tuple(design.needs),
    }


def read_array_design(fields: Fields) -> ArrayDesign:
    width, units = fields.count("width"), fields.part("time_units")
    names = fields.texts("predictors") if fields.has("predictors") else numbered_names("x", width)
    fields.require("predictors", width < 2**63 and len(names) == width)
    return ArrayDesign(
        intercept=fields.flag("intercept"),
        predictors=names,
        response=fields.text("response"),
        is_named=fields.flag("is_named"),
        time_units={name: _time_unit(units, name) for name in units},
        needs=fields.texts("weighting"),
    )


def _time_unit(units: Fields, name: str) -> str:
    try:
        is_time = np.dtype(units.text(name)).kind in "mM"
    except (TypeError, ValueError, SyntaxError):
        is_time = False
    units.require(name, is_time)
    return units.text(name)
