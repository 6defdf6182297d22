"""Numbers with a unit or flags are never taken for categories."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import truefit
from truefit import DataError


@pytest.fixture(params=["file", "dict"])
def store(request, save):
    def file(columns):
        return save(pl.DataFrame(columns).write_csv(separator="\t"))

    return file if request.param == "file" else dict


def on_a_line(cells, values):
    return {"x": cells, "y": [1.0 + 2 * value for value in values]}


@pytest.mark.parametrize(("absent", "flagged"), [(0.6, 0.1), (0.3, 0.25), (0, 0.9), (0.05, 0.1)])
@pytest.mark.parametrize("decimals", [0, 1])
def test_flags_are_refused_until_they_are_named(store, absent, flagged, decimals):
    generator = np.random.default_rng(3)
    values, draws = generator.normal(70, 20, 300).round(decimals), generator.random(300)
    cells = [
        ": " if draw < absent else f"{value:g} {'pe'[row % 2] * int(draw < absent + flagged)}"
        for row, (value, draw) in enumerate(zip(values, draws, strict=True))
    ]
    data = store(on_a_line(cells, values))
    with pytest.raises(DataError, match="is not a number"):
        truefit.lm("y ~ x", data)
    with pytest.raises(DataError, match=r"strip=\['e', 'p'\]"):
        truefit.lm("y ~ x", data, missing=[":"])
    fit = truefit.lm("y ~ x", data, missing=[":"], strip=["e", "p"])
    assert_allclose(fit.params, [1, 2])
    assert fit.nobs == np.sum(draws >= absent)


@pytest.mark.parametrize(
    "form", ["{} kg", "{} sq ft", "{} m2", "USD {}", "Rs. {}", "{}k", "{}°C", "{}元"]
)
def test_a_unit_is_refused_until_it_is_named(store, tmp_path, form):
    values = [50 + k % 40 for k in range(300)]
    data, unit = store(on_a_line(list(map(form.format, values)), values)), form.strip("{} ")
    with pytest.raises(DataError, match=rf"strip=\['{unit}'\].*factor"):
        truefit.lm("y ~ x", data)
    assert len(truefit.lm("y ~ factor(x)", data).params) == 40
    truefit.lm("y ~ x", data, strip=[unit]).save(tmp_path / "model.json")
    fit, new = truefit.load(tmp_path / "model.json"), {"x": [form.format(7), "8"], "k": [1, 1]}
    assert_allclose(fit.params, [1, 2])
    assert_allclose(fit.predict(store(new)), [15, 17])


def test_only_a_lone_number_with_a_word_may_be_a_footer(save):
    with pytest.raises(DataError, match=r"use factor\(\.\.\.\)\.$"):
        truefit.lm("y ~ x", save("x,y\n" + "".join(f"{k} kg,{k % 7}\n" for k in range(30))))
    rows = "".join(f"{k},{k % 7}\n" for k in range(30))
    with pytest.raises(DataError, match="rows=30 "):
        truefit.lm("y ~ x", save(f"x,y\n{rows}30 rows selected,\n"))


def test_a_unit_is_found_in_rows_sorted_by_size(store):
    values = [k // 1000 for k in range(12_000)]
    with pytest.raises(DataError, match="is not a number"):
        truefit.lm("y ~ x", store(on_a_line([f"{value} kg" for value in values], values)))


@pytest.mark.parametrize(
    "levels",
    [
        ["10 mg", "20 mg", "50 mg"],
        ["0 mg", "0.5 mg", "2.5 mg"],
        [f"Q{k}" for k in range(1, 20)],
        [f"1.{k} {name}" for k, name in enumerate("abcdefghijklmn")],
        [f"id_{k}" for k in range(30)],
        [f"Store {k}" for k in range(30)],
        [f"{k}-{k + 4}" for k in range(15, 90, 5)],
        ["1st", "2nd", "3rd", *(f"{k}th" for k in range(4, 15))],
        [f"{k}th" for k in range(4, 20)],
        [f"{k}th Ward" for k in range(4, 20)],
        [f"{k}s" for k in range(1880, 2030, 10)],
        [f"{k} Jan" for k in range(1, 32)],
        [f"{k} June" for k in range(1990, 2020)],
        [f"{k}{letter}" for k in range(1, 13) for letter in "AB"],
        [f"{k} {half}" for k in range(1, 13) for half in ("AM", "PM")],
    ],
)
def test_names_with_numbers_stay_categories(store, levels):
    data = on_a_line(levels * 3, [*range(len(levels))] * 3)
    fit = truefit.lm("y ~ x", store(data))
    assert len(fit.params) == len(levels)
    assert_allclose(fit.predict(data), data["y"])


def test_a_few_doses_are_numbers_once_their_unit_is_named(store):
    data = store(on_a_line(["10 mg", "20 mg", "50 mg"] * 3, [10, 20, 50] * 3))
    with pytest.raises(DataError, match=r"strip=\['mg'\]"):
        truefit.lm("y ~ log(x)", data)
    assert_allclose(truefit.lm("y ~ x", data, strip=["mg"]).params, [1, 2])
