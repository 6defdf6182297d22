"""What a device takes and refuses, and what it sends to the host."""

import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import array_api_compat as compat
import array_api_strict as strict
import numpy as np
import pytest
import scipy.sparse
from oracle import Exact

import truefit
from truefit.backends.device import rows
from truefit.backends.device.libraries import Device, open_gpu


def data(n=3000, p=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 5
    return X, X @ rng.normal(size=p) + rng.normal(size=n)


X, y = data()
EXACT = Exact(X, y)


def is_right(fit):
    return EXACT.error(fit.slopes) < 1e-10


def test_inputs_are_unchanged_and_predictions_stay_on_the_device(device, put):
    given = [put(X), put(y), put(np.ones(len(y))), put(np.ones(len(y)))]
    for solver in "direct", "minibatch":
        fit = truefit.fit(*given[:2], weights=given[2], frequencies=given[3], solver=solver)
    out = fit.predict(given[0])
    assert (type(out), compat.device(out)) == (type(given[0]), device.handle)
    np.testing.assert_allclose(device.fetch(out), fit.intercept + X @ fit.slopes, atol=1e-12)
    for array, before in zip(given, [X, y, 1, 1], strict=True):
        np.testing.assert_array_equal(device.fetch(array), before)
    assert fit.predict(put(X[:0])).shape == (0,)


def test_layouts_and_columns_from_the_host(device, put):
    assert is_right(truefit.fit(put(np.asfortranarray(X)), put(y[:, None])))
    assert is_right(truefit.fit(put(X.repeat(2, axis=1))[:, ::2], list(y), weights=np.ones(3000)))
    assert truefit.fit(put(X[:, :0]), put(y)).intercept == pytest.approx(y.mean(), rel=1e-13)


def test_many_responses(put):
    Y = y[:40, None] * np.arange(1, 204)
    fits = truefit.fit_many(put(X[:40]), put(Y))
    assert [fit.design.response for fit in fits] == [f"y{k}" for k in range(203)]
    for k in 0, 199, 202:
        assert Exact(X[:40], Y[:, k]).error(fits[k].slopes) < 1e-10


def test_a_ridge_on_many_responses(put):
    Y = y[:, None] * np.arange(1, 41)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + 2 * np.eye(3), centred.T @ Y)
    fits = truefit.fit_many(put(X), put(Y), ridge=2.0)
    np.testing.assert_allclose([fit.slopes for fit in fits], expected.T, rtol=1e-9)


def test_batches_from_the_host_and_the_device_merge(put):
    accumulator = truefit.Accumulator().add(X[:500], y[:500]).add(put(X[500:]), put(y[500:]))
    accumulator.add(put(X * 1e200), put(y), put(np.zeros(3000)))
    with pytest.raises(truefit.DataError, match="X has 2 columns, but the model has 3"):
        accumulator.add(put(X[:, :2]), put(y))
    assert accumulator.nobs == 3000
    assert is_right(accumulator.fit())


@pytest.mark.parametrize("n", [30, 3000])
@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        ("X", np.nan, "Column 'x2' is NaN .* at row {}"),
        ("X", -np.inf, "Column 'x2' is infinite at row {}"),
        ("y", np.nan, "The response 'y' is NaN .* at row {}"),
        ("weights", -1, "The weight at row {} is -1"),
        ("weights", np.nan, "The weight at row {} is nan"),
        ("frequencies", 0.5, "The frequency at row {} is 0.5"),
    ],
)
def test_the_first_bad_value_is_named(put, small_blocks, n, where, value, message):
    given = {"X": X[:n].copy(), "y": y[:n].copy(), "weights": np.ones(n), "frequencies": np.ones(n)}
    given["weights"][n - 4] = 0  # which excuses nothing
    (given["X"][:, 2] if where == "X" else given[where])[[n - 4, n - 1]] = value
    with pytest.raises(truefit.DataError, match=message.format(n - 4)):
        truefit.fit(**{name: put(array) for name, array in given.items()})


