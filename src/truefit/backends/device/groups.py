"""Columns of one dtype, on the device or still on the host, and their values without rounding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truefit.backends.device.libraries import Array, Device
from truefit.base.errors import DataError

_LOW_BITS = 2**11 - 1  # of a 64-bit integer, which float64 may have no room for
_BFLOAT16_EPSILON = 2.0**-7
_DTYPES = "float64 float32 float16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool"


@dataclass(frozen=True)
class Group:
    array: Any  # two-dimensional if it is resident
    dtype: np.dtype  # NumPy's nearest
    epsilon: float  # of its own dtype, or 0 for integers
    is_resident: bool

    @classmethod
    def on_host(cls, array: Any) -> "Group":
        epsilon = float(np.finfo(array.dtype).eps) if array.dtype.kind == "f" else 0.0
        return cls(array, array.dtype, epsilon, False)

    @classmethod
    def on_device(cls, array: Array, device: Device) -> "Group":
        dtype = numpy_dtype(array, device, "X")
        epsilon = float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0
        epsilon = _BFLOAT16_EPSILON if _is_bfloat16(array) else epsilon
        return cls(array[:, None] if array.ndim == 1 else array, dtype, epsilon, True)

    @property
    def width(self) -> int:
        return self.array.shape[1] if self.array.ndim == 2 else 1

    def part(self, rows: slice) -> "Group":
        return replace(self, array=self.array[rows, :] if self.is_resident else self.array[rows])

    def columns(self, start: int, stop: int) -> "Group":
        return self if self.array.ndim == 1 else replace(self, array=self.array[:, start:stop])

    def values(self, device: Device) -> tuple[Array, Array | None]:
        """Floats of any size, and for dtypes longer than float64 what they leave out."""
        array, xp = self.array, device.xp
        if not self.is_resident:
            array = np.asarray(array[:]).reshape(array.shape[0], self.width)
            if array.dtype.itemsize > 8:
                high = array.astype(float)
                return device.put(high), device.put((array - high).astype(float))
            native = np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("=")
            array = device.put(array.astype(native, copy=False))
        if self.dtype.kind == "f":
            return array, None
        if self.dtype.itemsize < 8:
            return device.floats(array), None
        # PyTorch has next to no arithmetic on uint64, so such values wrap round and are put right.
        whole = xp.astype(array, xp.int64, copy=False)
        top, bottom = device.floats(whole & ~_LOW_BITS), device.floats(whole & _LOW_BITS)
        if self.dtype.kind == "u":
            top = xp.where(top < 0, top + 2.0**64, top)
        high = top + bottom
        return high, bottom - (high - top)

    def fetch(self, device: Device) -> np.ndarray:
        """On the host, for a message about a few rows."""
        if not self.is_resident:
            return np.asarray(self.array[:]).reshape(-1, self.width)
        return device.fetch(device.floats(self.array) if self.epsilon else self.array)


def numpy_dtype(array: Array, device: Device, label: str) -> np.dtype:
    xp = device.xp
    for name in _DTYPES.split():
        if hasattr(xp, name) and array.dtype == getattr(xp, name):
            return np.dtype(name)
    if _is_bfloat16(array):
        return np.dtype(np.float32)  # which holds it
    if "complex" in str(array.dtype):
        return np.dtype(complex)  # for the usual refusal
    raise DataError(
        f"{label} has dtype {array.dtype}, which truefit cannot read. Convert it to float32."
    )


def _is_bfloat16(array: Array) -> bool:
    """By name, because CuPy's comes from ml_dtypes, which its `isdtype` and `finfo` refuse."""
    return str(array.dtype).endswith("bfloat16")
