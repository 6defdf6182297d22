"""A kind of errors is one type, and none passes off rounding as a variance."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest

import truefit
from truefit.api import options
from truefit.inference.meat import Estimator
from truefit.inference.sandwich import Sandwich

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


class Sums(NamedTuple):
    matrix: np.ndarray


class Pairs(Sandwich):
    """Each even row is correlated with the next."""

    def blank(self, scores):
        return Sums(scores.blank())

    def add(self, scores, sums, rows, *, are_all):
        vectors, residuals = scores.vectors(rows)
        each = vectors * residuals[:, None]
        scores.add(sums.matrix, scores.term(each[::2] + each[1::2], 1.0))
        return sums

    def merge(self, scores, first, second):
        return Sums(scores.merged(first.matrix, second.matrix))

    def meat(self, scores, sums, source, response):
        return scores.meat(Estimator("pairs", "by pairs of rows", df=7, max_rank=1), sums.matrix)


def test_a_new_kind_needs_only_a_registration(monkeypatch, tmp_path):
    monkeypatch.setattr(options, "errors_named", lambda cov, is_clustered: cov)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    fit, design = truefit.fit(X, y, cov=Pairs()), np.c_[np.ones(40), X]
    changes = np.linalg.pinv(design) * (y - design @ np.linalg.lstsq(design, y)[0])
    changes = changes[:, ::2] + changes[:, 1::2]
    fit.save(tmp_path / "model.json")
    for each in fit, truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        np.testing.assert_allclose(each.vcov, changes @ changes.T)
        assert (each.cov, each.test("x0 = 0").df2) == ("pairs", 7)
        assert np.isnan(each.f.value)
        assert "by pairs of rows" in str(each.summary())


def panel(levels, size, signal=0.0, seed=0):
    rng, count = np.random.default_rng(seed), levels * size
    codes, x = np.arange(count) % levels, rng.normal(size=count)
    return {
        "g": [f"g{code:03}" for code in codes],
        "within": codes * 2 + (np.arange(count) < count // 2),
        "x": x,
        "year": 1990.0 + np.arange(count) // levels,
        "w": rng.uniform(0.5, 2, count),
        "y": signal * (x + codes) + rng.normal(size=count),
    }


@pytest.mark.parametrize(("levels", "size"), [(5, 20), (30, 6), (100, 12), (3, 40_000)])
@pytest.mark.parametrize("formula", ["y ~ g", "y ~ g * x", "y ~ g * year"])
@pytest.mark.parametrize(
    ("signal", "settings"),
    [(0, {}), (1e4, {}), (1, {"weights": "w"}), (1, {"cluster": ["g", "within"]})],
)
def test_terms_fitted_within_each_cluster(levels, size, formula, signal, settings):
    """Each cluster's scores sum to exactly zero, and so does the covariance."""
    data = panel(levels, size, signal)
    fit = truefit.lm(formula, data, **{"cluster": "g"} | settings)
    assert np.isnan([fit.se, fit.p, fit.vcov.diagonal()]).all()
    assert np.isnan([fit.f.p, fit.test("g[g001] = g[g002]").p]).all()
    assert np.isnan(fit.anova()["p"].to_numpy()).all()
    assert np.isnan(fit.predict_interval(data, "confidence")).all()
    assert "scores behind them cancel" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("levels", [5, 100])
def test_a_contrast_whose_scores_cancel(levels):
    """At each group's own mean of x, only its own rows tell its fitted value."""
    data = panel(levels, 20)
    fit = truefit.lm("y ~ g + x", data, cluster="g")
    means = data["x"].reshape(20, levels).mean(axis=0).tolist()
    assert np.isfinite(fit.se).all()
    assert np.isnan(fit.test(f"Intercept + {means[0]!r} * x = 0").p)
    limits = fit.predict_interval({"g": ["g001"] * 2, "x": [means[1], means[1] + 1]}, "confidence")
    assert np.isnan(limits[0]).all()
    np.testing.assert_allclose(np.diff(limits[1]), np.diff(fit.conf_int()[-1]))


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
def test_a_level_with_one_row_or_no_spread(cov):
    data = {"g": list("aaaabbbbcddd"), "y": [1, 2, 3, 6, 0.1, 0.7, 0.3, 0.2, 0.9, 0.3, 0.3, 0.3]}
    fit = truefit.lm("y ~ 0 + g", data, cov=cov)
    scale = {"HC0": 1, "HC1": 12 / 8, "HC2": 4 / 3, "HC3": 16 / 9}[cov]
    assert fit.se[0] == pytest.approx((14 * scale) ** 0.5 / 4)
    assert np.isnan(fit.p).tolist() == [False, False, True, True]


@pytest.mark.parametrize("settings", [{"cov": "HC1"}, {"cluster": np.arange(60) % 10}])
def test_a_perfect_fit_has_tiny_errors(settings):
    x = np.arange(60.0)
    for y in 2 * x + 1, 0.1 * x + 0.3:
        assert (truefit.fit(x, y, **settings).se < 1e-14).all()


@pytest.mark.parametrize("settings", [{"cov": "HC0"}, {"cov": "HC0", "cluster": "row"}])
def test_a_quiet_group_keeps_its_small_error(settings):
    noise = np.random.default_rng(0).normal(size=(2, 500)) * [[1], [1e-9]]
    data = {"g": ["a"] * 500 + ["b"] * 500, "y": noise.ravel(), "row": np.arange(1000)}
    scale = 1000 / 999 if "cluster" in settings else 1
    expected = np.sqrt(scale * noise.var(axis=1) / 500)
    np.testing.assert_allclose(truefit.lm("y ~ 0 + g", data, **settings).se, expected, rtol=1e-6)
