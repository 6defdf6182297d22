import io

import numpy as np
import polars as pl
import pytest
from many_fits import quietly

import truefit


@pytest.fixture(scope="module")
def data():
    rng, row = np.random.default_rng(0), np.arange(30_000)
    x, z, noise = rng.normal(size=(3, len(row)))
    day = np.datetime64("2000-01-01") + row // 10
    return pl.DataFrame({"x": x, "z": z, "y": 2 * x + noise, "row": row, "day": day})


def drawn(axes, gid):
    return [each for each in axes.get_children() if each.get_gid() == gid]


def texts(figure):
    figure.savefig(io.BytesIO(), format="svg")
    return " | ".join(each.get_text() for each in figure.findobj(lambda x: hasattr(x, "get_text")))


def test_a_series_is_drawn_in_the_order_of_time_within_its_band(data):
    fits = truefit.rolling("y ~ x + z", data[::100].reverse(), window=30, time="day")
    first, second = fits.plot(level=0.9).axes
    (line,), (band,) = drawn(second, "estimates"), drawn(second, "intervals")
    np.testing.assert_array_equal(line.get_ydata(), fits.params[::-1, 2])
    assert band.get_paths()[0].vertices[:, 1].max() == np.nanmax(fits.conf_int(0.9)[:, 2])
    assert first.get_ylabel() == "slope of x"


def test_a_long_series_keeps_its_extremes_in_few_points(data):
    fits = truefit.rolling("y ~ x", data, window=50, ridge=1)
    (line,) = drawn(fits.plot().axes[0], "estimates")
    assert len(line.get_ydata()) <= 1400
    assert np.nanmax(line.get_ydata()) == np.nanmax(fits.params[:, 1])


@pytest.mark.parametrize(("count", "words"), [(3, "row of the group"), (50, "median of 50 groups")])
def test_rolling_groups_are_lines_or_their_spread(data, count, words):
    fits = truefit.rolling("y ~ x", data.with_columns(g=pl.col("row") % count), window=50, by="g")
    figure = fits.plot()
    assert len(drawn(figure.axes[0], "estimates")) == (3 if count == 3 else 1)
    assert words in texts(figure)


def test_a_few_groups_are_named_literally(data):
    labels = pl.Series(["$\\frac$", "_b"] * 50 + ["alone"])
    fits = quietly(truefit.by_group, "y ~ x", data[:101].with_columns(g=labels), by="g")
    figure = fits.plot("x")
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    (points,) = drawn(figure.axes[0], "estimates")
    assert list(points.get_xdata()[:2]) == [fits.params[list(fits).index(x), 1] for x in names[:2]]
    assert "undetermined" in texts(figure)


@pytest.mark.parametrize("count", [100, 5000])
def test_many_groups_are_ranked(data, count):
    fits = truefit.by_group(data["x"], data["y"], by=data["row"] % count)
    figure = fits.plot()
    (line,) = drawn(figure.axes[0], "estimates")
    assert (np.diff(line.get_ydata()) >= 0).all()
    assert line.get_ydata()[-1] == fits.params[:, 1].max()
    assert f"greatest in group {fits.params[:, 1].argmax()}" in texts(figure)


def test_nothing_to_draw_and_unknown_names(data):
    for fits in (
        truefit.rolling("y ~ x", data[:5], window=9),
        quietly(truefit.by_group, "y ~ x", data[:500], by="row"),
    ):
        assert "No fit determines this." in texts(fits.plot())
    with pytest.raises(truefit.Error, match="no parameter 'w'"):
        fits.plot(["x", "w"])
