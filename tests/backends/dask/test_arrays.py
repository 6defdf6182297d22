import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from oracle import Exact, conditioned, floats

import truefit
from truefit import DataError

CHUNKS = (0, 1, 70, 0, 1, 128, 0)


def problem(n=200):
    r = np.random.default_rng(0)
    X = r.normal(size=(n, 3))
    return X, X @ [1, -2, 3] + r.normal(size=n), r.uniform(0.5, 2, n) * (r.random(n) < 0.9)


def spread(array, chunks=CHUNKS):
    return da.from_array(array, chunks=(chunks, *array.shape[1:]))


@pytest.mark.parametrize("count", [1, 4, 10, 40])
def test_the_answer_does_not_depend_on_the_chunks(on_either, count):
    r = np.random.default_rng(16)
    x = np.sort(r.uniform(0, 100, 200))
    y = 40 + 0.5 * x + r.normal(size=200)
    fit = truefit.fit(spread(x, 200 // count), spread(y, 200 // count))
    assert_allclose(fit.params, [40.0389, 0.497203], rtol=2e-6)
    assert_allclose(fit.params, Exact(x, y).params, rtol=1e-13)


@pytest.mark.parametrize("condition", [1, 1e5, 1e10])
@pytest.mark.parametrize("chunks", [(0, 1, 2999, 0, 3000, 0), 350])
def test_ten_digits_when_ill_conditioned(on_cluster, condition, chunks):
    r = np.random.default_rng(1)
    X = conditioned(r, 6000, 4, condition) * [1e-100, 1, 1e100, 1]
    y = X @ [1e100, 2, 3e-100, 4] + 1e-3 * r.normal(size=6000)
    fit, exact = truefit.fit(spread(X, chunks), spread(y, chunks)), Exact(X, y)
    assert exact.error(fit.slopes) < min(1e-10, 10**-fit.digits)
    assert_allclose(fit.se, exact.se, rtol=1e-8)


def test_an_integer_offset_costs_no_digits(on_cluster):
    x, y = 1_700_000_000 * 10**9 + np.arange(200) ** 2, problem()[1]
    assert Exact(x, y).error(truefit.fit(spread(x), spread(y)).slopes) < 1e-12


@pytest.mark.parametrize(
    "options",
    [
        {"ridge": 3.0},
        {"ridge": "auto"},
        {"positive": True},
        {"intercept": False},
        {"solver": "bgd"},
        {"solver": "iterative"},
        {"cov": "HC1"},
        {"cov": "HC3"},
    ],
    ids=str,
)
def test_options_agree_with_memory(on_either, options):
    X, y, w = problem()
    fit = truefit.fit(spread(X), spread(y), weights=spread(w), **options)
    local = truefit.fit(X, y, weights=w, **options)
    assert (fit.nobs, fit.solver) == (local.nobs, local.solver)
    assert_allclose(fit.params, local.params, rtol=1e-7 if "solver" in options else 1e-10)
    if local.has_inference:
        assert_allclose(fit.se, local.se, rtol=1e-10)


def test_clusters_span_partitions(on_cluster):
    X, y, w = problem()
    firm, year = np.arange(200) // 9 * 10**15, np.array(list("abcdefg"), object)[np.arange(200) % 7]
    counts = np.arange(200) % 3
    for cluster, local in [
        (spread(firm, 33), firm),
        (year, year),
        ([spread(firm), spread(year)], [firm, year]),
        ([firm, spread(year)], [firm, year]),
    ]:
        fit = truefit.fit(spread(X), y, weights=w, frequencies=counts, cluster=cluster)
        expected = truefit.fit(X, y, weights=w, frequencies=counts, cluster=local)
        assert fit.meat.estimator == expected.meat.estimator
        assert_allclose(fit.vcov, expected.vcov, rtol=1e-9)


def test_labels_mean_the_same_in_any_dtype():
    X, y, _ = problem()
    firm = np.arange(200) % 7
    expected, days = truefit.fit(X, y, cluster=firm).se, pd.Series(firm.astype("M8[D]"))
    units = [days[:100].astype("M8[ns]"), days[100:].astype("M8[us]")]
    mixed = dd.from_map(lambda k: units[k], [0, 1], meta=days[:0], enforce_metadata=False)
    for cluster in spread(firm.astype("f2")), spread(firm.astype(">i4")), mixed:
        assert_allclose(truefit.fit(spread(X), y, cluster=cluster).se, expected, rtol=1e-10)


def test_a_heavy_outlier_alone_in_its_partition():
    X, y, _ = problem(30)
    w = np.where(np.arange(30) == 3, 1e12, 1.0)
    fit = truefit.fit(spread(X, (3, 1, 26)), y, weights=w, cov="HC3")
    assert_allclose(fit.vcov, floats(Exact(X, y, w).sandwich(2)), rtol=1e-8)


def test_arguments_may_be_cut_anywhere(on_cluster):
    X, y, w = problem()
    expected, keep = truefit.fit(X, y, weights=w).params, spread(np.ones(200, bool))
    series = dd.from_pandas(pd.Series(y), npartitions=7)
    for arguments in [
        (da.from_array(X, chunks=(64, 2)), spread(y), spread(w, 13)),
        (spread(X), series, list(w)),
        (spread(X)[keep], spread(y)[keep], w),
        (dd.from_pandas(pd.DataFrame(X), npartitions=3), series, spread(w)),
    ]:
        fit = truefit.fit(*arguments[:2], weights=arguments[2])
        assert_allclose(fit.params, expected, rtol=1e-13)


def test_a_frame_is_read_once_and_keeps_its_names():
    X, y, _ = problem()
    frame, reads = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "price": y}), []

    def read(start):
        reads.append(start)
        return frame[start : start + 50]

    data = dd.from_map(read, range(0, 200, 50), meta=frame[:0])
    fit = truefit.fit(data[["a", "b"]], data["price"])
    assert sorted(reads) == [0, 50, 100, 150]
    assert (fit.names, fit.design.response) == (["Intercept", "a", "b"], "price")


