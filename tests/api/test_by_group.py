import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from many_fits import assert_same, awkward, problems, quietly, single
from scipy import sparse

import truefit
from truefit import CollinearityWarning, DataError, Error
from truefit.tables import open_table
from truefit.tables.frames import memory


@pytest.fixture
def shops():
    rng, n = np.random.default_rng(0), 300
    x, shop = rng.normal(size=n), rng.integers(0, 5, n)
    columns = {"shop": np.array(list("edcba"))[shop], "year": rng.integers(2020, 2023, n), "x": x}
    return pl.DataFrame(columns | {"y": shop * x + rng.normal(size=n) * (1 + x**2)})


@settings(max_examples=150)
@given(problems(), st.sampled_from([1, 4, 60]), st.sampled_from([None, "HC0", "HC1", "HC2", "HC3"]))
def test_each_group_is_the_single_fit(problem, count, cov):
    X, y, options = problem
    if cov and "ridge" not in options:
        options["cov"] = cov
    by = np.random.default_rng(count).integers(0, count, len(y)) * 10**12
    fits = quietly(truefit.by_group, X, y, by=by, **options)
    assert list(fits) == np.unique(by).tolist()
    for position, key in enumerate(list(fits)[:8]):
        assert_same(fits, position, expected := single(X, y, options, by == key))
        if expected is not None:
            assert_same(fits, position, whole := fits[key], 9)
            assert whole.cov == expected.cov
            if expected.r2 < 1 - 1e-12 and expected.df_resid > 0.01:
                assert whole.loglik == pytest.approx(expected.loglik, rel=1e-7)


def test_a_short_or_constant_group_is_nan_alone():
    data = {"g": list("aaabcccd"), "x": [1, 2, 4, 5, 7, 7, 7, 1], "y": [3, 5, 9, 2, 1, 2, 6, None]}
    with pytest.warns(CollinearityWarning, match="In 3 of 4 groups .* where 'g' is 'b'") as found:
        fits = truefit.by_group("y ~ x", data, by="g")
    assert len(found) == 1
    np.testing.assert_allclose(fits.params, [[1, 2], [2, np.nan], [3, np.nan], [np.nan] * 2])
    assert fits.nobs.tolist() == [3, 1, 3, 0]
    assert fits.se[2, 0] == pytest.approx(np.std([1, 2, 6], ddof=1) / 3**0.5)


def test_very_many_groups_in_units_of_their_own():
    rng, count = np.random.default_rng(1), 30_000
    by, x = rng.permutation(np.arange(count).repeat(4)), rng.normal(size=4 * count)
    y, x = x * by + rng.normal(size=len(x)), x * np.where(by % 1000 == 7, 1e-200, 1)
    fits = truefit.by_group(x, y, by=by)
    for key in 0, 7, 15_007, count - 1:
        assert_same(fits, key, truefit.fit(x[by == key], y[by == key]))