def test_bad_rows_to_predict(put):
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(np.c_[X / 1e10, np.zeros(3000)], y, collinear="drop")
    for row, message in [
        ([0, 0, 0, np.nan], "'x3' is NaN .* row 1"),
        ([1e308, 0, 0, 0], "overflows float64 at row 1"),
    ]:
        with pytest.raises(truefit.DataError, match=message):
            fit.predict(put([[0.0] * 4, row]))
    with pytest.raises(truefit.DataError, match="X has 3 columns, but the model has 4"):
        fit.predict(put(X))
    with pytest.raises(truefit.DataError, match="give it a table"):
        truefit.lm("y ~ x", {"x": X[:, 0], "y": y}).predict(put(X[:, 0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": y[1:]}, "X has 3,000 rows, but y has 2,999"),
        ({"y": X}, "use fit_many"),
        ({"X": X[None]}, "one or two dimensions"),
        ({"X": X + 0j}, "complex"),
        ({"X": X[:0], "y": y[:0]}, "no rows"),
        ({"weights": 0 * y}, "no observations"),
        ({"weights": 0 * y, "solver": "minibatch"}, "no observations"),
        ({"cov": "HC1"}, "not computed on a device"),
        ({"cluster": y}, "not computed on a device"),
        ({"solver": "sgd"}, "Use solver='minibatch'"),
        ({"solver": "iterative"}, "iterative solver .* not computed on a device"),
        ({"device": "cuda:99"}, "Leave device out"),
    ],
)
def test_refusals(put, change, message):
    given = {"X": X, "y": y} | change
    with pytest.raises(truefit.Error, match=message):
        truefit.fit(**{k: v if isinstance(v, str) else put(v) for k, v in given.items()})


def test_devices_must_agree_and_have_float64():
    def on(name, array):
        return strict.asarray(array.astype("f4"), device=strict.Device(name))

    with pytest.raises(truefit.DataError, match="same device as X"):
        truefit.fit(on("device1", X), on("device2", y))
    with pytest.raises(truefit.Error, match="has no float64"):
        truefit.fit(on("no_float64", X), on("no_float64", y))
    # This one makes float32 unless told otherwise, as PyTorch does.
    fit = truefit.fit(on("device2", X), on("device2", y))
    assert (
        Exact(X.astype("f4").astype(float), y.astype("f4").astype(float)).error(fit.slopes) < 1e-10
    )


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_arrays_in_the_hosts_memory_take_the_cpus_kernels(library):
    xp = pytest.importorskip(library)
    fit = truefit.fit(xp.asarray(X), xp.asarray(y), cov="HC3")
    np.testing.assert_array_equal(fit.se, truefit.fit(X, y, cov="HC3").se)
    out = fit.predict(xp.asarray(X))
    assert type(out) is type(xp.asarray(X))
    np.testing.assert_array_equal(np.asarray(out), fit.predict(X))
    assert is_right(truefit.Accumulator().add(xp.asarray(X), xp.asarray(y)).fit())


def test_autograd_autocast_and_short_floats(device, put):
    if not compat.is_torch_namespace(device.xp):
        pytest.skip("is about PyTorch")
    import torch

    short = put(X).to(torch.bfloat16).requires_grad_()
    with torch.autocast(device.handle.type):
        fit = truefit.fit(short, put(y).requires_grad_())
        assert not fit.predict(short).requires_grad
    assert Exact(device.fetch(short.detach().double()), y).error(fit.slopes) < 1e-10
    with pytest.raises(truefit.DataError, match="ordinary dense tensor"):
        truefit.fit(put(X).to_sparse(), y)


@pytest.mark.parametrize("form", ["plain", "reversed", "swapped", "long", "read-only", "frame"])
def test_streaming(streaming, small_blocks, form):
    given = {
        "plain": X,
        "reversed": X[::-1].copy()[::-1],
        "swapped": X.astype(">f8"),
        "long": X.astype(np.longdouble),
        "read-only": np.broadcast_to(X, X.shape),
        "frame": dict(zip("abc", X.T, strict=True)),
    }[form]
    fit = truefit.fit(given, y, device="cuda")
    assert is_right(fit)
    assert fit.names[1] == ("a" if form == "frame" else "x0")


def test_streaming_a_frame_in_chunks(streaming, small_blocks):
    pl = pytest.importorskip("polars")
    parts = [dict(zip("abc", part.T.copy(), strict=True)) for part in np.split(X, [700])]
    frame = pl.concat(map(pl.DataFrame, parts), rechunk=False)
    assert is_right(truefit.fit(frame, y, device="cuda"))


def test_streaming_times_and_refusals(streaming):
    ticks = 1_700_000_000_123_456_789 + np.arange(3000)
    fit = truefit.fit(ticks.astype("M8[ns]"), y, device="cuda")
    assert Exact(ticks, y).error(fit.slopes) < 1e-10
    with pytest.raises(truefit.Error, match="cannot stream"):
        truefit.fit(X, y, device="cuda", solver="minibatch")
    with pytest.raises(truefit.DataError, match="sparse"):
        truefit.fit(scipy.sparse.eye(3000, 3, format="csr"), y, device="cuda")


def test_streaming_through_a_real_gpu():
    try:
        open_gpu("cuda")
    except truefit.Error:
        pytest.skip("needs CUDA")
    assert is_right(truefit.fit(X, y, device="cuda"))
    assert is_right(truefit.fit(X, y, device="cuda:0"))


@pytest.mark.parametrize("name", ["gpu", "cpu", "cuda:", "cuda:-1", "", 0, True])
def test_names_that_are_not_a_gpus(name):
    with pytest.raises(truefit.Error, match="device must be 'cuda'"):
        truefit.fit(X, y, device=name)


def test_a_gpu_that_is_not_there(monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setitem(sys.modules, "torch", None)
    for count, finding in (lambda: 1, "finds 1 GPU,"), (no_driver, "fails .*InsufficientDriver"):
        cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count))
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
        with pytest.raises(truefit.Error, match=f"CuPy {finding}.* PyTorch is not installed"):
            open_gpu("cuda:1")


