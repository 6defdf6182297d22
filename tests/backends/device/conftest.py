"""Every library and device that is present. The GPUs' tests are skipped without one."""

import importlib

import numpy as np
import pytest

from truefit.backends.device import place as places
from truefit.backends.device import rows
from truefit.backends.device.place import Place
from truefit.base.errors import Error


def _place(name):
    if name == "strict":
        xp = pytest.importorskip("array_api_strict")
        return Place(xp, xp.Device("device1"))
    library = pytest.importorskip(name.split("-")[0])
    xp = importlib.import_module(f"array_api_compat.{library.__name__}")
    if name == "torch-cpu":
        return Place(xp, library.device("cpu"))
    try:
        places.open_gpu("cuda")
    except Error:
        pytest.skip("needs CUDA")
    if name == "cupy-cuda":
        return Place(xp, library.cuda.Device(0))
    if not library.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    return Place(xp, library.device("cuda", 0))


@pytest.fixture(params=["strict", "torch-cpu", "torch-cuda", "cupy-cuda"])
def place(request, monkeypatch):
    """CPU tensors are made to take the GPU's code, which otherwise they would go round."""
    place = _place(request.param)
    monkeypatch.setattr(places, "host_view", lambda array: None)
    return place


@pytest.fixture
def put(place):
    return lambda array: None if array is None else place.put(np.array(array))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 30_000)


@pytest.fixture
def streaming(place, monkeypatch):
    """Makes device="cuda" mean this place."""
    monkeypatch.setattr(places, "open_gpu", lambda device: place)
