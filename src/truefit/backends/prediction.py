"""Predictions on a chosen scale, in the same library and place as their data."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from truefit.backends.selection import backend_for
from truefit.inference.fitted import FittedModel
from truefit.inference.scales import Scale, inverse_for


def predict(model: FittedModel, data: Any, scale: Scale, reading: Mapping[str, Any]) -> Any:
    inverse = inverse_for(model.design, scale)
    values = backend_for(data).predict(model.design, model.solution, data, reading)
    if inverse is None:
        return values
    if isinstance(values, np.ndarray):
        return inverse(values)
    # A formula's predictions are otherwise a Dask series.
    return values.map_partitions(partial(_of_series, inverse), meta=(values.name, float))


def _of_series(function: Callable[[np.ndarray], np.ndarray], series: Any) -> Any:
    return type(series)(function(series.to_numpy()), series.index, name=series.name)