def test_wide_and_sparse_rows():
    rng = np.random.default_rng(2)
    X, y = awkward("plain", rng, 400, 12)
    X[rng.random(X.shape) < 0.7], by = 0, np.arange(400) % 2
    for given_X in X, sparse.csr_array(X):
        for cov in "classical", "HC3":
            fits = truefit.by_group(given_X, y, by=by, cov=cov)
            assert_same(fits, 1, expected := truefit.fit(X[1::2], y[1::2], cov=cov))
            np.testing.assert_allclose(fits[1].se, expected.se)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_a_key_gives_a_whole_fit(shops, cov, tmp_path):
    shops[3, "y"] = None
    key = shops.select("shop", "year").row(3)
    fits = pickle.loads(
        pickle.dumps(truefit.by_group("y ~ .", shops, by=["shop", "year"], cov=cov))
    )
    own = shops.filter(shop=key[0], year=key[1])
    whole, expected = fits[key], truefit.lm("y ~ x", own, cov=cov)
    assert "Dropped 1 row with missing values in y" in whole.summary()
    np.testing.assert_allclose(whole.vcov, expected.vcov)
    new = {"x": [0.5, 3.0]}
    np.testing.assert_allclose(whole.predict_interval(new), expected.predict_interval(new))
    whole.save(tmp_path / "one.json")
    np.testing.assert_allclose(truefit.load(tmp_path / "one.json").se, expected.se)
    assert (key[0], np.int64(key[1])) in fits
    with pytest.raises(KeyError, match="no group 'z'"):
        fits["z"]


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([3, -1, 2**62]),
        pl.Series([0.5, -0.0, 1e300]),
        pl.Series([7, 0, 200], dtype=pl.UInt8),
        pl.Series(["b", "=a", "é"]),
        pl.Series(["b", "a", "c"], dtype=pl.Categorical),
        pl.Series(["low", "mid", "high"], dtype=pl.Enum(["low", "mid", "high"])),
        pl.Series([datetime.date(2024, month, 1) for month in (3, 1, 2)]),
        pl.Series([datetime.datetime(2024, 1, 1, h) for h in (3, 1, 2)]).dt.replace_time_zone(
            "CET"
        ),
        pl.Series([True, False, True]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_the_table_joins_back_by_key(shops, labels):
    data = shops.with_columns(key=labels.append(labels.clear(1)).gather(np.arange(300) % 4))
    means = data.drop_nulls().group_by("key").agg(pl.col("y").mean()).sort("key")
    fits = truefit.by_group("y ~ 1", data, by="key")
    assert fits.keys.equals(means.select("key"))
    np.testing.assert_allclose(means.join(fits.table(), on="key")["Intercept"], means["y"])
    of_arrays = truefit.by_group(data["x"], data["y"], by=data["key"])
    assert of_arrays.keys.equals(fits.keys)
    assert of_arrays.n_dropped == fits.n_dropped == 75


def test_labels_for_arrays_in_any_form(shops):
    frame, pairs = shops.to_pandas(), shops.select("shop", "year")
    expected = truefit.by_group("y ~ x", frame, by=["shop", "year"]).params
    for by in pairs, frame[["shop", "year"]], [frame.shop, frame.year], pairs.rows():
        np.testing.assert_allclose(truefit.by_group(frame.x, frame.y, by=by).params, expected)
    with pytest.raises(DataError, match="different indexes"):
        truefit.by_group(frame.x, frame.y, by=pd.Series(frame.shop.values, frame.index[::-1]))


def test_names_that_clash_in_the_table_are_kept_apart(shops):
    data = shops.rename({"x": "nobs", "shop": "*"})
    columns = truefit.by_group("y ~ nobs", data, by="*").table(tests=False).columns
    assert columns == ["*", "Intercept", "nobs", "se_Intercept", "se_nobs", "nobs_", "r2", "sigma"]


@pytest.mark.parametrize("cov", ["classical", "HC2"])
def test_files_and_blocks_give_the_same_fits(shops, cov, tmp_path, monkeypatch):
    shops[[5, 250], "x"], shops[7, "shop"] = None, None
    shops = shops.with_columns(pl.when(year=2021).then("x").otherwise("y").alias("y"))
    options = {"by": ["year", "shop"], "cov": cov, "weights": "1 + x^2"}
    expected = truefit.by_group("y ~ x", shops, **options)
    for number, part in enumerate(shops.iter_slices(70)):
        part.write_csv(tmp_path / f"{number}.csv")
        part.write_parquet(tmp_path / f"{number}.parquet")
    monkeypatch.setattr(memory, "BATCH_ROWS", 64)
    for data in (
        tmp_path / "*.csv",
        tmp_path / "*.parquet",
        shops.lazy(),
        shops.to_dict(as_series=False),
    ):
        fits = truefit.by_group("y ~ x", data, **options)
        assert fits.keys.equals(expected.keys)
        assert fits.n_dropped == 3
        np.testing.assert_allclose(fits.params, expected.params, atol=1e-12)
        np.testing.assert_allclose(fits.se, expected.se, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "by", "passes"),
    [("y ~ x", "shop", 1), ("y ~ x + C(year)", "shop", 2), ("y ~ I(x * year)", "year", 2)],
)
def test_a_file_is_read_no_more_than_it_must_be(shops, formula, by, passes, tmp_path, monkeypatch):
    shops = pl.concat([shops] * 4)
    shops[[5, 250], "x"], shops[7, by] = None, None
    expected = truefit.by_group(formula, shops, by=by)
    shops.write_parquet(tmp_path / "a.parquet")
    kind, calls = type(open_table(tmp_path / "a.parquet")), []
    slices = kind.slices
    monkeypatch.setattr(kind, "slices", lambda *given: calls.append(given) or slices(*given))
    fits = truefit.by_group(formula, tmp_path / "a.parquet", by=by)
    assert len(calls) <= passes
    assert fits.n_dropped == 3
    np.testing.assert_allclose(fits.params, expected.params)


def test_codes_with_leading_zeros_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text("zip,y\n011,1\n11,2\n011,3\n")
    fits = truefit.by_group("y ~ 1", tmp_path / "a.csv", by="zip")
    assert dict(zip(fits, fits.params[:, 0], strict=True)) == {"011": 2, "11": 2}


