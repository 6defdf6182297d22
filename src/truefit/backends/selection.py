"""Every backend, by the data that it takes. Each is imported when it is first needed."""

from typing import Any

from truefit.backends.host import HostBackend
from truefit.backends.protocol import Backend
from truefit.sources.placement import is_foreign_array, is_on_dask

_HOST = HostBackend()


def backend_for(data: Any, *, device: str | None = None, client: Any = None) -> Backend:
    if client is not None or is_on_dask(data):
        from truefit.backends.dask import require_dask

        require_dask()
        from truefit.backends.dask.backend import DaskBackend

        return DaskBackend(client, device)
    if device is not None or is_foreign_array(data):
        from truefit.backends.device.backend import DeviceBackend

        return DeviceBackend(device)
    return _HOST
