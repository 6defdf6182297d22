"""A formula's curves and cell means, added-variable plots, and drawing in the user's axes."""

import io

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from views.drawn import collection, holds, legend, lines, points, texts

import truefit

r = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "x": r.uniform(1, 5, 90),
        "z": r.normal(size=90),
        "g": np.resize(list("abc"), 90),
        "h": r.random(90) < 0.5,
        "k": np.arange(90) // 9,
        "y": r.lognormal(size=90),
    }
)


def bands(figure):
    found = [each for each in figure.axes[0].collections if each.get_gid() == "band"]
    return [each.get_paths()[0].vertices for each in found]


def test_each_level_has_its_curve_and_band_over_its_own_rows():
    fit = truefit.lm("log(y) ~ ns(x, 3) * g + z", DATA, cov="HC1")
    figure = fit.plot(DATA)
    drawn = lines(figure, "fitted"), lines(figure, "rows"), bands(figure)
    for level, curve, cloud, band in zip("abc", *drawn, strict=True):
        own = DATA.filter(g=level)
        assert_allclose(cloud, own.select("x", pl.col("y").log()))
        assert curve[[0, -1], 0].tolist() == [own["x"].min(), own["x"].max()]
        grid = pl.DataFrame({"x": curve[:, 0]}).with_columns(g=pl.lit(level), z=DATA["z"].mean())
        assert_allclose(curve[:, 1], fit.predict(grid))
        for limit in fit.predict_interval(grid, "confidence")[7]:
            assert holds(band, [curve[7, 0], limit])
    assert [text.strip() for text in legend(figure)[1:4]] == ["g = a", "g = b", "g = c"]
    assert "z at its mean" in texts(figure) and figure.axes[0].get_ylabel() == "log(y)"


def test_categories_alone_give_cell_means_with_intervals():
    fit = truefit.lm("y ~ g * h", DATA)
    figure = fit.plot(DATA)
    cells = DATA.group_by("h", "g").agg(pl.col("y").mean()).sort("h", "g")
    assert_allclose(points(figure, "fitted")[:, 1], cells["y"])
    found = [each.get_segments() for each in figure.axes[0].collections]
    assert_allclose(np.concatenate(found)[:, :, 1], fit.predict_interval(cells, "confidence"))
    assert_allclose(np.sort(points(figure)[:, 1]), DATA["y"].sort())


def test_x_and_by_choose():
    fit = truefit.lm("y ~ x * z + cut(k, 2)", DATA)
    figure = fit.plot(DATA, x="z", by="x")
    held = np.quantile(DATA["x"], [0.1, 0.5, 0.9], method="inverted_cdf")
    slopes = [np.polyfit(*curve.T, 1)[0] for curve in lines(figure, "fitted")]
    assert_allclose(slopes, fit.params[2] + fit.params[4] * held)
    assert len(np.unique(points(fit.plot(DATA, x="k"), "fitted")[:, 1].round(9))) == 2
    means = fit.means("k", DATA)["estimate"]
    assert_allclose(points(fit.plot(DATA, x="cut(k, 2)"), "fitted")[:, 1], means)


@pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")
@pytest.mark.parametrize(
    ("right", "across"),
    [
        ("as.numeric(h) + x", "x"),
        ("I(k^2) + z + x | k", "z"),
        ("I(x > 2) + I(x > 3)", "x"),
        ("I(g == 'a') + I(g == 'b')", "row"),
        ("x + I(1 / (k - 4.5))", "row"),
    ],
)
def test_the_default_x_is_one_worth_seeing(right, across):
    assert truefit.lm(f"y ~ {right}", DATA).plot(DATA).axes[0].get_xlabel() == across


def test_many_levels_stay_legible():
    codes = np.r_[np.arange(600) % 200, [150] * 9]
    noise = np.random.default_rng(1).normal(size=(2, 609))
    data = {"g": [f"a very long name for the level {k:03}" for k in codes], "x": noise[0]}
    data["y"] = noise[1]
    figure = truefit.lm("y ~ x + g", data).plot(data)
    assert len(lines(figure, "fitted")) == 60 and not bands(figure)
    assert legend(figure)[-1] == "54 other levels" and legend(figure)[-2].strip().endswith("150")
    figure = truefit.lm("y ~ g", data).plot(data)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 50 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert "the 50 commonest of 200 levels" in texts(figure)


def test_many_rows_are_thinned_along_a_log_axis():
    x = np.random.default_rng(2).lognormal(0, 3, 200_000)
    data = {"x": x, "g": np.arange(len(x)) % 2 == 0, "y": np.log(x) + np.cos(np.arange(len(x)))}
    figure = truefit.lm("y ~ log(x) + g", data).plot(data)
    assert figure.axes[0].get_xscale() == "log" and legend(figure)[0].startswith("200,000")
    assert len(points(figure)) < 20_000 and (points(figure)[:, 0] < 0.01).sum() > 500


