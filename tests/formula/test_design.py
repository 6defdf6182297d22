import datetime as dt
import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from formula.designs import Rebatched, assert_summarises, design_of, predictors, weighted_rows

from truefit import DataError, FormulaError
from truefit.formula import cases, learn, sharing
from truefit.storage.fields import Fields
from truefit.storage.formula_design import formula_design_record as record_of
from truefit.storage.formula_design import read_formula_design
from truefit.tables import open_table

r = np.random.default_rng(5)
DATA = pl.DataFrame(
    {
        "y": r.normal(size=60),
        "x": np.where(r.random(60) < 0.1, np.nan, r.uniform(1, 9, 60)),
        "g": sorted(r.choice(list("abcd"), 60), reverse=True),
        "k": r.integers(9, 12, 60),
        "day": [dt.date(2020, 1, 1) + dt.timedelta(k) for k in range(60)],
        "w": r.integers(0, 4, 60),
    }
)
FORMULA = "y ~ g * poly(x, 2) + factor(k):g + log(x) + scale(day) + offset(k)"


@pytest.mark.parametrize("size", [1, 7, 60])
def test_any_batch_size_gives_the_same_design_and_moments(size):
    whole = design_of(FORMULA, DATA, weights="w")
    learnt = learn(FORMULA, Rebatched(DATA, size), weights="w")
    assert learnt.design.predictors == whole.predictors
    np.testing.assert_allclose(predictors(learnt.design, DATA), predictors(whole, DATA), atol=1e-13)
    assert learnt.moments.nobs == len(DATA.drop_nans().filter(pl.col("w") > 0))
    assert_summarises(learnt, DATA)


def test_pieces_on_threads_give_the_same_design_and_keep_their_places(monkeypatch):
    formula = "y ~ poly(x, 2) * log(k) + scale(day)"
    whole = learn(formula, open_table(DATA), weights="w")
    monkeypatch.setattr(sharing, "PIECE_ROWS", 32)
    learnt = learn(formula, open_table(DATA), weights="w")
    assert learnt.dropped == (DATA["x"].is_nan().sum(), {"x": DATA["x"].is_nan().sum()})
    found, expected = (predictors(each.design, DATA) for each in (learnt, whole))
    np.testing.assert_allclose(found, expected, atol=1e-13)
    assert_summarises(learnt, DATA)
    with pytest.raises(DataError, match="row 59"):
        design_of("y ~ log(x)", {"y": np.ones(60), "x": np.arange(59.0, -1, -1)})


def test_a_file_gives_what_its_frame_does(tmp_path):
    DATA.write_csv(tmp_path / "data.csv")
    assert record_of(design_of(FORMULA, tmp_path / "data.csv")) == record_of(
        design_of(FORMULA, DATA)
    )


def test_wide_blocks_are_cut_and_keep_their_places(monkeypatch):
    monkeypatch.setattr(cases, "_MOST_MADE_VALUES", 1)
    data = {"y": np.ones(600), "x": np.arange(599.0, -1, -1)}
    found = design_of("y ~ I(2 * x)", data).read((data,), observed=True)
    assert [rows.count for rows in found] == [256, 256, 88]
    with pytest.raises(DataError, match="row 599"):
        design_of("y ~ log(x)", data)


def test_dropped_rows_are_counted_by_variable():
    data = {
        "y": [1, None, 3, 4, 5, 6],
        "x": [1, np.nan, np.nan, 2, 3, 5],
        "unused": [None, 1, 1, 1, 1, None],
        "firm": ["a", "a", "b", None, "b", "a"],
    }
    learnt = learn("y ~ x", Rebatched(data, 2), cluster=["firm"])
    assert learnt.dropped == (3, {"y": 1, "x": 2, "firm": 1})
    assert [rows.count for rows in learnt.design.read((data,), observed=True)] == [3]


