"""Fits on a GPU beside each library's own least squares, through CuPy and PyTorch where present."""

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

import truefit
from benchmarks.harness import Target, best_time, digits, race, verdict
from truefit.backends.device import libraries
from truefit.backends.device.libraries import Array, Device, open_gpu

SHAPES = (50_000_000, 10), (10_000_000, 100), (1_000_000, 1000)
_COPIES = 5  # of the data that must fit in memory, for the peers' factorisations
_DISTINCT_ROWS = 20_000


def run() -> None:
    traffic()
    try:
        open_gpu("cuda")
    except truefit.Error as error:
        print(f"Skipped, because it needs CUDA. {error}")
        return
    for device, name, free_bytes in _gpus():
        print(f"\n{name}")
        for count, width in SHAPES:
            fitting = min(count, free_bytes // (8 * _COPIES * (width + 1)))
            compare(device, fitting // _DISTINCT_ROWS * _DISTINCT_ROWS, width)
            _release(device)


def compare(device: Device, count: int, width: int) -> None:
    """On copies of a smaller table, so that the CPU can supply the right answer quickly."""
    xp, random = device.xp, np.random.default_rng(0)
    rows = random.normal(size=(_DISTINCT_ROWS, width))
    values = rows @ random.normal(size=width) + random.normal(size=_DISTINCT_ROWS)
    exact, copies = truefit.fit(rows, values, intercept=False).slopes, count // _DISTINCT_ROWS
    X, y = xp.tile(device.put(rows), (copies, 1)), xp.tile(device.put(values), (copies,))
    short = xp.astype(X, xp.float32)

    def fit(X: Array = X, y: Array = y, **options: Any) -> truefit.Fit:
        return truefit.fit(X, y, intercept=False, **options)

    def finished(result: Array) -> np.ndarray:
        """A corner of the result, which reaches the host only when the device is done."""
        return device.fetch(result[:1])

    def lstsq() -> np.ndarray:
        return device.fetch(xp.linalg.lstsq(X, y[:, None], rcond=None)[0])

    race(
        f"{count:,} × {width:,} (the bare product has no digits to score)",
        {"truefit": lambda: fit().slopes, "lstsq": lstsq, "X.T @ X": lambda: finished(X.T @ X)},
        lambda slopes: digits(slopes, exact),
        [Target(2, "lstsq", ["lstsq"]), Target(1 / 1.5, "a bare X.T @ X", ["X.T @ X"])],
    )
    model, perfect = fit(), X @ device.put(exact)
    host = [device.fetch(array[: count // 10]) for array in (X, y)]
    others: dict[str, Callable[[], Any]] = {
        "float32 input": lambda: fit(short),
        "exact tier (a perfect fit)": lambda: fit(X, perfect),
        "mini-batch descent": lambda: fit(solver="minibatch"),
        "predict": lambda: finished(model.predict(X)),
    }
    if device.gpu_number is not None:
        others["a tenth, from the host"] = lambda: fit(*host, device="cuda")
    for label, call in others.items():
        print(f"  {label:<28}{best_time(call)[0] * 1e3:>11.3f} ms", flush=True)


def _gpus() -> Iterator[tuple[Device, str, int]]:
    """Each library's device, a description, and the bytes that are free."""
    for name in "cupy", "torch":
        try:
            library = importlib.import_module(name)
        except ImportError:
            continue
        cuda, xp = library.cuda, importlib.import_module(f"array_api_compat.{name}")
        if not cuda.is_available():
            continue
        if name == "cupy":
            handle, card = cuda.Device(0), cuda.runtime.getDeviceProperties(0)["name"].decode()
            free = handle.mem_info[0]
        else:
            handle, card = library.device("cuda", 0), cuda.get_device_name(0)
            free = cuda.mem_get_info(0)[0]
        yield Device(xp, handle), f"{name} {library.__version__} on {card}", free


def _release(device: Device) -> None:
    """Each library keeps freed memory in a pool of its own, which the other cannot use."""
    if hasattr(device.handle, "type"):
        importlib.import_module("torch").cuda.empty_cache()
    else:
        importlib.import_module("cupy").get_default_memory_pool().free_all_blocks()


def traffic(count: int = 50_000_000, width: int = 10) -> None:
    """Count, on PyTorch's CPU tensors, what a fit would ask of a GPU."""
    try:
        import torch
    except ImportError:
        print("The count of launches is skipped, because it needs PyTorch.")
        return
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    def size(values: Any) -> int:
        """In bytes. Two views of the same values, or a broadcast value, are read once."""
        tensors = [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
        held = {
            x.data_ptr(): x.element_size()
            * math.prod(n for n, stride in zip(x.shape, x.stride(), strict=True) if stride)
            for x in tensors
        }
        return sum(held.values())

    class Counter(TorchDispatchMode):
        launches = moved = 0

        def __torch_dispatch__(self, call, types, arguments=(), keywords=None):
            result = call(*arguments, **(keywords or {}))
            if not call.is_view and "empty" not in call.__name__:
                self.launches += 1
                self.moved += size(arguments) + size(result)
            return result

    X = torch.randn(_DISTINCT_ROWS, width, dtype=torch.float64).tile(count // _DISTINCT_ROWS, 1)
    y = X.sum(dim=1) + torch.randn(count, dtype=torch.float64)
    with mock.patch.object(libraries, "host_view", return_value=None), Counter() as counter:
        slopes = truefit.fit(X, y).slopes
    right = digits(slopes, truefit.fit(X.numpy(), y.numpy()).slopes)
    times = counter.moved / size([X, y])
    print(f"{count:,} × {width} on CPU tensors, with {right:.1f} digits")
    verdict("at most 4 times the data moved", f"{times:.2f}", times <= 4 and right >= 10)
    verdict("at most 200 launches", str(counter.launches), counter.launches <= 200)
