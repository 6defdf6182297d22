"""What `fit` makes of the dtypes, indexes and labels of pandas, Polars and Arrow."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import DataError

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RANDOM.normal(size=40), "b": RANDOM.normal(size=40)})
Y = 1 + 2 * FRAME["a"] - 3 * FRAME["b"]
NOISY = Y.to_numpy() + RANDOM.normal(size=40)


@pytest.mark.parametrize("role", ["y", "weights", "frequencies", "cluster"])
def test_rows_are_not_paired_across_different_indexes(role):
    X = FRAME.sort_values("a")
    arguments = {"y": Y.loc[X.index]} | {role: pd.Series(np.arange(40) % 4 + 1)}
    with pytest.raises(DataError, match=f"X and {role} have different indexes: row 0 is"):
        truefit.fit(X, **arguments)


def test_every_call_with_a_response_checks_the_index():
    X, fit = FRAME.sort_values("a"), truefit.fit(FRAME, Y)
    for call in fit.residuals, truefit.Accumulator().add, truefit.fit_many:
        with pytest.raises(DataError, match="different indexes"):
            call(X, Y)
    assert_allclose(truefit.fit(X, Y.loc[X.index]).params, [1, 2, -3])
    assert_allclose(truefit.fit(X, Y.loc[X.index].to_numpy()).params, [1, 2, -3])


@pytest.mark.parametrize(
    "names",
    [[2020, 2021], [1, 0], [0.5, 1.5], pd.to_datetime(["2020", "2021"]), [("u", 1), ("u", 2)]],
)
def test_columns_are_matched_by_names_of_any_type(names):
    X = FRAME.set_axis(names, axis=1)
    assert_allclose(truefit.fit(X, Y).predict(X.iloc[:, ::-1]), Y)


def test_shuffled_columns_are_refused_where_the_fit_had_no_names():
    X = FRAME.set_axis([0, 1], axis=1)
    with pytest.raises(DataError, match="in the order '1', '0'"):
        truefit.fit(X, Y).predict(X[[1, 0]])


def test_one_row_may_be_a_series_or_a_bare_number():
    assert_allclose(truefit.fit(FRAME, Y).predict(pd.Series({"b": 1, "a": 2})), [2])
    assert_allclose(truefit.fit(FRAME, Y).predict(FRAME.assign(y=Y).iloc[3]), [Y[3]])
    line = truefit.fit(FRAME["a"], 1 + 2 * FRAME["a"])
    assert_allclose(line.predict(5), [11])
    assert_allclose(line.predict(pd.Series([5, 6])), [11, 13])


@pytest.mark.parametrize(
    "column",
    [
        pa.array([1.5, None, 2.5, 1.5]).dictionary_encode(),
        pa.chunked_array([[1, None], [2, 1]]).dictionary_encode(),
        pa.chunked_array([pa.array([1, None, 2, 1]).dictionary_encode(null_encoding="encode")]),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array([1, None, 2, 1]).dictionary_encode())),
    ],
)
def test_a_null_in_a_dictionary_is_missing(column):
    y = [1.0, 2.0, 4.0, 2.0]
    with pytest.raises(DataError, match="missing.* row 1"):
        truefit.fit({"x": column}, y)
    with pytest.raises(DataError, match="row 1 is missing"):
        truefit.fit([1, 2, 3, 5], y, cluster=column)


def test_a_stored_index_is_no_predictor():
    for frame in FRAME.iloc[::-1].iloc[[0, 5, 2, 9, 7]], FRAME.set_index(Y.rename("key")):
        y = 1 + 2 * frame["a"] - 3 * frame["b"]
        assert_allclose(truefit.fit(pa.table(frame), y.to_numpy()).params, [1, 2, -3])


def test_long_decimal_keys_keep_every_digit():
    keys = pl.Series([Decimal(4 * 10**18 + k) for k in range(40)], dtype=pl.Decimal(38, 0))
    for column in keys, keys.to_arrow(), keys.to_list():
        assert_allclose(truefit.fit(column, 3.0 * np.arange(40)).slopes, [3])


@pytest.mark.parametrize(
    "labels",
    [
        ["é", "e\u0301", " é", "6", "6.0", 6, "011", "11"],
        np.array(["é", "e\u0301", "é ", "6", "6.00", "6", "1.1", "1.10"]),
        pa.chunked_array([list("aaabbbcd")]).dictionary_encode(),
        pl.Series([10**20 + k for k in (0, 0, 0, 1, 1, 1, 2, 3)], dtype=pl.Int128),
        pl.Series([Decimal(10**20 + k) for k in (0, 0, 0, 1, 1, 1, 2, 3)]),
    ],
)
def test_the_same_labels_are_one_cluster(labels):
    X, y = FRAME.to_numpy()[:8], NOISY[:8]
    expected = truefit.fit(X, y, cluster=[0, 0, 0, 1, 1, 1, 2, 3]).se
    assert_allclose(truefit.fit(X, y, cluster=labels).se, expected)


def test_a_blank_label_is_missing():
    with pytest.raises(DataError, match="row 2 is missing"):
        truefit.fit([1, 2, 3, 5], [1, 2, 4, 2], cluster=["a", "b", " ", "a"])


def test_true_may_be_stored_as_any_byte():
    flags = np.uint8([0, 255, 1, 0, 7]).view(bool)
    y = [1, 3, 3, 1, 3]
    for X in flags, flags[:, None], pd.DataFrame({"f": flags}), {"f": flags}:
        assert_allclose(truefit.fit(X, y).params, [1, 2])


DAYS = pd.date_range("2024-01-01", periods=5, tz="Asia/Tokyo")


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        pd.Series(DAYS),
        list(DAYS),
        list(DAYS.date),
        pd.period_range("2024-01-01", periods=5),
        pd.Series(pd.period_range("2024-01-01", periods=5)),
        [dt.timedelta(days) for days in range(5)],
    ],
)
def test_times_in_any_form(times):
    y = [1, 3, 5, 7, 9]
    assert_allclose(truefit.fit(times, y).predict(times), y)


@pytest.mark.parametrize("unit", ["Y", "D", "s", "us"])
def test_a_date_beyond_the_fits_unit_does_not_wrap_round(unit):
    days = np.arange("2020-01-01", "2020-01-11", dtype="M8[D]")
    fit = truefit.fit(days.astype("M8[ns]"), np.arange(10))
    expected = (dt.date(2500, 1, 1) - dt.date(2020, 1, 1)).days
    assert_allclose(fit.predict(np.array(["2500"], f"M8[{unit}]")), [expected])