def test_prediction_keeps_track_of_every_input_row():
    design = design_of(FORMULA, DATA, weights="w")
    new = DATA.drop_nans().head(3).select(design.variables).with_columns(x=pl.Series([2, None, 3]))
    found = list(design.read((Rebatched(new, 1),), observed=False))
    assert [rows.count for rows in found] == [1, 0, 1]
    assert found[1].kept.tolist() == [False]
    assert predictors(design_of("y ~ 1", DATA), {"other": [1, None]}).shape == (2, 0)


@pytest.mark.parametrize(
    ("data", "observed", "message"),
    [
        ({"X": [1]}, False, "no column 'x'. Did you mean 'X'"),
        ({"x": ["high"]}, False, "'x', 'high' at row 0 is not a number"),
        ({"x": [1, np.inf]}, False, "'x' is infinite in row 1"),
        ({"x": [1], "y": [1]}, True, "no column 'w'"),
        ({"x": [1], "y": [1], "w": [-2]}, True, "'w' is -2 in row 0"),
    ],
)
def test_unsuitable_new_data(data, observed, message):
    with pytest.raises(DataError, match=message):
        list(design_of("y ~ x", DATA, weights="w").read((data,), observed=observed))


def test_unsuitable_data_to_learn_from():
    with pytest.raises(DataError, match="no rows to fit: 'x' is missing in 2"):
        design_of("y ~ scale(x)", {"y": [1, 2], "x": [None, None]})
    with pytest.raises(DataError, match="no rows to fit"):
        design_of("y ~ .", DATA.clear())
    with pytest.raises(FormulaError, match="no column 'W'. Did you mean 'w'"):
        design_of("y ~ x", DATA, weights="W")
    with pytest.raises(FormulaError, match="'g' is not"):
        design_of("y ~ x", DATA, frequencies="g")


@pytest.mark.parametrize("formula", [FORMULA, "scale(y) ~ k:x + .", "y ~ 1"])
def test_a_loaded_design_gives_the_same_bits(formula):
    design = design_of(formula, DATA, frequencies="w", cluster=["g"])
    record = json.loads(json.dumps(record_of(design), allow_nan=False))
    for loaded in (read_formula_design(Fields(record)), pickle.loads(pickle.dumps(design))):
        assert (record_of(loaded), loaded.formula) == (record_of(design), design.formula)
        assert weighted_rows(loaded, DATA).tobytes() == weighted_rows(design, DATA).tobytes()


def least_squares(design, data, columns=slice(None)):
    rows = weighted_rows(design, data)[:, int(not design.intercept) :]
    return np.linalg.lstsq(rows[:, :-1][:, columns], rows[:, -1])[0]


@pytest.mark.parametrize("spelling", ["r_formula", "py_formula"])
def test_models_of_r(reference, spelling):
    for model in json.loads((reference / "r/answers.json").read_text())["models"]:
        path = reference / "r" / model["data"]
        learnt = learn(model[spelling], open_table(path), weights=model["weights"])
        design = learnt.design
        names = [re.sub(r"[][]", "", name).replace("C(", "factor(") for name in design.predictors]
        assert ["(Intercept)"] * design.intercept + names == model["terms"]
        assert learnt.moments.nobs == model["nobs"]
        assert_summarises(learnt, path)

        expected = np.array(model["coef"], dtype=float)
        estimable = ~np.isnan(expected)
        found = least_squares(design, path, estimable)
        np.testing.assert_allclose(found, expected[estimable], rtol=1e-10)
        new = predictors(design, model["predict"]["newdata"])
        new = np.c_[np.ones((len(new), int(design.intercept))), new]
        np.testing.assert_allclose(new[:, estimable] @ found, model["predict"]["fit"], rtol=1e-10)


def test_dot_on_a_real_file_with_free_text(reference):
    models = json.loads((reference / "real/answers.json").read_text())["models"]
    (model,) = (model for model in models if model["file"] == "Auto.csv")
    design = design_of("mpg ~ .", reference / "real/Auto.csv")
    assert "'name'" in design.notes[0]
    assert list(design.predictors) == model["columns"][1:-1]
    design = design_of("mpg ~ horsepower", reference / "real/Auto.csv")
    found = least_squares(design, reference / "real/Auto.csv")
    np.testing.assert_allclose(found, model["coef"], rtol=1e-9)
