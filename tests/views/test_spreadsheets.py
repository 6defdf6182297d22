import polars as pl
import pytest

from truefit.views.spreadsheets import as_text_cell, as_text_cells


@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", "\tx", "\rx", "  =1", "＝1"])
def test_a_formula_gets_an_apostrophe(text):
    assert as_text_cell(text) == "'" + text


def test_other_text_and_missing_values_stay():
    labels = pl.Series("*", ["a=b", None, "", "x - y"], pl.Categorical)
    assert as_text_cells(labels).equals(labels.cast(pl.String), check_names=True)
