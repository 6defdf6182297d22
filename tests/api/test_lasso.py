"""`lasso=` on every route, and beside every other option."""

import io
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import truefit

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4)) * [1, 10, 100, 1] + [0, 0, 0, 1e9]
Y = X[:, :3] @ [1, 0.1, 0] + rng.normal(size=300)
COUNTS = rng.integers(0, 3, 300)
TABLE = pl.DataFrame(X, list("abcd")).with_columns(
    g=rng.choice(list("pqr"), 300), fold=rng.choice(list("vwxyz"), 300), n=COUNTS, y=Y
)
FORMULA = "y ~ a + b + c + d + g"


def test_a_formula_standardises_unless_told_not_to():
    for ours, theirs in ({}, {"standardize": True}), ({"standardize": False}, {}):
        fit = truefit.lm("y ~ a + b + c + d", TABLE, lasso=0.2, **ours)
        np.testing.assert_allclose(fit.params, truefit.fit(X, Y, lasso=0.2, **theirs).params)
    ridge = truefit.lm("y ~ a + b + c + d", TABLE, ridge=50.0)
    np.testing.assert_allclose(ridge.params, truefit.fit(X, Y, ridge=50.0).params)
    assert truefit.fit(X, Y, standardize=True).has_inference and ridge.lasso == 0


@pytest.mark.parametrize("intercept", [True, False])
def test_an_accumulator_and_several_responses(intercept):
    options = {"lasso": 0.1, "ridge": 5.0, "standardize": True, "intercept": intercept}
    both, accumulator = np.c_[Y, -2 * Y + X[:, 2]], truefit.Accumulator()
    for part in np.array_split(np.arange(300), 7):
        accumulator.add(X[part], both[part])
    for fits in accumulator.fit_many(**options), truefit.fit_many(X, both, **options):
        for fit, response in zip(fits, both.T, strict=True):
            expected = truefit.fit(X, response, **options)
            np.testing.assert_allclose(fit.slopes, expected.slopes, rtol=1e-9)
    with pytest.raises(truefit.Error, match="lasso='auto' needs further passes"):
        accumulator.fit_many(lasso="auto")


def test_each_response_gets_its_own_penalty():
    fits = truefit.fit_many(X, np.c_[Y, 1000 * Y], lasso="auto")
    assert fits[1].lasso == pytest.approx(1000 * fits[0].lasso)


