"""Every dtype, layout and container gives the same fit, and bad input a clear error."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import Exact

import truefit

RNG = np.random.default_rng(0)
WHOLE = RNG.integers(0, 100, (2999, 3))
Y = WHOLE @ [1, -2, 0.5] + RNG.normal(size=2999)
EXACT = Exact(WHOLE, Y)


def same_fit(X, y=Y):
    fit = truefit.fit(X, y)
    np.testing.assert_allclose(fit.params, EXACT.params, rtol=1e-11)
    np.testing.assert_allclose(
        fit.predict(X), EXACT.params[0] + WHOLE @ EXACT.params[1:], atol=1e-11
    )
    np.testing.assert_allclose(fit.residuals(X, y), Y - fit.predict(X), atol=1e-11)
    return fit


@pytest.mark.parametrize(
    "dtype",
    ["f2", "f4", "f8", "g", ">f8", ">i4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "O"],
)
@pytest.mark.parametrize("order", "CF")
def test_dtypes(dtype, order):
    same_fit(WHOLE.astype(dtype, order=order))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "g"])
def test_the_whole_range_of_a_dtype(dtype):
    if dtype == "g":
        x = 1 + RNG.integers(0, 2**20, 300).astype(dtype) * np.finfo(dtype).eps * 2**8
    else:
        x = RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 300, dtype, endpoint=True)
    assert Exact(x, Y[:300]).error(truefit.fit(x, Y[:300]).slopes) < 1e-15


def test_views_lists_and_memory_maps(tmp_path):
    X = WHOLE.astype(float)
    same_fit(X[::-1].copy()[::-1])
    same_fit(np.repeat(X, 2, axis=1)[:, ::2])
    same_fit(np.frombuffer(b"\0" + X.tobytes(), float, offset=1).reshape(X.shape))
    same_fit(X.tolist(), Y[:, None])
    same_fit([[Decimal(int(v)) for v in row] for row in WHOLE])
    same_fit(np.ma.masked_array(X))
    np.save(tmp_path / "x.npy", X)
    same_fit(np.load(tmp_path / "x.npy", mmap_mode="r"))


def test_polars_integers_of_128_bits():
    same_fit(pl.DataFrame(WHOLE).cast(pl.Int128))


def test_booleans():
    assert truefit.fit([True, False, True, False], [3, 1, 5, 1]).params.tolist() == [1, 3]


COLUMNS = {"a": WHOLE[:, 0].astype("f4"), "b": WHOLE[:, 1], "c": WHOLE[:, 2].astype(float)}


@pytest.mark.parametrize(
    "frame",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS),
        pl.concat([pl.DataFrame(COLUMNS)[:700], pl.DataFrame(COLUMNS)[700:]], rechunk=False),
        pa.concat_tables([pa.table(COLUMNS)[:700], pa.table(COLUMNS)[700:]]),
    ],
)
def test_frames_are_matched_by_name(frame):
    fit = same_fit(frame)
    assert fit.names == ["Intercept", "a", "b", "c"]
    shuffled = pd.DataFrame({"note": "text", **COLUMNS})[["c", "note", "b", "a"]]
    np.testing.assert_array_equal(fit.predict(shuffled), fit.predict(WHOLE))
    with pytest.raises(truefit.DataError, match="no column 'b'"):
        fit.predict(shuffled.drop(columns="b"))


def test_times_are_converted_to_the_fit_s_unit():
    days = np.arange("2024-01-01", "2024-01-11", dtype="M8[D]")
    fit = truefit.fit(days, np.arange(10))
    assert fit.predict(np.array(["2024-01-03T12"], "M8[ns]")) == pytest.approx([2.5])
    with pytest.raises(truefit.DataError, match="must hold times"):
        fit.predict([19725.0])


def test_fit_many_equals_separate_fits():
    responses = pd.DataFrame({"up": Y, "down": 5 - 1e100 * Y, "other": RNG.normal(size=len(Y))})
    fits = truefit.fit_many(WHOLE, responses, weights=WHOLE[:, 0])
    assert [fit.design.response for fit in fits] == list(responses)
    for fit, name in zip(fits, responses, strict=True):
        exact = Exact(WHOLE, responses[name].to_numpy(), WHOLE[:, 0])
        np.testing.assert_allclose([fit.params, fit.se], [exact.params, exact.se], rtol=1e-9)


def test_fit_many_takes_more_responses_than_the_moments_hold():
    fits = truefit.fit_many([0, 1, 2], np.outer([0, 1, 2], np.arange(450.0)))
    assert [fit.slopes[0] for fit in fits] == pytest.approx(range(450))
    assert fits[-1].design.response == "y449"


def test_frequencies_equal_repeated_rows():
    counts, weights = RNG.integers(0, 4, 60), RNG.lognormal(size=60)
    X, y = WHOLE[:60], Y[:60]
    counted = truefit.fit(X, y, weights=weights, frequencies=counts)
    repeated = truefit.fit(X.repeat(counts, 0), y.repeat(counts), weights=weights.repeat(counts))
    for name in ["params", "se", "nobs", "sigma", "adj_r2", "loglik", "bic", "loss", "f"]:
        np.testing.assert_allclose(getattr(counted, name), getattr(repeated, name), rtol=1e-11)


def test_accumulator_keeps_its_rows_when_a_batch_is_refused():
    accumulator = truefit.Accumulator().add(pd.DataFrame(COLUMNS)[:1000], Y[:1000])
    for X, y in ([[1, 2, np.nan]], [1]), ([[1, 2]], [1]), ([[1, 2, 3]], [[1, 2]]):
        with pytest.raises(truefit.DataError):
            accumulator.add(X, y)
    other = truefit.Accumulator().add(pd.DataFrame(COLUMNS)[["c", "a", "b"]][1000:], Y[1000:])
    accumulator = pickle.loads(pickle.dumps(accumulator)).merge(other).merge(truefit.Accumulator())
    np.testing.assert_allclose(accumulator.fit().params, EXACT.params, rtol=1e-11)
    assert (accumulator.nobs, other.nobs) == (2999, 1999)
    with pytest.raises(truefit.DataError, match="columns differ"):
        accumulator.merge(truefit.Accumulator().add({"a": [1], "b": [1], "z": [1]}, [1]))
    with pytest.raises(truefit.DataError, match="no rows"):
        truefit.Accumulator().fit()


def spoilt(value, row, column):
    X = np.ones((300_000, 3)) + np.arange(300_000)[:, None] % [7, 11, 13]
    X[row, column], X[-1, 0] = value, np.nan
    return X, np.zeros(300_000)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (spoilt(np.nan, 170_001, 2), {}, "'x2' is NaN .* row 170001"),
        (spoilt(-np.inf, 0, 1), {}, "'x1' is infinite at row 0"),
        (([1, np.nan, 3], [1, 2, 3]), {"weights": [1, 0, 1]}, "NaN .* row 1"),
        (([1, 2, 3], [1, 2]), {}, "X has 3 rows, but y has 2"),
        (([], []), {}, "no rows"),
        (([1, 2], [1, 2]), {"weights": [1, -1]}, "weight at row 1 is -1"),
        (([1, 2], [1, 2]), {"weights": [np.nan, 1]}, "weight at row 0 is nan"),
        (([1, 2], [1, 2]), {"weights": [0, 0]}, "weight or frequency of zero"),
        (([1, 2], [1, 2]), {"weights": [1]}, "weights has 1"),
        (([1, 2], [1, 2]), {"weights": "w"}, "use truefit.lm"),
        (([1, 2], [1, 2]), {"frequencies": [1, 1.5]}, "frequency at row 1 is 1.5"),
        (([[1, 2], [3, "4"]], [1, 2]), {}, "text '4' at row 1, column 1"),
        ((np.array(["a", "b"]), [1, 2]), {}, "text 'a' at row 0"),
        ((pd.DataFrame({"g": ["a", "b"]}), [1, 2]), {}, "Column 'g' of X has the text"),
        ((pd.DataFrame({"g": pd.Categorical([1, 2])}), [1, 2]), {}, "'g' of X is categorical"),
        ((pl.DataFrame({"a": [1, None]}), [1, 2]), {}, "'a' is NaN .* row 1"),
        (([1, None], [1, 2]), {}, "None at row 1"),
        (([1j, 2], [1, 2]), {}, "complex"),
        ((np.ma.masked_equal([[1, 2], [3, 4]], 3), [1, 2]), {}, "masked at row 1, column 0"),
        ((np.array(["2020", "NaT"], "M8[D]"), [1, 2]), {}, "NaT.* row 1"),
        (([[1, 2], [3]], [1, 2]), {}, "differ in shape, first at row 1"),
        ((np.ones((2, 2, 2)), [1, 2]), {}, "one or two dimensions"),
        (([1, 2], [[1, 2], [3, 4]]), {}, "fit_many"),
        ((None, [1]), {}, "array or a frame"),
        (("y ~ x", {"x": [1], "y": [1]}), {}, "truefit.lm"),
    ],
)
def test_bad_data(arguments, options, message):
    with pytest.raises(truefit.DataError, match=message):
        truefit.fit(*arguments, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "qr"},
        {"collinear": "keep"},
        {"cov": "HC9"},
        {"ridge": -1},
        {"ridge": np.nan},
        {"ridge": "best"},
        {"intercept": "no"},
        {"positive": "yes"},
        {"ridge": 1, "cov": "HC0"},
        {"solver": "sgd", "positive": True},
        {"solver": "bgd", "collinear": "drop"},
        {"cluster": [1, 1, 2], "cov": "HC3"},
    ],
)
def test_bad_options(options):
    with pytest.raises(truefit.Error, match=list(options)[-1]):
        truefit.fit([1, 2, 3], [1, 2, 4], **options)


@pytest.mark.parametrize("solver", ["auto", "iterative", "sgd"])
def test_a_model_with_no_parameters_is_refused(solver):
    with pytest.raises(truefit.DataError, match="nothing to fit"):
        truefit.fit(np.zeros((2999, 0)), Y, intercept=False, solver=solver)


def test_bad_rows_to_predict():
    fit = truefit.fit(WHOLE, Y)
    with pytest.raises(truefit.DataError, match="X has 2 columns, but the model has 3"):
        fit.predict([[1, 2]])
    with pytest.raises(truefit.DataError, match=r"write it as \[\[...\]\]"):
        fit.predict([1, 2, 3])
    with pytest.raises(truefit.DataError, match="'x1' is NaN .* row 1"):
        fit.predict([[1, 2, 3], [1, np.nan, 3]])
    assert fit.predict(np.empty((0, 3))).shape == (0,)


@pytest.mark.parametrize("form", [list, lambda rows: np.array(rows, object)])
def test_python_integers_beside_floats_keep_every_bit(form):
    ticks, other = [0, 1, 3, 4, 9, 11], [0.5, 2.5, 1.0, 7.0, 3.0, 2.0]
    rows = [[17 * 10**17 + tick, value] for tick, value in zip(ticks, other, strict=True)]
    y = [2 * tick - value for tick, value in zip(ticks, other, strict=True)]
    np.testing.assert_allclose(truefit.fit(form(rows), y).slopes, [2, -1], rtol=1e-13)


def test_a_column_named_intercept_keeps_a_name_of_its_own():
    fit = truefit.fit({"Intercept": [1.0, 2, 3, 5]}, [3, 5, 7, 11.5])
    assert fit.names == ["Intercept", "`Intercept`"]
    assert fit.test("`Intercept` = 0").value == pytest.approx(fit.t[1] ** 2)
    assert fit.predict({"Intercept": [0.0]}) == pytest.approx(fit.intercept)


def test_columns_named_like_other_libraries_methods():
    same_fit(pd.DataFrame(WHOLE, columns=["get_columns", "column_names", "x"]).astype({"x": float}))