@pytest.mark.parametrize("options", [{"ridge": 3}, {"lasso": 0.001}, {"solver": "iterative"}])
def test_a_fit_without_errors_has_curves_and_no_band(options):
    fit = truefit.lm("y ~ x + h", DATA, **options)
    figure = fit.plot(DATA)
    x, y = lines(figure, "fitted")[1].T
    assert_allclose(y, fit.predict({"x": x, "h": [True] * len(x)}))
    assert not bands(figure)


def test_absorbed_effects_are_replaced_by_their_mean():
    fit = truefit.lm("y ~ x | k + g", DATA, cluster="k")
    figure, (slope,) = fit.plot(DATA), fit.slopes
    level = (DATA["y"] - slope * DATA["x"]).mean()
    assert_allclose(points(figure)[:, 1], level + slope * DATA["x"] + fit.residuals(DATA))
    x, y = points(figure, "fitted").T
    assert_allclose(y, level + slope * x)
    median = DATA["x"].sort()[44]
    for limit in fit.conf_int()[0]:
        assert holds(bands(figure)[0], [x[-1], level + slope * median + limit * (x[-1] - median)])


def test_an_added_variable_plot_is_of_two_regressions_on_the_others():
    fit = truefit.lm("y ~ x + z + g", DATA, weights="y")
    figure = fit.plot(DATA, kind="added_variable")
    assert [axes.get_xlabel() for axes in figure.axes] == ["x | others", "z | others"]
    expected = [truefit.lm(f"{x} ~ x + g", DATA, weights="y").residuals(DATA) for x in "zy"]
    assert_allclose(points(figure, panel=1), np.transpose(expected), atol=1e-12)
    assert_allclose(np.polyfit(*points(figure, "fitted", 1).T, 1)[0], fit.params[2])
    single = fit.plot(DATA, kind="added_variable", x="g[c]")
    ends = points(single, "fitted")[-1, 0] * np.c_[[1, 1], fit.conf_int()[4]]
    assert all(holds(collection(single, "band").get_paths()[0].vertices, end) for end in ends)


@pytest.mark.parametrize("kind", ["auto", "added_variable", "coefficients", "rows", "leverage"])
def test_ax_draws_the_same_in_the_users_figure(kind):
    data = DATA.rename({"x": "$x^$"}).with_columns(pl.col("g") + "_$\\oops$")
    fit, figure = truefit.lm("y ~ `$x^$` + g", data), Figure()
    other, axes = figure.subfigures(1, 1).subplots(1, 2)
    own = axes.text(0, 0, r"$\alpha$")
    assert fit.plot(data, kind=kind, ax=axes) is figure
    figure.savefig(io.BytesIO())  # which the names would break, were they taken for TeX
    assert own.get_parse_math() and not other.lines and not figure.legends
    for ours, alone in zip(axes.lines, fit.plot(data, kind=kind).axes[0].lines, strict=True):
        assert_allclose(ours.get_xydata(), alone.get_xydata())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + g", {"x": "w"}, "no column 'w'"),
        ("y ~ x + g", {"by": "h"}, "no column 'h'"),
        ("y ~ x + g", {"x": "g", "by": "g"}, "one variable twice"),
        ("y ~ x + g", {"x": 3}, "x must be a column's name"),
        ("y ~ g + factor(k)", {"x": "g", "by": "k"}, "Give it as x"),
        ("y ~ x", {"kind": "qq", "x": "x"}, "takes no x"),
        ("y ~ x", {"kind": "added_variable", "by": "x"}, "takes no by"),
        ("y ~ x", {"kind": "added_variable", "x": "w"}, "no slope or term named 'w'"),
        ("y ~ 1 | x ~ z", {"kind": "added_variable"}, "no penalty, constraint or instruments"),
        ("y ~ 1 | x ~ z", {"kind": "rates"}, "does not minimise"),
        ("y ~ x | g", {"x": "g"}, "absorbed effects depend on 'g'"),
        ("y ~ x", {"ax": "left"}, "ax must be one Matplotlib Axes"),
        ("y ~ x", {"kind": "diagnostics", "ax": Figure().subplots()}, "several panels"),
        ("y ~ x + z", {"kind": "plane", "ax": Figure().subplots()}, "projection='3d'"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm(formula, DATA).plot(DATA, **options)


def test_a_report_does_without_an_effect_that_cannot_be_drawn():
    assert "Normal Q-Q" in truefit.lm("y ~ x + I(1 / (k - 4.5))", DATA).report(DATA)
