"""Summaries and pictures of models with long categories, aliased columns and odd names."""

import io
import sys

import numpy as np
import pytest
from views.drawn import lines, points, texts

import truefit


@pytest.fixture(scope="module")
def long():
    rng = np.random.default_rng(40)
    a, b, y = rng.normal(size=(3, 2000))
    table = {"a": a, "b": b, "y": y, "g": np.arange(2000) % 500, "h": rng.integers(0, 8, 2000)}
    return truefit.lm("y ~ a:b + factor(g) + factor(h)", table), table


def test_the_summary_collapses_a_long_category_and_shows_every_other_term(long):
    fit, _ = long
    summary = fit.summary()
    assert "... 496 more of factor(g)" in summary and summary.count("\nfactor(g)[") == 3
    assert summary.count("\nfactor(h)[") == 7
    row = next(line for line in summary.splitlines() if line.startswith("a:b"))
    assert float(row.split()[1]) == pytest.approx(fit.params[fit.names.index("a:b")], rel=1e-5)


def test_so_does_a_comparison():
    rng = np.random.default_rng(1)
    a, b, y = rng.normal(size=(3, 700))
    table = {"a": a, "b": b, "y": y, "g": np.arange(700) % 70}
    summary = truefit.compare("y ~ a:b + factor(g)", table).summary()
    assert "... 66 more of factor(g)" in summary and "\na:b " in summary


def test_so_does_the_plot(long):
    fit, _ = long
    figure = fit.plot(kind="coefficients")
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert labels == [*fit.names[500:], "factor(g)"] and labels[-2] == "a:b"
    assert np.array_equal(points(figure, "estimates")[:, 0], fit.params[500:])
    assert np.array_equal(points(figure, "collapsed")[:, 0], np.sort(fit.params[1:500]))


@pytest.mark.parametrize("encoding", ["gbk", "cp1251", "ascii"])
def test_a_summary_prints_in_any_encoding(encoding, long, monkeypatch):
    table = {"y": [1, 3, 2, 5], "größe₂": [1, 2, 3, 4]}
    long[0].summary().encode("ascii")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), encoding))
    fit = truefit.lm("y ~ größe₂", table)
    print(fit.summary(), fit, truefit.compare("y ~ größe₂", table).summary(), flush=True)
    assert b"R-squared: 0.691429" in out.buffer.getvalue() and b"\\u2082" in out.buffer.getvalue()


def test_an_iterative_summary_says_what_is_known_of_its_digits():
    rng = np.random.default_rng(0)
    fit = truefit.fit(rng.normal(size=(50, 3)), rng.normal(size=50), solver="iterative")
    known = "not known" if np.isnan(fit.digits) else f"about {int(fit.digits)}"
    assert f"Correct digits: {known}" in fit.summary()


def test_a_curve_is_drawn_only_where_it_is_determined():
    table = {"x": [1, 1, 4, 4], "y": [1, 3, 6, 8]}
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.lm("y ~ x + I(x^2)", table)
    with pytest.warns(truefit.CollinearityWarning, match="do not determine") as caught:
        figure = fit.plot(table)
    np.testing.assert_allclose(points(figure, "fitted"), [[1, 2], [4, 7]])
    assert len(caught) == 1 and "95% interval for the mean" in texts(figure)


def test_collinear_predictors_have_a_line_and_no_plane():
    x = np.arange(6.0)
    table = {"x": x, "z": 2 * x, "y": 1 + x}
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.lm("y ~ x + z", table)
    np.testing.assert_allclose(points(fit.plot(table), "fitted")[:, 1], 1 + x)
    with pytest.warns(truefit.CollinearityWarning, match="do not determine"):
        (drawn,) = lines(fit.plot(table, kind="plane"), "fitted")
    np.testing.assert_allclose(drawn, np.c_[x, 2 * x, 1 + x])
    other = table | {"z": np.where(x < 2, 9, 2 * x)}
    for kind in "rows", "observed", "residuals":
        with pytest.warns(truefit.CollinearityWarning, match="do not determine"):
            figure = fit.plot(other, kind=kind)
        assert len(points(figure, "fitted" if kind == "rows" else "rows")) == 4
