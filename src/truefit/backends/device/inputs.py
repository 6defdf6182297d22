"""The caller's arrays, wherever they are, put through the same checks as arrays in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from truefit.backends.device import libraries
from truefit.backends.device.groups import Group, numpy_dtype
from truefit.backends.device.libraries import Array, Device
from truefit.backends.device.rows import DeviceRows
from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.sources.placement import is_foreign_array


class Inputs:
    """`X` decides where the work is done, unless `requested` names a GPU for arrays on the host.

    `device` is None if all of it is for the CPU's own kernels.
    """

    def __init__(self, X: Any, requested: Any = None) -> None:
        self.device: Device | None = None
        self._resident: dict[str, Array] = {}
        X = libraries.detached(X, "X")
        if is_foreign_array(X) and libraries.host_view(X) is None:
            self.device = libraries.usable_device_of(X)
        if requested is None:
            return
        if self.device is None:
            self.device = libraries.open_gpu(requested)
            return
        wanted, number = libraries.gpu_number(requested), self.device.gpu_number
        if number is None or wanted not in (None, number):
            raise Error(
                f"X is on {self.device.handle}, not on {str(requested)!r}. Leave device out: "
                "arrays that are on a device are fitted there."
            )

    def readable(self, data: Any, label: str) -> Any:
        """What the usual readers can check: the data itself, a view of it, or for an array on the
        device a placeholder of its shape and dtype that takes no memory."""
        if not is_foreign_array(data):
            return data
        data = libraries.detached(data, label)
        if (view := libraries.host_view(data)) is not None:
            return view
        own = libraries.device_of(data)
        if self.device is None and str(own.handle) == "cpu":  # in a dtype that NumPy lacks
            numpy_dtype(data, own, label)
            return own.fetch(own.xp.astype(data, own.xp.float32))
        if self.device is None or own.xp is not self.device.xp or own.handle != self.device.handle:
            here = f"{self.device.handle}" if self.device else "the host"
            raise DataError(
                f"{label} is a {type(data).__name__} on {own.handle}, but the fit runs on {here}. "
                "Give it in the same library and on the same device as X."
            )
        self._resident[label] = data
        return np.broadcast_to(np.zeros((), numpy_dtype(data, own, label)), tuple(data.shape))

    def rows(self, checked: Rows) -> DeviceRows:
        """The rows that the readers made, with the real arrays instead of the placeholders."""
        assert self.device
        if checked.sparse is not None:
            raise DataError("X is a sparse matrix, and the GPU takes dense ones. Leave device out.")
        weights, frequencies = (
            None if array is None else self._groups(label, [array])[0]
            for label, array in (("weights", checked.weights), ("frequencies", checked.frequencies))
        )
        return DeviceRows(
            self.device,
            checked.count,
            checked.names,
            checked.response_names if checked.responses else (),
            self._groups("X", checked.dense),
            self._groups("y", checked.responses),
            weights,
            frequencies,
        )

    def _groups(self, label: str, arrays: Sequence[Any]) -> list[Group]:
        if self.device and label in self._resident:
            return [Group.on_device(self._resident[label], self.device)]
        return [Group.on_host(array) for array in arrays]