def test_a_row_of_leverage_one_has_no_hc3_error(shops):
    data = shops.with_columns(alone=pl.col("x") == pl.col("x").max().over("shop"))
    for cov in "HC0", "HC3":
        fits = truefit.by_group("y ~ alone + x", data, by="shop", cov=cov)
        assert_same(
            fits, 0, expected := truefit.lm("y ~ alone + x", data.filter(shop="a"), cov=cov)
        )
        np.testing.assert_allclose(fits["a"].se, expected.se)
    assert np.isnan(fits.se[:, 1]).all()


@pytest.mark.parametrize("cov", ["HC2", "HC3"])
@pytest.mark.parametrize(("column", "value"), [("x", 1e10), ("x", -1e13), ("x", 1e30), ("w", 1e25)])
def test_a_far_row_is_not_taken_for_one_of_leverage_one(shops, cov, column, value):
    data = shops.with_columns(w=1.0)
    data[0, column], key = value, data["shop"][0]
    fits = truefit.by_group("y ~ x", data, by="shop", cov=cov, weights="w")
    expected = truefit.lm("y ~ x", data.filter(shop=key), cov=cov, weights="w").se
    np.testing.assert_allclose(fits.se[list(fits).index(key)], expected, rtol=1e-8, equal_nan=False)
    np.testing.assert_allclose(fits[key].se, expected, rtol=1e-8)


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors_where_only_some_groups_need_the_exact_tier(cov):
    rng, by = np.random.default_rng(3), np.arange(40_000) % 5
    x, is_quiet, noise = rng.normal(size=40_000), rng.random(40_000) < 0.5, rng.normal(size=40_000)
    x[by == 1] += 1e9
    x[2], is_quiet[by == 3] = 1e5, False
    y = 1e3 * ~is_quiet + noise * np.where(is_quiet & (by == 4), 1e-6, 1)
    X, options = np.c_[~is_quiet, x], {"cov": cov, "weights": rng.random(40_000) * 1e9}
    fits = quietly(truefit.by_group, X, y, by=by, **options)
    for key in range(5):
        expected = single(X, y, options, by == key)
        np.testing.assert_allclose(fits.se[key], expected.se, rtol=1e-8)
        np.testing.assert_allclose(fits[key].se, expected.se, rtol=1e-6)


def test_formulas_with_lags_splines_and_subsets(shops):
    data = shops.with_columns(t=pl.int_range(pl.len()).over("shop")).reverse()
    own = data.filter(shop="b")
    fits = truefit.by_group("y ~ lag(x)", data, by="shop", time="t", subset="shop != 'a'")
    assert list(fits) == list("bcde")
    assert_same(fits, 0, truefit.lm("y ~ lag(x)", own, time="t"))
    fits = truefit.by_group("y ~ poly(x, 3)", data, by="shop")
    np.testing.assert_allclose(
        fits["b"].predict(own), truefit.lm("y ~ poly(x, 3)", own).predict(own)
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"by": None}, "by must say"),
        ("y ~ x", {"by": "shp"}, "'shp'"),
        ("y ~ x", {"by": []}, "by is the name of a column"),
        ("y ~ x", {"by": "shop", "cov": truefit.NeweyWest()}, "'HC0' to 'HC3'"),
        ("y ~ x", {"by": "shop", "cov": "HC1", "ridge": 1}, "ridge"),
        ("y ~ x", {"by": "shop", "time": "year"}, "no lags"),
        ("y ~ x", {"by": "shop", "frequencies": "abs(x)"}, "whole numbers"),
        ("y ~ lag(x)", {"by": ["shop", "year"]}, "by holds several"),
        ("y ~ x | year", {"by": "shop"}, "neither absorbed effects"),
    ],
)
def test_bad_options_are_named(shops, formula, options, message):
    with pytest.raises(Error, match=message):
        truefit.by_group(formula, shops, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "shop"}, "not a column's name"),
        ({"by": 3}, "a value for each row"),
        ({"by": [1, 2]}, "X has 3 rows, but by has 2"),
        ({"by": [None] * 3}, "no rows to fit"),
        ({"by": [1, 1, 1], "sheet": 0}, "sheet applies to a formula"),
    ],
)
def test_bad_labels_for_arrays_are_named(options, message):
    with pytest.raises(Error, match=message):
        truefit.by_group([1, 2, 3], [1, 2, 4], **options)
