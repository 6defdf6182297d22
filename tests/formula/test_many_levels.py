import json
import pickle

import numpy as np
import polars as pl
import pytest
from formula.designs import Rebatched, assert_summarises, design_of

from truefit import DataError, FormulaError
from truefit.formula import learn, passes, screening
from truefit.storage.fields import Fields
from truefit.storage.formula_design import formula_design_record, read_formula_design
from truefit.tables import open_table


def customers(levels, repeats, is_sorted=False):
    codes = np.repeat(np.arange(levels), repeats)
    codes = codes if is_sorted else np.random.default_rng(0).permutation(codes)
    return pl.DataFrame({"y": codes % 7, "x": codes % 5, "g": "c" + pl.Series(codes).cast(str)})


@pytest.mark.parametrize("is_sorted", [False, True])
def test_levels_that_repeat_are_fitted_only_when_named(is_sorted):
    data = customers(50_000, 2, is_sorted)
    for formula in "y ~ x + g", "y ~ . + g":
        design, moments, *_ = learn(formula, open_table(data))
        assert (len(design.predictors), moments, design.notes) == (50_000, None, ())
    design, moments, *_ = learn("y ~ .", open_table(data))
    assert (design.formula, moments.nobs) == ("y ~ x", 100_000)
    assert design.notes[0].startswith("'.' leaves out 'g', for holding text with over 4,096")


def test_an_identifier_is_refused_however_long(monkeypatch):
    with pytest.raises(FormulaError, match="differs in most rows"):
        design_of("y ~ g", customers(50_000, 1))
    monkeypatch.setattr(screening, "MAX_TEXT_LEVELS", 10_000)
    with pytest.raises(FormulaError, match="over 10,000 values"):
        design_of("y ~ g", customers(50_000, 1))


def test_dot_says_when_its_columns_add_up_to_many():
    data = customers(3000, 3, True).with_columns(h=pl.col("g").reverse())
    assert design_of("y ~ .", data).notes == (
        "With '.' there are 5,999 columns, 2,999 of them for 'g'.",
    )


def test_no_moments_are_begun_while_levels_pour_in(monkeypatch):
    monkeypatch.setattr(passes, "batch_moments", None)
    assert learn("y ~ g", Rebatched(customers(9000, 4, True), 8000)).moments is None


def test_moments_that_were_put_off_are_summed_later():
    data = customers(1100, 2, True)
    table = Rebatched(data)
    assert_summarises(learn("y ~ g", table), data)
    assert table.passes == 2


def test_crossed_levels_are_refused_early():
    data = {"y": np.arange(5000), "g": np.arange(5000), "h": np.arange(5000)}
    with pytest.raises(FormulaError, match=r"5,000,000 columns. The term .* makes 25,000,000"):
        design_of("y ~ factor(g):factor(h)", data)


def test_a_large_design_survives_saving_and_keeps_messages_short():
    design = design_of("y ~ x + g", customers(30_000, 2))
    saved = read_formula_design(Fields(json.loads(json.dumps(formula_design_record(design)))))
    for copy in saved, pickle.loads(pickle.dumps(design)):
        assert (copy.predictors, copy.terms) == (design.predictors, design.terms)
    with pytest.raises(DataError, match="Did you mean 'c7'"):
        next(design.read(({"x": [1], "g": ["C7"]},), observed=False))
    with pytest.raises(DataError, match="and 29,992 more") as raised:
        next(design.read(({"x": [1], "g": ["new"]},), observed=False))
    assert len(str(raised.value)) < 250
