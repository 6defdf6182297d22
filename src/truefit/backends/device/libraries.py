"""An array library and one of its devices: all that differs between CuPy, PyTorch and the rest."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

from truefit.base.errors import DataError, Error

Array: TypeAlias = Any  # on a device

_HOST_MEMORY = 1, 3  # DLPack's codes for ordinary and pinned memory
_INSTALL = "install truefit[cuda13], or truefit[cuda12] for an older driver"


@dataclass(frozen=True)
class Device:
    xp: Any
    handle: Any  # the library's own object for the device

    @contextmanager
    def active(self) -> Iterator[None]:
        """CuPy computes on its current device, wherever the operands are. Overflow is found from
        the results, so libraries built on NumPy need not warn of it."""
        is_cupy = compat.is_cupy_namespace(self.xp)
        # A CuPy device remembers what it replaced, so threads must not share the object.
        current = type(self.handle)(self.handle.id) if is_cupy else nullcontext()
        with current, np.errstate(all="ignore"):
            yield

    @property
    def gpu_number(self) -> int | None:
        if compat.is_cupy_namespace(self.xp):
            return self.handle.id
        return self.handle.index if getattr(self.handle, "type", None) == "cuda" else None

    def put(self, array: np.ndarray) -> Array:
        """The result may share the host's memory, so it must not be written to."""
        flags = array.flags
        # PyTorch refuses negative strides, and warns of read-only memory.
        if not (flags.forc and flags.behaved and min(array.strides, default=0) >= 0):
            array = array.copy("K")
        return self.xp.asarray(array, device=self.handle)

    def fetch(self, array: Array) -> np.ndarray:
        """The only way to the host. It waits for the device, so no loop over blocks calls it."""
        if compat.is_torch_array(array):
            return array.cpu().numpy()
        if compat.is_cupy_array(array):
            return array.get()
        return np.array(np.from_dlpack(array))

    def empty(self, *shape: int) -> Array:
        return self.xp.empty(shape, dtype=self.xp.float64, device=self.handle)

    def full(self, value: float, *shape: int) -> Array:
        return self.xp.full(shape, value, dtype=self.xp.float64, device=self.handle)

    def floats(self, array: Array) -> Array:
        """As float64, which TF32 and autocast never touch. It may be the array itself."""
        return self.xp.astype(array, self.xp.float64, copy=False)

    def subtract(self, values: Array, shifts: Array, out: Array, columns: slice) -> None:
        """Convert, shift and store some columns, in one pass where the library can."""
        if self._writes_in_place:
            self.xp.subtract(values, shifts, out=out[..., columns])
        else:
            out[..., columns] = self.floats(values)
            out[..., columns] -= shifts

    def multiply_transposed(self, stack: Array, out: Array, places: slice) -> None:
        """Store each matrix's transpose times itself."""
        if self._writes_in_place:
            self.xp.matmul(self.xp.matrix_transpose(stack), stack, out=out[places])
        else:
            out[places, ...] = self.xp.matrix_transpose(stack) @ stack

    @property
    def _writes_in_place(self) -> bool:
        return compat.is_torch_namespace(self.xp) or compat.is_cupy_namespace(self.xp)


def device_of(array: Array) -> Device:
    return Device(compat.array_namespace(array), compat.device(array))


def usable_device_of(array: Array) -> Device:
    """The array's device, if truefit can compute there."""
    device = device_of(array)
    if not compat.is_writeable_array(array):
        raise DataError(
            f"truefit cannot compute on a device with arrays of type {type(array).__name__}, which "
            "are immutable. Pass cupy.from_dlpack(X) or torch.from_dlpack(X), which copy nothing."
        )
    try:
        with device.active():
            has_float64 = device.empty(1).dtype == device.xp.float64
    except (TypeError, ValueError):
        has_float64 = False
    if not has_float64:
        raise Error(
            f"The device {device.handle} has no float64, which truefit needs for its digits. "
            "Move the arrays to the CPU."
        )
    if compat.is_cupy_array(array):
        try:
            _check_kernels(device.handle.id)
        except _Unusable as error:
            raise Error(
                f"CuPy {error}. Either {_INSTALL}, or pass torch.from_dlpack(X), which copies "
                "nothing."
            ) from error
    return device


def detached(array: Array, label: str) -> Array:
    """The same memory, outside any autograd graph."""
    if not compat.is_torch_array(array):
        return array
    if str(array.layout) != "torch.strided" or array.is_meta or array.is_quantized:
        raise DataError(f"{label} must be an ordinary dense tensor that holds its values.")
    return array.detach()


def host_view(array: Array) -> np.ndarray | None:
    """NumPy's view of an array that lies in the host's memory and allows it."""
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] not in _HOST_MEMORY:
        return None
    try:
        return np.asarray(array)
    except (RuntimeError, TypeError):  # such as bfloat16, which NumPy lacks
        return None


def gpu_number(name: Any) -> int | None:
    """The number in a name such as "cuda:1", or None for the current GPU."""
    is_name = isinstance(name, str) or type(name).__module__ == "torch"
    match = re.fullmatch(r"cuda(?::([0-9]+))?", str(name)) if is_name else None
    if not match:
        raise Error(
            f"device must be 'cuda', a numbered GPU such as 'cuda:1', or None, not {name!r}."
        )
    return int(match[1]) if match[1] else None


def open_gpu(name: Any) -> Device:
    """A GPU by name, through CuPy or else PyTorch."""
    number, findings = gpu_number(name), []
    for library, open_with in ("CuPy", _cupy_gpu), ("PyTorch", _torch_gpu):
        try:
            return open_with(number)
        except _Unusable as error:
            findings.append(f"{library} {error}")
        except (ImportError, OSError, RuntimeError) as error:
            is_absent = isinstance(error, ModuleNotFoundError) and error.name in ("cupy", "torch")
            reason = _first_line(error)
            findings.append(f"{library} {'is not installed' if is_absent else f'fails ({reason})'}")
    raise Error(
        f"There is no GPU for device={str(name)!r}: {', and '.join(findings)}. On a machine with "
        f"one, {_INSTALL}. To fit on the CPU, leave device out."
    )


def _cupy_gpu(number: int | None) -> Device:
    import cupy

    _require_gpu(number, cupy.cuda.runtime.getDeviceCount())
    handle = cupy.cuda.Device(number)
    _check_kernels(handle.id)
    from array_api_compat import cupy as xp

    return Device(xp, handle)


@cache
def _check_kernels(number: int) -> None:
    """CuPy imports and finds GPUs without its compiler or cuBLAS, and fails only on first use."""
    import cupy

    try:
        with cupy.cuda.Device(number):
            ones = cupy.ones((2, 2, 2))
            (ones + ones) @ ones
    except Exception as error:  # its compiler's errors share no class with its loader's
        raise _Unusable(f"cannot run a kernel ({_first_line(error)})") from error


def _torch_gpu(number: int | None) -> Device:
    import torch

    _require_gpu(number, torch.cuda.device_count())
    from array_api_compat import torch as xp

    return Device(
        xp, torch.device("cuda", torch.cuda.current_device() if number is None else number)
    )


class _Unusable(Exception):
    """Its text follows the library's name."""


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _require_gpu(number: int | None, count: int) -> None:
    if (number or 0) >= count:
        raise _Unusable(f"finds {count} GPU{'s' * (count != 1)}")
