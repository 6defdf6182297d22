"""Fits on Dask: workers summarise their own blocks, and only summaries travel.

Modules load on first use, so that a worker can size Polars' threads before Polars is imported.
"""

import importlib
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from truefit.errors import Error

if TYPE_CHECKING:
    from truefit.distributed.arrays import array_sources, summarise_batch
    from truefit.distributed.connection import connect
    from truefit.distributed.formulas import table_source
    from truefit.distributed.prediction import predict

__all__ = ["array_sources", "connect", "predict", "summarise_batch", "table_source"]

_HOMES = {
    "array_sources": "arrays",
    "summarise_batch": "arrays",
    "connect": "connection",
    "table_source": "formulas",
    "predict": "prediction",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not all(map(find_spec, ("dask", "distributed", "pandas", "pyarrow"))):
        raise Error("This needs Dask. Install it with: pip install 'truefit[dask]'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
