"""Every library and device that is present. The GPUs' tests are skipped without one."""

import importlib

import numpy as np
import pytest

from truefit.backends.device import libraries, rows
from truefit.backends.device.libraries import Device
from truefit.base.errors import Error


def _device(name):
    if name == "strict":
        xp = pytest.importorskip("array_api_strict")
        return Device(xp, xp.Device("device1"))
    library = pytest.importorskip(name.split("-")[0])
    xp = importlib.import_module(f"array_api_compat.{library.__name__}")
    if name == "torch-cpu":
        return Device(xp, library.device("cpu"))
    try:
        libraries.open_gpu("cuda")
    except Error:
        pytest.skip("needs CUDA")
    if name == "cupy-cuda":
        return Device(xp, library.cuda.Device(0))
    if not library.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    return Device(xp, library.device("cuda", 0))


@pytest.fixture(params=["strict", "torch-cpu", "torch-cuda", "cupy-cuda"])
def device(request, monkeypatch):
    """CPU tensors are made to take the GPU's code, which otherwise they would go round."""
    device = _device(request.param)
    monkeypatch.setattr(libraries, "host_view", lambda array: None)
    return device


@pytest.fixture
def put(device):
    return lambda array: None if array is None else device.put(np.array(array))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 30_000)


@pytest.fixture
def streaming(device, monkeypatch):
    """Makes device="cuda" mean this device."""
    monkeypatch.setattr(libraries, "open_gpu", lambda name: device)
