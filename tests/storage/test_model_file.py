"""Saved models come back whole, hold no rows, and fail clearly when damaged."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
RNG = np.random.default_rng(0)
TABLE = {
    "y": RNG.lognormal(size=60),
    "x": np.append(RNG.normal(size=59) + 1e6, np.nan),
    "w": RNG.uniform(1, 2, 60),
    "g": list("abç") * 20,
    "firm": np.arange(60) % 7,
}
X, Y = RNG.normal(size=(40, 140)), RNG.normal(size=(40, 2))

FITS = {
    "formula": lambda: (
        truefit.lm("log(y) ~ poly(x, 2) * g + I(2 * w) + w", TABLE, weights="w"),
        TABLE,
    ),
    "clustered": lambda: (truefit.lm("y ~ x", TABLE, cluster=["firm", "g"]), TABLE),
    "ridge": lambda: (truefit.lm("y ~ x + g", TABLE, ridge="auto"), TABLE),
    "positive": lambda: (truefit.fit(X[:, :5], Y[:, 0], positive=True), X[:, :5]),
    "second response": lambda: (
        truefit.fit_many(X[:, :3], Y, cov="HC3", intercept=False)[1],
        X[:, :3],
    ),
    "shortest": lambda: (truefit.fit(X, Y[:, 0]), X),
    "dual": lambda: (truefit.fit(X, Y[:, 0], solver="dual"), X),
    "iterative": lambda: (truefit.fit(X, Y[:, 0], solver="iterative"), X),
    "descent": lambda: (
        truefit.fit(X[:, :2], Y[:, 0], solver=truefit.GradientDescent(keep_path=True)),
        X[:, :2],
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_round_trip(name, tmp_path):
    fit, data = FITS[name]()
    fit.save(tmp_path / "model.json")
    loaded = truefit.load(tmp_path / "model.json")
    assert loaded.predict(data).tobytes() == fit.predict(data).tobytes()
    assert loaded.summary() == fit.summary()
    np.testing.assert_array_equal(loaded.history, fit.history)
    if fit.has_inference:
        np.testing.assert_array_equal(loaded.predict_interval(data), fit.predict_interval(data))
        assert loaded.anova().equals(fit.anova())


def test_format_1_still_opens():
    # The groups' means are 2, 11 and 21, each from two rows a distance of 1 away.
    fit = truefit.load(FIXTURES / "format-1-formula.json")
    assert fit.names == ["Intercept", "g[b]", "g[c]"]
    np.testing.assert_allclose([fit.params, fit.se], [[2, 9, 19], [1, 2**0.5, 2**0.5]])
    np.testing.assert_allclose(fit.predict({"g": ["c", "a"]}), [21, 2])
    assert fit.n_dropped == 1
    # y = 2, 4, 7, 9, 10, 11 on x = 1 to 6.
    fit = truefit.load(FIXTURES / "format-1-arrays.json")
    np.testing.assert_allclose(fit.predict([0, 7]), [2 / 3, 41 / 3])
    residuals = np.array([2, 4, 7, 9, 10, 11]) - 2 / 3 - 13 / 7 * np.arange(1, 7)
    assert fit.se[1] == pytest.approx(np.linalg.norm(residuals * (np.arange(1, 7) - 3.5)) / 17.5)
    fit = truefit.load(FIXTURES / "format-1-descent.json")
    np.testing.assert_allclose(
        [*fit.params, fit.history[49]], [0.465037481, 1.903906737, 0.210258692]
    )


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


@given(st.data(), st.sampled_from(["formula", "arrays", "descent"]))
def test_an_edited_file_loads_or_is_refused(tmp_path_factory, data, name):
    document = json.loads((FIXTURES / f"format-1-{name}.json").read_text())
    holder, key = document, "model"
    while (
        isinstance(part := holder[key], dict | list)
        and part
        and (key == "model" or data.draw(st.integers(0, 5)))
    ):
        holder, key = (
            part,
            data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part)))),
        )
    holder[key] = data.draw(st.sampled_from([None, -1, 10**30, "x", [], {}, True, [9999]]))
    document["sha256"] = hashlib.sha256(json.dumps(document["model"]).encode()).hexdigest()
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(document))
    try:
        assert len(truefit.load(path).params) in (1, 2, 3)
    except truefit.DataError as error:
        assert "is damaged" in str(error)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    path.write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        FITS["positive"]()[0].save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
