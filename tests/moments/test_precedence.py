"""In a formula, what a category reproduces is aliased, wherever it stands."""

import numpy as np
import pytest
from oracle import Exact

import truefit

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def panel(states=12, n=240):
    rng = np.random.default_rng(41)
    state, year = np.arange(n) % states, np.arange(n) // states % 4
    area, height = rng.lognormal(size=(2, states))[:, state]
    return {
        "y": rng.normal(size=n),
        "x": rng.normal(size=n),
        "t": rng.normal(size=n),
        "area": area,
        "height": height,
        "mixed": area + year**2 / 3,
        "policy": 1.0 * ((state > 3) & (year > 1)),
        "coastal": state < 4,
        "shore": 2.5 * (state < 4),
        "state": [f"s{each:03}" for each in state],
        "region": [f"r{each % 3}" for each in state],
        "year": [f"y{each}" for each in year],
    }


@pytest.mark.parametrize(
    ("whole", "reduced"),
    [
        ("area + x + state", "x + state"),
        ("x + area + height + state", "x + state"),
        ("poly(area, 3) + log(height) + state + x", "state + x"),
        ("0 + area + state + x", "0 + state + x"),
        ("shore + coastal + x", "coastal + x"),
        ("mixed + state + year", "state + year"),
        ("policy + state * year", "state * year"),
        ("area * height + state", "state"),
        ("area * t + state * t", "t + state + t:state"),
        ("I(area * t) + state:t", "state:t"),
        ("area * year + state", "year + state + area:year - area"),
        ("region + x + state", "x + state"),
        ("coastal + region + area + state", "state"),
        ("region * t + state * t", "t + state + t:state"),
    ],
)
def test_the_fit_is_that_without_the_reproduced_terms(whole, reduced):
    fit, expected = truefit.lm(f"y ~ {whole}", panel()), truefit.lm(f"y ~ {reduced}", panel())
    assert not any(name.startswith(("state", "t:state")) for name in fit.aliased)
    assert (fit.rank, fit.sigma) == (expected.rank, pytest.approx(expected.sigma, rel=1e-13))
    if not expected.aliased:
        is_kept = ~np.isnan(fit.params)
        np.testing.assert_allclose(fit.params[is_kept], expected.params, atol=1e-12)
        np.testing.assert_allclose(fit.se[is_kept], expected.se, rtol=1e-10)


def test_a_coarser_category_keeps_only_the_constant_that_it_stands_for():
    assert truefit.lm("y ~ 0 + region + state", panel()).aliased == ["region[r1]", "region[r2]"]


def test_a_coarser_category_gives_way_though_it_has_an_interaction():
    assert truefit.lm("y ~ region * year + state", panel()).aliased == ["region[r1]", "region[r2]"]


def test_categories_that_are_confounded_in_part_stay_in_order():
    table = {"y": np.arange(16.0) ** 2, "a": list("aabbccdd") * 2, "b": list("ppqqrrsstqtpvwwr")}
    assert truefit.lm("y ~ a + b", table).aliased == ["b[w]"]


@pytest.mark.parametrize(("states", "n"), [(12, 240), (40, 400), (150, 900), (12, 300_000)])
def test_any_size_and_a_saved_model(states, n, tmp_path):
    table = panel(states, n)
    fit = truefit.lm("y ~ area + region + x + state", table, cov="HC1")
    assert fit.aliased == ["area", "region[r1]", "region[r2]"]
    state, x, y = np.arange(n) % states, table["x"], table["y"]
    x, y = (each - (np.bincount(state, each) / np.bincount(state))[state] for each in (x, y))
    assert fit.slopes[3] == pytest.approx(x @ y / (x @ x), rel=1e-10)
    assert fit.vif()["area"] == fit.vif()["state"] == np.inf > 2 > fit.vif()["x"]
    fit.save(tmp_path / "model.json")
    loaded = truefit.load(tmp_path / "model.json")
    assert loaded.aliased == fit.aliased
    np.testing.assert_allclose(loaded.se, fit.se, rtol=1e-9)


def test_sequential_sums_of_squares_follow_the_formula():
    table = panel()
    X = np.c_[table["area"], table["x"], np.eye(12)[np.arange(240) % 12, 2:]]
    left = [float(Exact(X[:, :count], table["y"]).rss) for count in (0, 1, 2, 12)]
    found = truefit.lm("y ~ area + x + state", table).anova()
    assert found["df"].to_list() == [1, 1, 10, 227]
    np.testing.assert_allclose(found["sum_sq"], [*-np.diff(left), left[-1]], rtol=1e-10)


def test_a_region_s_number_beside_states(reference):
    with pytest.warns(truefit.CollinearityWarning, match="^'region' is .* columns of 'state'"):
        fit = truefit.lm("log(gsp) ~ region + unemp + state", reference / "applied/Produc.csv")
    assert fit.aliased == ["region"]
