"""CuPy's ways of failing, on stand-ins, and the fast tier's bound on its own error."""

import sys
from contextlib import nullcontext
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import truefit
from truefit.backends.device import libraries, summing
from truefit.backends.device.groups import Group
from truefit.backends.device.libraries import Device


@pytest.fixture
def cupy_without_compiler(monkeypatch):
    class Handle(nullcontext):
        id = 0

    def ones(shape):
        raise Exception("Failure finding libnvrtc.so\nA long list of places")

    cuda = SimpleNamespace(Device=Handle, runtime=SimpleNamespace(getDeviceCount=lambda: 1))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, ones=ones))
    libraries._check_kernels.cache_clear()


def test_pytorch_serves_where_cupy_runs_no_kernel(cupy_without_compiler, monkeypatch):
    monkeypatch.setattr(libraries, "_torch_gpu", lambda number: "PyTorch's device")
    assert libraries.open_gpu("cuda") == "PyTorch's device"


def test_without_pytorch_the_error_names_the_extras(cupy_without_compiler, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(truefit.Error, match=r"run a kernel \(.*libnvrtc.so\).*truefit\[cuda13\]"):
        libraries.open_gpu("cuda")


def test_a_dtype_that_numpy_does_not_know():
    device = Device(np, "cpu")
    assert Group.on_device(SimpleNamespace(dtype="bfloat16", ndim=2), device).epsilon == 2**-7
    with pytest.raises(truefit.DataError, match="float8_e5m2.*float32"):
        Group.on_device(SimpleNamespace(dtype="float8_e5m2", ndim=2), device)


@pytest.mark.parametrize("weight", [None, 0.3])
@pytest.mark.parametrize("pattern", ["alternate", "rare", "unsampled"])
def test_noise_bounds_the_error_on_repeated_values(put, monkeypatch, pattern, weight):
    count = 300_000
    row = np.arange(count)
    stride = count // 1024 | 1
    is_high = {"alternate": row % 2, "rare": row % 97 == 0, "unsampled": row % stride}[pattern] > 0
    x, found, fast_sums = np.where(is_high, 1.1, 0.1), [], summing.fast_sums

    def spy(*arguments):
        found.append((*arguments[1:], *fast_sums(*arguments)))
        return found[-1][2:]

    monkeypatch.setattr(summing, "fast_sums", spy)
    truefit.fit(put(x), put(np.sin(row)), weights=weight and put(np.full(count, weight)))
    weighting, guess, parts, noise = found[0]
    scale, shift = Fraction(guess.scaling.scales[1]), Fraction(guess.scaling.shifts[1])
    each, highs = Fraction(weight or 1) / Fraction(2) ** weighting.exponent, int(is_high.sum())
    for i, j in (0, 0), (1, 0), (1, 1):
        exact = each * sum(
            n * (Fraction(value) * scale - shift) ** (i + j)
            for value, n in ((1.1, highs), (0.1, count - highs))
        )
        error = abs(sum(map(Fraction, parts[:, i, j])) - exact)
        assert error <= np.sqrt(noise[i] * noise[j])