@pytest.mark.parametrize("solver", ["direct", truefit.GradientDescent("auto", epochs=1, tol=0)])
def test_transfers_do_not_grow_with_the_rows(put, small_blocks, monkeypatch, solver):
    sizes, fetch = [], Device.fetch
    monkeypatch.setattr(Device, "fetch", lambda *given: sizes.append(out := fetch(*given)) or out)
    transfers = []
    for n in 3000, 12_000:
        X, y = data(n)
        sizes.clear()
        truefit.fit(put(X), put(y), weights=put(np.ones(n)), solver=solver)
        transfers.append(len(sizes))
        assert sum(array.size for array in sizes) < 500
    assert transfers[0] == transfers[1]


@pytest.mark.parametrize(
    ("dtype", "noise"), [("f4", 1), ("i8", 1), ("f8", 0)]
)  # 0 is the exact tier
def test_extra_memory_is_a_few_blocks(monkeypatch, dtype, noise):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 100_000)
    X, y = data(40_000, 8)
    X = (X * 100).astype(dtype)
    X, y = (
        strict.asarray(a, device=strict.Device("device1")) for a in (X, X[:, 0] + noise * y * 99)
    )
    truefit.fit(X[:2000, :], y[:2000])
    tracemalloc.start()
    truefit.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * 8 * rows.BLOCK_VALUES


def test_no_polars_is_needed():
    script = """
import sys
sys.modules["polars"] = None
import array_api_strict as xp, truefit
X, y = (xp.asarray(a, device=xp.Device("device1")) for a in ([0., 1, 2, 4], [1., 2, 2, 5]))
str(truefit.fit(X, y).summary())
truefit.fit(X, y, solver="minibatch").predict(X)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
