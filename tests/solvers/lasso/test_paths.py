"""Paths and their held-out errors, against glmnet and against fits on each training set."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from exact_lasso import ExactLasso
from hard_problems import problem
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, ElasticNetCV

import truefit
from truefit.base.partitions import Local
from truefit.base.rows import Rows
from truefit.solvers.lasso import fold_moments
from truefit.solvers.lasso.folds import Seeded, Splits
from truefit.solvers.lasso.problem import Form, Penalties
from truefit.solvers.lasso.validation import Validation
from truefit.sources.arrays import read_responses
from truefit.sources.memory import Arrays, array_source


def sample(n, p, seed=0):
    rng = np.random.default_rng([seed, n, p])
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 2) * rng.uniform(0.5, 3, p)
    return X, X[:, :4] @ [2, -1, 0.5, 0.2] + rng.normal(size=n)


def by_scikit_learn(X, y, weights, train, test, penalty, ratio=1.0, standardize=False):
    mean = np.average(X[train], 0, weights[train])
    scales = np.average((X[train] - mean) ** 2, 0, weights[train]) ** 0.5 if standardize else 1
    model = ElasticNet(penalty, l1_ratio=ratio, tol=1e-13, max_iter=10**6)
    model.fit(X[train] / scales, y[train], weights[train])
    return np.average((y[test] - model.predict(X[test] / scales)) ** 2, weights=weights[test])


def test_glmnet_on_the_hitters(reference):
    answers = json.loads((reference / "applied/answers.json").read_text())["lasso"]
    data = pl.read_csv(reference / "applied/Hitters.csv", null_values="NA").drop_nulls()
    labels = np.arange(1, len(data) + 1) % 5
    for table, folds in (data, labels), (data.with_columns(fold=labels), "fold"):
        path = truefit.lasso_path("Salary ~ .", table, penalties=answers["penalties"], folds=folds)
        np.testing.assert_allclose(path.cv_error, answers["cv_error"], rtol=1e-7)
        np.testing.assert_allclose(path.cv_se, answers["cv_se"], rtol=1e-7)
        assert (path.best.lasso, path.one_se.lasso) == (answers["best"], answers["one_se"])
        assert len(path.names) == 20


@pytest.mark.parametrize(("n", "p"), [(90, 8), (36, 200)])
@pytest.mark.parametrize(("ratio", "standardize"), [(1, False), (1, True), (0.5, True)])
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_each_training_set_is_fitted_by_itself(n, p, ratio, standardize, storage):
    X, y = sample(n, p)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = 0
    X[5, 1] = 1e4  # which would shrink the column in every fold, were the scale shared
    weights, folds, penalties = 1 + np.arange(n) % 4, np.arange(n) % 3, [0.1, 1.0, 0.3]
    options = {"weights": weights, "standardize": standardize, "l1_ratio": ratio}
    path = truefit.lasso_path(storage(X), y, penalties=penalties, folds=folds, **options)
    errors = np.array(
        [
            [
                by_scikit_learn(X, y, weights, folds != k, folds == k, each, ratio, standardize)
                for each in penalties
            ]
            for k in range(3)
        ]
    )
    totals = np.bincount(folds, weights)
    mean = np.average(errors, 0, totals)
    np.testing.assert_allclose(path.cv_error, mean, rtol=1e-7)
    se = np.sqrt(np.average((errors - mean) ** 2, 0, totals) / 2)
    np.testing.assert_allclose(path.cv_se, se, rtol=1e-6)
    assert path.penalties.tolist() == penalties
    np.testing.assert_allclose(path.best.params, path.params[mean.argmin()], rtol=1e-9)


@pytest.mark.parametrize("condition", [1, 1e5, 1e9])
@pytest.mark.parametrize("twist", ["offsets", "weights", "near-perfect", "no-intercept"])
def test_every_point_has_ten_digits(condition, twist):
    X, y, weights, intercept = problem(400, 6, condition, twist)
    exact = ExactLasso(X, y, weights, intercept, standardize=True)
    penalties = exact.largest_penalty() * np.logspace(-0.1, -14, 12)
    options = {"weights": weights, "intercept": intercept, "standardize": True}
    path = truefit.lasso_path(X, y, penalties=penalties, **options)
    for penalty, slopes, digits in zip(
        penalties, path.params[:, -6:], path.table()["digits"], strict=True
    ):
        assert exact.error(slopes, exact.optimum(slopes, penalty)) < min(1e-10, 10**-digits)


def test_held_out_errors_keep_their_digits_in_a_near_perfect_fit():
    X, y, _, _ = problem(6000, 5, 30, "near-perfect")
    folds = np.arange(6000) % 2
    errors = [
        truefit.fit(X[folds != k], y[folds != k], lasso=1e-12).residuals(X, y)[folds == k]
        for k in range(2)
    ]
    path = truefit.lasso_path(X, y, penalties=[1e-12], folds=folds)
    np.testing.assert_allclose(path.cv_error, np.mean(np.square(errors)), rtol=1e-8)


@pytest.mark.parametrize(("n", "p", "share"), [(80, 6, 1e-4), (30, 150, 1e-2)])
def test_the_grid_starts_where_the_first_slope_does(n, p, share):
    X, y = sample(n, p)
    path = truefit.lasso_path(X, y)
    top = np.abs((X - X.mean(axis=0)).T @ y).max() / n
    np.testing.assert_allclose(path.penalties, np.geomspace(top, top * share, 100), rtol=1e-9)
    assert path.table()["nonzero"][:2].to_list() == [0, 1]
    auto = truefit.fit(X, y, lasso="auto")
    assert auto.lasso == path.best.lasso <= path.one_se.lasso
    for unit in 1e-8, 1e-200, 1e200:
        scaled = truefit.fit(X, y * unit, lasso="auto")
        np.testing.assert_allclose(scaled.params, auto.params * unit, rtol=1e-9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(path)).params, path.params)


@pytest.mark.parametrize("p", [5, 250])
def test_frequencies_are_repeated_rows_even_in_their_folds(p):
    X, y = sample(40, p)
    counts = np.random.default_rng(0).integers(0, 4, 40) * (1 + 4 * (np.arange(40) == 7))
    repeated = truefit.lasso_path(X.repeat(counts, 0), y.repeat(counts), penalties=8, folds=4)
    counted = truefit.lasso_path(X, y, frequencies=counts, penalties=8, folds=4)
    np.testing.assert_allclose(counted.cv_error, repeated.cv_error, rtol=1e-8)
    np.testing.assert_allclose(counted.params, repeated.params, rtol=1e-8)
    weighted = truefit.lasso_path(X, y, weights=counts * 1e-30, penalties=8, folds=4)
    np.testing.assert_allclose(weighted.params, repeated.params, rtol=1e-8)


@given(st.integers(2, 12), st.lists(st.integers(0, 30), min_size=1, max_size=5), st.integers(0, 9))
def test_seeded_folds_are_even_however_the_rows_are_cut(count, lengths, seed):
    def labels(lengths):
        blocks = Local(lambda: [Rows(length, (), ()) for length in lengths])
        marked = Seeded(count, seed).marked(blocks)
        return marked.fold(lambda rows: rows.clusters[0].tolist(), list.__add__)

    assert labels(lengths) == labels([sum(lengths)])
    assert np.ptp(np.bincount(np.array(labels(lengths), int), minlength=count)) <= 1


@pytest.mark.parametrize("ratio", [0, 0.5])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e6), (1e-4, 1), (1e4, 1e-6)])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_ridge_falls_far_enough_in_any_units(ratio, x_unit, y_unit, standardize):
    X, y = sample(200, 5)
    path = truefit.lasso_path(X * x_unit, y * y_unit, l1_ratio=ratio, standardize=standardize)
    least_squares = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
    first, last = path.params[[0, -1], 1:] * x_unit / y_unit
    np.testing.assert_allclose(first, 0, atol=0.01)
    np.testing.assert_allclose(last, least_squares, atol=0.01)


@pytest.mark.parametrize("p", [5, 200])
@pytest.mark.parametrize("value", [3.0, 3e12])
def test_a_training_set_whose_response_is_all_zeros(p, value):
    X, y, folds = sample(15, p)[0], value * (np.arange(15) == 7), np.arange(15) % 3
    path = truefit.lasso_path(X, y, penalties=[value / 10], folds=folds)
    errors = [
        by_scikit_learn(X, y, np.ones(15), folds != k, folds == k, value / 10) for k in range(3)
    ]
    assert path.cv_error[0] == pytest.approx(np.mean(errors), rel=1e-7)


@pytest.mark.parametrize("files", [1, 3])
def test_folds_too_many_for_their_moments_take_working_sets(monkeypatch, tmp_path, files):
    X, y = sample(30, 5)
    table = pl.DataFrame(X).with_columns(y=y, row=np.arange(30))
    for k, part in enumerate(table.iter_slices(30 // files)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    monkeypatch.setattr(fold_moments, "_MOST_PRODUCTS", 1)
    path = truefit.lasso_path("y ~ .", tmp_path / "*.parquet", penalties=[0.1], folds="row")
    errors = [
        by_scikit_learn(X, y, np.ones(30), ~test, test, 0.1, standardize=True)
        for test in np.eye(30, dtype=bool)
    ]
    assert path.cv_error[0] == pytest.approx(np.mean(errors), rel=1e-7)
    with pytest.raises(truefit.Error, match="at most 20 folds"):
        truefit.cross_validate("y ~ .", tmp_path / "*.parquet", "row")


def test_seeded_folds_follow_no_period_of_the_rows():
    X, y = sample(700, 4)
    rows = next(iter(Seeded(7).marked(Local(lambda: [Rows(700, (), ())])).blocks()))
    assert np.bincount(rows.clusters[0][::7]).min() > 5
    first, other = (truefit.lasso_path(X, y, seed=seed).cv_error for seed in (0, 1))
    assert not np.allclose(first, other, rtol=1e-6)


@pytest.mark.parametrize("p", [6, 200])
def test_splits_need_not_partition_the_rows(p):
    X, y = sample(50, p)
    splits = [(np.arange(20), np.arange(20, 30)), (np.r_[0:35, 3, 3], np.arange(25, 50))]
    source = array_source(Arrays(X, y), read_responses(y))
    study = Validation(source, Form(True, False, False), Splits(splits))
    peer = ElasticNetCV(l1_ratio=0.8, alphas=[1, 0.2], cv=splits, tol=1e-13, max_iter=10**6)
    errors = study.held_out(Penalties.mixed([1, 0.2], 0.8)).errors
    np.testing.assert_allclose(errors, peer.fit(X, y).mse_path_.T, rtol=1e-7)


def test_rows_that_are_no_observations_take_no_place_in_a_fold(tmp_path):
    X, y = sample(60, 4)
    weights = 1.0 * (np.arange(60) % 7 > 0)
    table = pl.DataFrame(X, list("abcd")).with_columns(y=y, w=weights)
    table.with_columns(a=pl.when(pl.col("w") > 0).then("a")).drop("w").write_csv(tmp_path / "t.csv")
    expected = truefit.lasso_path(X[weights > 0], y[weights > 0], standardize=True).cv_error
    for path in (
        truefit.lasso_path(X, y, weights=weights, standardize=True),
        truefit.lasso_path("y ~ .", table, weights="w"),
        truefit.lasso_path("y ~ a + b + c + d", table, subset="w > 0"),
        truefit.lasso_path("y ~ .", tmp_path / "t.csv"),
    ):
        np.testing.assert_allclose(path.cv_error, expected, rtol=1e-9)
    labels = np.arange(60) % 3
    np.testing.assert_allclose(
        truefit.lasso_path("y ~ .", tmp_path / "t.csv", folds=labels).cv_error,
        truefit.lasso_path(X, y, weights=weights, standardize=True, folds=labels).cv_error,
        rtol=1e-9,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalties": [0.1, -1]}, "not negative, not -1"),
        ({"penalties": 0.1}, "a count, or a list"),
        ({"penalties": []}, "a count, or a list"),
        ({"l1_ratio": 1.5}, "from 0 to 1"),
        ({"folds": 1}, "2 or more"),
        ({"folds": None}, "a count"),
        ({"folds": 13}, "13 folds but only 12 observations"),
        ({"folds": [1] * 12}, "one fold"),
        ({"folds": [1, 2, 3]}, "folds has 3"),
        ({"folds": [1, 2] * 5 + [None, 1]}, "fold label at row 10 is missing"),
        ({"folds": "g"}, "only with a formula"),
        ({"folds": [1, 2] * 6, "seed": 1}, "seed"),
        ({"weights": [-1] * 12}, "weight at row 0"),
        ({"subset": "x > 1"}, "only go with a formula"),
        ({"alphas": 3}, "no option 'alphas'"),
    ],
)
@pytest.mark.parametrize("p", [4, 200])
def test_refusals(options, message, p):
    with pytest.raises(truefit.Error, match=message):
        truefit.lasso_path(*sample(12, p), **options)
