"""Stata, SPSS and SAS files."""

import gzip
import io
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest

import truefit
from truefit import DataError
from truefit.tables import open_table
from truefit.tables.files import readstat

pyreadstat = pytest.importorskip("pyreadstat")

SURVEY = pd.DataFrame(
    {
        "size": [30.0, 1, 2, 30, 1, 2, np.nan, 1],
        "age": [20.0, 35, 99, 41, 28, 52, 30, 64],
        "y": [9.0, 1, 4, 11, 2, 6, 0, 3],
    }
)
LABELS = {"size": {1: "small", 2: "medium", 30: "large", 40: "huge"}, "age": {99: "refused"}}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(readstat, "_CHUNK_CELLS", 6)


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    def labelled(frame=SURVEY, labels=LABELS):
        write = vars(pyreadstat)[f"write_{request.param}"]
        write(frame, path := tmp_path / "survey", variable_value_labels=labels)
        return path

    return labelled


@pytest.mark.parametrize("form", ["dta", "sav", "por", "xport"])
def test_each_format_is_known_by_its_content(read, save, tmp_path, form):
    days = [None, None, date(2024, 1, 3), date(1950, 2, 1)]
    columns = {"X": [None, 1.5, 2, 4], "G": ["u", None, "v", "u"], "DAY": days}
    vars(pyreadstat)[f"write_{form}"](pd.DataFrame(columns).fillna({"G": ""}), tmp_path / "a")
    content = (tmp_path / "a").read_bytes()
    for data in tmp_path / "a", io.BytesIO(content), save(gzip.compress(content)):
        assert read(data) == columns
    assert read([tmp_path / "a"] * 2, rows=3)["X"] == [None, 1.5, 2] * 2


def test_a_fully_labelled_column_is_a_category_in_the_order_of_its_codes(labelled):
    fit = truefit.lm("y ~ size", labelled())
    assert fit.names == ["Intercept", "size[medium]", "size[large]"]
    assert (fit.params, fit.n_dropped) == (pytest.approx([2, 3, 8]), 1)
    assert fit.predict({"size": ["large"]}) == pytest.approx([10])


def test_a_labelled_column_is_its_codes_where_the_formula_computes_with_it(labelled, tmp_path):
    path, known = labelled(), SURVEY.dropna()
    line = np.polyfit(known["size"], known["y"], 1)
    truefit.lm("y ~ as.numeric(size)", path).save(tmp_path / "model.json")
    fit = truefit.load(tmp_path / "model.json")
    assert "codes were used" in fit.summary()
    np.testing.assert_allclose(fit.predict(path), np.polyval(line, SURVEY["size"]))
    for new in ["huge", "small"], [40, 1]:
        np.testing.assert_allclose(fit.predict({"size": new}), np.polyval(line, [40, 1]))
    with pytest.raises(DataError, match="'vast' at row 0"):
        fit.predict({"size": ["vast"]})
    assert truefit.lm("size ~ y", path, missing=["large"]).nobs == 5


def test_files_that_use_different_codes_share_their_order(labelled, save):
    first = save(labelled(SURVEY[SURVEY["size"] > 1]).read_bytes())
    fit = truefit.lm("y ~ size", [first, labelled(SURVEY[SURVEY["size"] == 1])])
    assert fit.names == ["Intercept", "size[medium]", "size[large]"]


def test_a_partly_labelled_column_stays_numbers(labelled):
    fit = truefit.lm("y ~ age", labelled())
    assert fit.params == pytest.approx(np.polyfit(SURVEY["age"], SURVEY["y"], 1)[::-1])
    assert "99: refused" in " ".join(fit.summary().split())
    assert truefit.lm("y ~ age", labelled(), missing=[99]).nobs == 7


def test_one_late_code_without_a_label_settles_it(labelled):
    path = labelled(SURVEY.assign(size=[1.0] * 7 + [3]))
    assert open_table(path).kinds["size"] == "number"
    assert open_table(path, missing=[3]).kinds["size"] == "text"


def test_codes_with_one_label_stay_apart(read, labelled):
    path = labelled(labels={"size": {1: "some", 2: "some", 30: "many"}})
    assert read(path)["size"][:3] == ["many", "some (1)", "some (2)"]


def test_the_missing_values_that_an_spss_file_declares(tmp_path):
    pyreadstat.write_sav(SURVEY, path := tmp_path / "a.sav", missing_ranges={"age": [99]})
    assert truefit.lm("y ~ age", path).n_dropped == 1


def test_stata_floats_are_known_to_be_rounded(tmp_path):
    x = np.random.default_rng(0).normal(size=50)
    frame = pd.DataFrame({"a": x, "b": 3.3 * x, "y": x**2}).astype("f4")
    frame.to_stata(path := tmp_path / "a.dta", write_index=False)
    with pytest.warns(truefit.CollinearityWarning, match="'b'"):
        truefit.lm("y ~ a + b", path)


def test_a_file_that_is_cut_short_is_refused(labelled, save):
    content = labelled(pd.concat([SURVEY] * 20)).read_bytes()
    with pytest.raises(DataError, match="Cannot read .* as a S"):
        truefit.lm("y ~ age", save(content[:-700]))


def test_without_the_extra_the_error_names_the_format_and_the_command(labelled, monkeypatch):
    path = labelled()
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"(Stata|SPSS) file.*pip install 'truefit\[readstat\]'"):
        open_table(path)
