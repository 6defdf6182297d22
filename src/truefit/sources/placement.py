"""Telling data that lives elsewhere, on Dask's workers or on a device, from data that is here."""

from typing import Any

import numpy as np


def is_on_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


def is_foreign_array(data: Any) -> bool:
    """Whether it belongs to a library whose arrays may be on a device."""
    if isinstance(data, np.ndarray | np.generic) or is_on_dask(data):
        return False
    return hasattr(type(data), "__array_namespace__") or any(
        kind.__module__ in ("torch", "cupy") for kind in type(data).__mro__
    )
