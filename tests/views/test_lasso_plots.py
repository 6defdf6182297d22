"""The pictures of a lasso's path."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import truefit

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 9)) * np.arange(1, 10)
Y = 3 * X[:, 0] + rng.normal(size=80)


def test_both_panels_show_the_paths_own_numbers():
    path = truefit.lasso_path(dict(zip(["$_a$", *"bcdefghi"], X.T, strict=True)), Y, penalties=20)
    figure = path.plot()
    figure.savefig(io.BytesIO())
    slopes, errors = figure.axes
    np.testing.assert_allclose(slopes.lines[1].get_ydata(), path.params[::-1, 1] * X[:, 0].std())
    np.testing.assert_array_equal(errors.lines[0].get_ydata(), path.cv_error[::-1])
    marked = [line.get_xdata()[0] for line in errors.lines[1:]]
    assert marked == [path.best.lasso, path.one_se.lasso]
    assert figure.legends[0].get_texts()[0].get_text() == "$_a$"


@pytest.mark.parametrize("penalties", [[1e9], [0.0], [1.0, 0.0, 0.1]])
def test_odd_penalties_can_be_drawn(penalties):
    figure = truefit.lasso_path(X, Y, penalties=penalties).plot()
    figure.savefig(io.BytesIO())
    assert figure.axes[1].lines[0].get_xdata().tolist() == sorted(penalties)


def test_one_panel_goes_in_the_users_axes():
    path, figure = truefit.lasso_path(X, Y, penalties=5), Figure()
    assert path.plot("error", ax=figure.add_subplot()) is figure
    with pytest.raises(truefit.Error, match="kind='path'"):
        path.plot(ax=figure.axes[0])
