"""What an editor shows of a fit, and what a likely slip on one is told."""

import copy
import typing

import numpy as np
import pytest

import truefit
from truefit.views import plots
from truefit.views.plots import kinds
from truefit.views.slips import _OURS

X, Y = [1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11]
TABLE = {"x": X, "y": Y}


@pytest.fixture(scope="module")
def fit():
    return truefit.lm("y ~ x", TABLE)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("coef_", "fit.slopes"),
        ("intercept_", "fit.intercept"),
        ("bse", "fit.se"),
        ("pvalues", "fit.p"),
        ("rsquared", "fit.r2"),
        ("resid", r"fit.residuals\(data\)"),
        ("fittedvalues", r"fit.predict\(data\)"),
        ("sumary", "'summary'"),
    ],
)
def test_other_libraries_attributes(fit, theirs, ours):
    with pytest.raises(AttributeError, match=ours):
        getattr(fit, theirs)


def test_every_pointer_leads_somewhere(fit):
    for theirs, ours in _OURS.items():
        assert not hasattr(fit, theirs)
        assert eval(f"fit.{ours.partition('(')[0]}") is not None


def test_a_fit_without_inference_still_says_why():
    with pytest.raises(truefit.Error, match="A ridge fit has no standard errors"):
        _ = truefit.fit(X, Y, ridge=1.0).se


def test_a_comparison_points_to_its_fits():
    runs = copy.deepcopy(truefit.compare(X, Y, ["direct"]))
    with pytest.raises(AttributeError, match=r"\.exact\.params"):
        _ = runs.params


@pytest.mark.parametrize("call", ["residuals", "diagnostics", "plot", "report"])
def test_calls_without_their_data(fit, call):
    with pytest.raises(truefit.Error, match=rf"holds no rows.*{call}\(data\)"):
        getattr(fit, call)()
    with pytest.raises(truefit.Error, match=rf"holds no rows.*{call}\(X, y\)"):
        getattr(truefit.fit(X, Y), call)(X)
    with pytest.raises(truefit.Error, match="all else by keyword"):
        getattr(fit, call)(TABLE, "qq")
    with pytest.raises(TypeError, match="by position"):
        getattr(fit, call)(data=TABLE)


def test_alpha_in_place_of_a_level(fit):
    for call in fit.conf_int, fit.table, lambda level: fit.predict_interval(TABLE, level=level):
        with pytest.raises(truefit.Error, match=r"not alpha.*give 0\.95\."):
            call(0.05)
    with pytest.raises(TypeError, match="Give level"):
        fit.predict_interval(TABLE, alpha=0.05)
    # On 4 degrees of freedom, t's upper quartile is 0.7407.
    np.testing.assert_allclose(fit.conf_int(0.5)[:, 1], fit.params + 0.7407 * fit.se, 1e-4)


def test_the_wrong_call(fit, tmp_path):
    figure, path = fit.plot(kind="coefficients"), tmp_path / "a.png"
    for message, call in [
        ("use fit.predict_interval", lambda: fit.predict(TABLE, interval="confidence")),
        ("use test", lambda: fit.f_test("x = 0")),
        ("use save_figure", lambda: plots.save_plot(figure, (), path)),
        ("use save_plot", lambda: plots.save_figure(fit, path)),
        ("as a tuple", lambda: plots.save_plot(fit, TABLE, path)),
        ("takes a Fit", lambda: plots.plot_rates(X, Y)),
    ]:
        with pytest.raises(truefit.Error, match=message):
            call()


def test_choices_are_literal_types():
    kind = typing.get_type_hints(truefit.Fit.predict_interval)["kind"]
    assert typing.get_args(kind) == ("prediction", "confidence")
    kind = typing.get_type_hints(plots.save_plot)["kind"]
    assert typing.get_args(kind) == plots.KINDS == ("auto", *kinds._DRAWINGS)
    for call in truefit.compare, truefit.Fit.summary, truefit.Fit.test, truefit.Comparison.summary:
        assert typing.get_type_hints(call)["return"].__doc__


def test_a_comparisons_heading_has_all_of_a_long_formula():
    names = [f"a_predictor_with_a_long_name_{k}" for k in range(5)]
    table = dict(zip(["y", *names], np.random.default_rng(0).normal(size=(6, 20)), strict=True))
    heading = truefit.compare("y ~ .", table, ["direct"]).summary().partition("\n\n")[0]
    assert all(name in heading for name in names)
