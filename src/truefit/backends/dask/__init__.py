"""Fits on Dask: workers sum their own blocks, and only the moments travel.

Nothing is imported here, so that a worker can size Polars' threads before Polars is imported.
"""

from importlib.util import find_spec

from truefit.base.errors import Error


def require_dask() -> None:
    if not all(map(find_spec, ("dask", "distributed", "pandas", "pyarrow"))):
        raise Error("This needs Dask. Install it with: pip install 'truefit[dask]'")
