"""Saved models come back whole, hold no rows, and fail clearly when damaged."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from storage.saved import FITS, RNG, TABLE, assert_same

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", FITS)
def test_round_trip(name, tmp_path):
    fit, data = FITS[name]()
    fit.save(tmp_path / "model.json")
    assert_same(truefit.load(tmp_path / "model.json"), fit, data)


def test_what_other_programs_read(tmp_path):
    data = {"y": [3, 5, 7, 9], "x": [1, 2, 3, 4]}
    truefit.lm("y ~ x + I(2 * x)", data).save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    model = document["model"]
    assert (document["kind"], document["format"]) == ("truefit model", 2)
    assert document["sha256"] == hashlib.sha256(json.dumps(model).encode()).hexdigest()
    assert (model["names"], model["params"]) == (["Intercept", "x", "I(2 * x)"], [1, 2, None])
    assert model["formula"] == "y ~ x + I(2 * x)"


def test_a_file_holds_no_rows(tmp_path):
    sizes = []
    for count in 100, 100_000:
        x = RNG.normal(size=count)
        fit = truefit.Accumulator().add(x[:1], x[-1:]).add(x, x[::-1]).fit()
        assert not np.isin(
            np.ldexp(fit.solution.line.scaling.shifts, fit.solution.line.scaling.exponents), x
        ).any()
        fit.save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert sizes[1] < sizes[0] + 50 < 3000


def test_damaged_and_newer_files(tmp_path):
    text, path = (FIXTURES / "format-1-formula.json").read_text(), tmp_path / "model.json"
    for content, message in {
        text[:500]: "not whole JSON",
        "[" * 100_000: "not whole JSON",
        "": "not whole JSON",
        '{"a": 1}': "not a truefit model",
        text.replace('"nobs": 6', '"nobs": 7'): "checksum",
        text.replace('"format": 1', '"format": 3'): "newer truefit",
    }.items():
        path.write_text(content)
        with pytest.raises(truefit.DataError, match=message):
            truefit.load(path)
    os.truncate(path, 2**30 + 1)
    with pytest.raises(truefit.DataError, match="larger than the limit"):
        truefit.load(path)


def places(value):
    """Each container in a document, with a key or the first index."""
    for key in value if isinstance(value, dict) else range(len(value))[:1]:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("name", ["formula", "arrays", "descent"])
@pytest.mark.parametrize("version", [1, 2])
def test_an_edited_file_loads_or_is_refused(name, version, tmp_path):
    path, source = tmp_path / "model.json", FIXTURES / f"format-1-{name}.json"
    if version == 2 and name == "formula":
        truefit.lm("y ~ poly(x, 2) + g", TABLE, cluster="firm").save(source := path)
    elif version == 2:
        truefit.load(source).save(source := path)
    document = json.loads(source.read_text())
    for holder, key in list(places(document["model"])):
        right = holder[key]
        for wrong in None, -1, 10**400, "\ud800", [], {}, True, [9999], [[]]:
            holder[key] = wrong
            document["sha256"] = hashlib.sha256(json.dumps(document["model"]).encode()).hexdigest()
            path.write_text(json.dumps(document))
            try:
                assert len(truefit.load(path).params) in (2, 3, 5)
            except truefit.DataError as error:
                assert "is damaged" in str(error)
        holder[key] = right


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        FITS["positive"]()[0].save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
