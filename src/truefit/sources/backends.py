"""Telling data that lives elsewhere, on Dask's workers or on a device, from data that is here."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np


def backend_for(data: Any) -> ModuleType | None:
    """`truefit.distributed`, `truefit.device`, or None for data in this process's memory."""
    if type(data) is np.ndarray:
        return None
    if hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask"):
        return importlib.import_module("truefit.distributed")
    is_array = hasattr(type(data), "__array_namespace__") or any(
        kind.__module__ in ("torch", "cupy") for kind in type(data).__mro__
    )
    if is_array and not isinstance(data, np.ndarray | np.generic):
        return importlib.import_module("truefit.device")
    return None