@pytest.mark.parametrize("frequencies", [None, "n"])
@pytest.mark.parametrize("folds", [7, "fold", np.arange(300) // 80])
def test_files_and_dask_frames_have_the_same_folds(tmp_path, frequencies, folds):
    table = TABLE.with_columns(a=pl.when(pl.col("b") < 15).then("a"))
    for k, (start, length) in enumerate([(0, 11), (11, 200), (211, 89)]):
        table.slice(start, length).write_csv(tmp_path / f"{k}.csv")
    options = {"penalties": 5, "folds": folds, "frequencies": frequencies}
    expected = truefit.lasso_path(FORMULA, table, **options)
    stream = io.BytesIO(table.write_csv().encode())
    for data in tmp_path / "*.csv", stream, dd.from_pandas(table.to_pandas(), npartitions=4):
        path = truefit.lasso_path(FORMULA, data, **options)
        np.testing.assert_allclose(path.cv_error, expected.cv_error, rtol=1e-9)
        np.testing.assert_allclose(path.params, expected.params, rtol=1e-8)


def test_a_dask_array_is_read_once_for_every_penalty_and_fold():
    reads = []

    def counted(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, chunks=((13, 0, 200, 87), 4)).map_blocks(counted, meta=X[:0])
    path = truefit.lasso_path(lazy, Y)
    assert sum(reads) == 300
    np.testing.assert_allclose(path.cv_error, truefit.lasso_path(X, Y).cv_error, rtol=1e-9)
    auto = truefit.fit(lazy, Y, lasso="auto", weights=COUNTS)
    assert auto.lasso == pytest.approx(truefit.fit(X, Y, lasso="auto", weights=COUNTS).lasso)


def test_more_columns_than_the_moments_take_on_dask():
    wide = np.random.default_rng(1).normal(size=(45, 4200)) + np.arange(45)[:, None] / 20
    y, lazy = wide[:, 0] - wide[:, 9] + Y[:45] / 5, da.from_array(wide, chunks=(20, 4200))
    path, expected = (truefit.lasso_path(x, y, penalties=[0.6, 0.3], folds=2) for x in (lazy, wide))
    np.testing.assert_allclose(path.params, expected.params, rtol=1e-9)
    np.testing.assert_allclose(path.cv_error, expected.cv_error, rtol=1e-8)


def test_a_wide_summary_lists_the_slopes_that_are_not_zero():
    X = np.random.default_rng(0).normal(size=(50, 400))
    summary = truefit.fit(X, X[:, 350] - X[:, 399], lasso=0.3).summary()
    assert "x350" in summary and "x399" in summary and "... and 398 at 0" in summary


def test_no_slopes_explain_nothing():
    assert truefit.lm("price ~ .", "examples/houses.csv", lasso=1e9).r2 == 0


def test_a_category_with_thousands_of_levels():
    codes = np.r_[np.arange(5000), np.zeros(200, int), np.ones(200, int)]
    table = {"g": codes.astype(str), "y": 9.0 * (codes == 1) + np.sin(codes), "x": np.cos(codes)}
    fit = truefit.lm("y ~ x + factor(g)", table, lasso=0.1)
    assert [name for name, b in zip(fit.names, fit.params, strict=True) if b][1:] == [
        "factor(g)[1]"
    ]
    slope = 9 + np.sin(1) - np.sin(codes[codes != 1]).mean() - 0.1 / np.std(codes == 1)
    assert fit.slopes.sum() == pytest.approx(slope, rel=1e-10)


def test_it_saves_pickles_and_says_what_it_is(tmp_path):
    fit = truefit.lm(FORMULA, TABLE, lasso=0.2, ridge=3.0)
    fit.save(tmp_path / "model.json")
    for copy in truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert (copy.lasso, copy.ridge, copy.summary()) == (0.2, 3.0, fit.summary())
        np.testing.assert_array_equal(copy.predict(TABLE), fit.predict(TABLE))
    assert "with lasso 0.2 and ridge 3, standardised" in fit.summary()
    assert "Slopes that are not zero: 2 of 6" in fit.summary()
    assert "<html" in fit.report(TABLE) and fit.plot(TABLE, kind="coefficients").axes
    residuals = fit.residuals(TABLE)
    assert fit.r2 == pytest.approx(1 - residuals @ residuals / (300 * Y.var()))
    assert truefit.lm(FORMULA, TABLE, lasso=0.2).df_resid == 297


@pytest.mark.parametrize("name", ["p", "se", "vcov"])
def test_there_are_no_p_values(name):
    with pytest.raises(truefit.Error, match="selected and shrunk"):
        getattr(truefit.fit(X, Y, lasso=0.1), name)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"lasso": -1}, "lasso must be 'auto' or a finite number that is not negative"),
        (FORMULA, {"lasso": True}, "lasso must be"),
        (FORMULA, {"standardize": "yes"}, "True or False"),
        (FORMULA, {"cov": "HC1"}, "lasso, ridge and positive fits do not have"),
        (FORMULA, {"solver": "sgd"}, "cannot honour lasso"),
        (FORMULA, {"solver": "iterative"}, "cannot honour lasso"),
        (FORMULA, {"lasso": 0, "ridge": 1, "standardize": True, "solver": "dual"}, "standardize"),
        (FORMULA, {"collinear": "drop"}, "cannot honour collinear='drop'"),
        (FORMULA, {"ridge": "auto"}, "l1_ratio"),
        ("y ~ a | g", {}, "absorbs 'g' cannot honour lasso"),
        ("y ~ a | b ~ c", {}, "instruments cannot honour lasso"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm(formula, TABLE, **{"lasso": 0.1} | options)


@pytest.mark.parametrize("formula", ["y ~ a | g", "y ~ a | b ~ c"])
@pytest.mark.parametrize("call", [truefit.lasso_path, truefit.cross_validate])
def test_effects_and_instruments_are_not_cross_validated(call, formula):
    with pytest.raises(truefit.Error, match="neither penalised nor cross-validated"):
        call(formula, TABLE)
