"""`cross_validate`, against a fit on each training set."""

import io

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import truefit

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(rng.normal(size=(120, 3)), ["a", "b", "e"]).select(
    "a",
    b=pl.when(pl.col("b") < 1).then("b"),
    g=rng.choice(list("pqr"), 120),
    w=rng.uniform(1, 3, 120),
    fold=np.arange(120) % 4,
    y=1e6 + pl.col("a") + pl.col("b") + pl.col("e"),
)
FORMULAS = ["y ~ 1", "y ~ a + I(a^2)", "y ~ a * g + b", "y ~ a + offset(b)"]


@pytest.mark.parametrize("options", [{}, {"ridge": 0.0, "positive": True}, {"lasso": 0.1}])
def test_every_model_has_the_same_rows_and_folds(options):
    complete, expected = TABLE.drop_nulls(), []
    for formula in FORMULAS:
        squares = 0.0
        for test in complete.partition_by("fold"):
            train = complete.filter(pl.col("fold") != test["fold"][0])
            fit = truefit.lm(formula, train, weights="w", **options)
            squares += fit.residuals(test) ** 2 @ test["w"].to_numpy()
        expected.append(squares / complete["w"].sum())
    for folds in "fold", TABLE["fold"]:
        found = truefit.cross_validate(FORMULAS, TABLE, folds, weights="w", **options)
        np.testing.assert_allclose(found["cv_error"], expected, rtol=1e-9)
        assert found["formula"].to_list() == FORMULAS and set(found["nobs"]) == {len(complete)}


def test_seeded_folds_are_those_of_the_shared_rows_on_any_route():
    expected = truefit.cross_validate(FORMULAS, TABLE.drop_nulls())
    stream = io.BytesIO(TABLE.write_csv().encode())
    for data in TABLE, stream, dd.from_pandas(TABLE.to_pandas(), npartitions=3):
        found = truefit.cross_validate(FORMULAS, data)
        np.testing.assert_allclose(found["cv_error", "cv_se"], expected["cv_error", "cv_se"])


def test_a_fold_for_each_row_gives_the_press_statistic():
    rows = truefit.lm("y ~ a + g", TABLE).diagnostics(TABLE)
    press = ((rows["residual"] / (1 - rows["leverage"])) ** 2).mean()
    found = truefit.cross_validate("y ~ a + g", TABLE, folds=120)
    assert found["cv_error"].item() == pytest.approx(press, rel=1e-9)


def test_lags_cost_every_model_the_same_rows():
    found = truefit.cross_validate(["y ~ a", "y ~ a + lag(a, 1:3)"], TABLE)
    assert found["nobs"].to_list() == [117, 117]
    assert found["cv_error"][0] == pytest.approx(truefit.cross_validate("y ~ a", TABLE[3:])[0, 1])


def test_a_level_in_one_fold_has_no_prediction_but_a_redundant_column_is_harmless():
    table = TABLE.with_columns(
        g=pl.when(pl.col("a") == TABLE["a"][7]).then(pl.lit("z")).otherwise("g")
    )
    with pytest.warns(truefit.CollinearityWarning, match=r"'y ~ g' is NaN.*'g\[z\]'"):
        errors = truefit.cross_validate(["y ~ g", "y ~ a", "y ~ a + I(2 * a)"], table)["cv_error"]
    assert np.isnan(errors[0]) and errors[1] == pytest.approx(errors[2])
    with pytest.warns(truefit.CollinearityWarning):
        assert np.isnan(truefit.cross_validate("y ~ g", table, positive=True)["cv_error"][0])
    assert np.isfinite(truefit.cross_validate("y ~ g", table, ridge=1.0)["cv_error"][0])


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ a", "log(y) ~ a"], {}, "different scales"),
        ([], {}, "a formula or a list"),
        ("y ~ a", {"folds": 121}, "121 folds but only 120"),
        ("y ~ a", {"folds": "flod"}, "'fold'"),
        ("y ~ a", {"lasso": "auto"}, "lasso_path"),
    ],
)
def test_refusals(formulas, options, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.cross_validate(formulas, TABLE, **options)