def test_many_responses_and_the_accumulator(on_cluster):
    X, y, w = problem()
    Y = np.c_[y, w]
    fits = truefit.fit_many(spread(X), spread(Y), cov="HC0")
    for fit, local in zip(fits, truefit.fit_many(X, Y, cov="HC0"), strict=True):
        assert fit.design.response == local.design.response
        assert_allclose(fit.se, local.se, rtol=1e-10)
    total = truefit.Accumulator().add(X[:50], y[:50]).add(spread(X)[50:], spread(y)[50:])
    assert_allclose(total.fit().params, Exact(X, y).params, rtol=1e-12)


def test_predictions_are_lazy(on_cluster):
    X, y, _ = problem()
    fit = truefit.fit(X, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed.")):
        lazy = fit.predict(da.from_array(X, chunks=(CHUNKS, 2)))
        with pytest.raises(DataError, match="2 columns, but the model has 3"):
            fit.predict(spread(X[:, :2]))
    assert lazy.chunks == (CHUNKS,)
    assert_allclose(lazy.compute(), fit.predict(X), rtol=1e-14)


def sparse_blocks(matrix, edges):
    blocks = [matrix[start:stop] for start, stop in zip(edges, edges[1:], strict=False)]
    return da.concatenate(
        [da.from_delayed(dask.delayed(block), block.shape, meta=matrix[:0, :0]) for block in blocks]
    )


def test_sparse_blocks(on_cluster):
    r = np.random.default_rng(7)
    s = np.logspace(0, 5, 12)
    X = r.normal(size=(200, 12)) * (r.random((200, 12)) < 0.3) * s
    y = X @ (1 / s) + 0.1 * r.normal(size=200)
    blocks = sparse_blocks(scipy.sparse.csr_matrix(X), [0, 1, 90, 200])
    fit = truefit.fit(blocks, y)
    assert Exact(X, y).error(fit.slopes) < 1e-10
    assert_allclose(fit.predict(blocks).compute(), fit.predict(X), rtol=1e-10)


def test_sparse_blocks_too_wide_for_moments(on_cluster):
    r = np.random.default_rng(2)
    X, y = scipy.sparse.random(2000, 50_000, 1e-4, "csr", rng=r), r.normal(size=2000)
    fit = truefit.fit(sparse_blocks(X, [0, 1, 900, 2000]), y, ridge=5.0)
    assert (fit.solver, fit.converged) == ("iterative", True)
    assert_allclose(fit.params, truefit.fit(X, y, ridge=5.0).params, atol=1e-7)


def test_bad_data_names_its_partition(on_either):
    X, y, w = problem()
    X[75, 1], w[71] = np.nan, -1
    with pytest.raises(DataError, match=r"'x1' is NaN .* row 75 \(row 3 of partition 5\)"):
        truefit.fit(spread(X), spread(y))
    with pytest.raises(DataError, match=r"weight at row 71 \(row 0 of partition 4\)"):
        truefit.fit(spread(y), y, weights=spread(w))
    with pytest.raises(DataError, match="partition 5: The cluster label at row 3 is missing"):
        truefit.fit(spread(y), y, cluster=spread(X[:, 1]))


def test_what_cannot_be_done_is_refused():
    X, y, _ = problem()
    for solver in "sgd", "minibatch", truefit.GradientDescent(batch_size=8):
        with pytest.raises(truefit.Error, match="never gathers.*'bgd'"):
            truefit.fit(spread(X), spread(y), solver=solver)
    with pytest.raises(truefit.Error, match="device does not apply"):
        truefit.fit(spread(X), y, device="cuda")
    for short in y[1:], spread(y)[1:]:
        with pytest.raises(DataError, match="200 rows, but y has 199"):
            truefit.fit(spread(X), short)
    for other in dask.delayed(y), dd.from_pandas(pd.Series(y), npartitions=2).sum():
        with pytest.raises(DataError, match="X must be a Dask array or frame"):
            truefit.fit(other, y)
    with pytest.raises(DataError, match="no rows"):
        truefit.fit(spread(X)[:0], y[:0])


def test_data_that_changes_between_passes_is_refused():
    X, y, _ = problem()
    lengths = iter([200, 150])
    frame = pd.DataFrame({"x": X[:, 0], "y": y})
    data = dd.from_map(lambda _: frame[: next(lengths)], [0], meta=frame[:0])
    with pytest.raises(DataError, match="changed during the fit"):
        truefit.fit(data[["x"]], data["y"], cov="HC0")
