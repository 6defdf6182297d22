"""Loss curves, paths on the loss's contours, and their animations."""

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from PIL import Image, ImageSequence
from views.drawn import legend, lines, points, texts

import truefit
from truefit.views.plots import plot_rates, save_figure, save_plot

X, Y = np.arange(1.0, 7.0), np.array([2.0, 4, 7, 9, 10, 11])
DESIGN = np.c_[np.ones(6), X]


def textbook(epochs=50, **settings):
    return truefit.GradientDescent(learning_rate=0.01, epochs=epochs, tol=0, **settings)


def by_hand(rate, epochs):
    path = [np.zeros(2)]
    for _ in range(epochs):
        path.append(path[-1] - rate * DESIGN.T @ (DESIGN @ path[-1] - Y) / 6)
    return np.array(path)


def contours(figure):
    (drawn,) = (c for c in figure.axes[0].findobj(ContourSet) if not c.filled)
    return zip(drawn.levels, (path.vertices for path in drawn.get_paths()), strict=True)


def test_loss_curve_needs_no_data():
    curve = points(truefit.fit(X, Y, solver=textbook()).plot(), "track")
    assert_allclose(curve[[0, 49]], [[1, 21.885067361], [50, 0.210258692]])


def test_losses_after_each_step_lie_behind_the_curve():
    solver = textbook(2, batch_size=3, shuffle=False, keep_step_losses=True)
    steps = points(truefit.fit(X, Y, solver=solver).plot(kind="loss"))
    first = 0.01 * DESIGN[:3].T @ Y[:3] / 3
    assert_allclose(steps[:, 0], [0.5, 1, 1.5, 2])
    assert_allclose(steps[0, 1], np.mean((DESIGN @ first - Y) ** 2) / 2)


def test_a_comparison_shows_the_direct_loss_as_a_level():
    figure = truefit.compare(X, Y, ["direct", "bgd"]).plot(kind="loss")
    assert legend(figure) == ["direct", "bgd"]
    assert_allclose(figure.axes[0].lines[0].get_ydata(), 13 / 63)


def test_a_long_run_keeps_its_ends():
    curve = points(truefit.fit(X, Y, solver=textbook(20_000)).plot(kind="loss"), "track")
    assert len(curve) < 2100
    assert_allclose(curve[[0, -1]], [[1, 21.885067361], [20_000, 13 / 63]])


def test_path_lies_on_true_contours():
    figure = truefit.fit(X, Y, solver=textbook(keep_path=True)).plot(X, Y, kind="path")
    assert_allclose(points(figure, "track"), by_hand(0.01, 50), atol=1e-12)
    assert_allclose(points(figure, "least"), [[2 / 3, 13 / 7]])
    for level, ring in contours(figure):
        assert_allclose(np.mean((ring @ DESIGN.T - Y) ** 2, axis=1) / 2, 13 / 63 + level)


@pytest.mark.parametrize("intercept", [True, False])
def test_with_more_parameters_contours_are_of_the_least_that_the_others_reach(intercept):
    random = np.random.default_rng(0)
    x, w = random.normal(2, 1, (30, 3)) * [1, 1e3, 1e-2], random.uniform(1, 9, 30)
    y = x @ [5, 0, 300] + random.normal(size=30)
    solver = truefit.GradientDescent(keep_path=True)
    fit = truefit.fit(x, y, solver=solver, weights=w, ridge=1e-3, intercept=intercept)
    figure = fit.plot(x, y, kind="path", weights=w)
    pair = [
        fit.names.index(name) for name in (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel())
    ]
    assert [fit.names[k] for k in pair] == ["x0", "x2"] or not intercept

    # The penalty as three further rows.
    design = np.vstack([np.c_[np.ones(30), x] * w[:, None] ** 0.5, np.eye(4)[1:] * 1e-3**0.5])
    design, target = design[:, 1 - intercept :], np.r_[y * w**0.5, 0, 0, 0]
    least = np.linalg.lstsq(design, target)[1][0]
    for level, ring in contours(figure):
        left = target[:, None] - design[:, pair] @ ring.T
        squares = np.linalg.lstsq(np.delete(design, pair, axis=1), left)[1]
        assert_allclose((squares - least) / (2 * w.sum()), level, rtol=1e-6)


def test_a_diverged_run_is_drawn_in_every_picture_of_a_comparison():
    runs = truefit.compare(X, Y, ["bgd"], learning_rate=0.14, epochs=200, keep_path=True)
    path = points(runs.plot(X, Y, kind="path"), "track")
    assert len(path) > 3
    assert_allclose(path, by_hand(0.14, len(path) - 1))
    losses = np.mean((by_hand(0.14, 200) @ DESIGN.T - Y) ** 2, axis=1) / 2
    for kind, panel in ("loss", 0), ("line", 1), ("rows", 1), ("coefficients", 1):
        figure = runs.plot(X, Y, kind=kind)
        *curve, end = points(figure, "track", panel)[:, 1]
        assert_allclose([*curve, end], [*losses[: len(curve)], 1e4 * losses[0]])
        assert legend(figure)[-1] == "bgd (diverged)"


def test_a_run_that_diverges_within_an_epoch_is_drawn_by_its_steps():
    x, y = np.tile(X, 200), np.tile(Y, 200)
    solver = truefit.GradientDescent(1, learning_rate=1, shuffle=False)
    params, losses = np.zeros(2), []
    for row, value in zip(DESIGN[:4], Y, strict=False):
        losses.append(np.mean((DESIGN @ params - Y) ** 2) / 2)
        params = params - (row @ params - value) * row
    curve = points(truefit.compare(x, y, [solver]).plot(), "track")
    assert_allclose(curve[:4], np.c_[np.arange(4) / 1200, losses])


def test_contours_need_two_parameters_and_one_lowest_point():
    fit = truefit.fit(X, Y, intercept=False, solver=textbook(keep_path=True))
    with pytest.raises(truefit.Error, match="two parameters"):
        fit.plot(X, Y, kind="path")
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(np.c_[X, X], Y)
    with pytest.raises(truefit.DataError, match="collinear"):
        plot_rates(fit, np.c_[X, X], Y)


def test_rates_show_the_textbook_steps_even_when_they_diverge():
    figure = plot_rates(truefit.fit(X, Y), X, Y, rates=[0.01, 0.1, 0.13])
    titles = [axes.get_title("left") for axes in figure.axes[:4]]
    assert titles[:3] == ["Too small: rate 0.01", "About right: rate 0.1", "Too large: rate 0.13"]
    assert titles[3].startswith("Rates above 0.125 diverge")
    for panel, rate in enumerate([0.01, 0.1, 0.13]):
        path, curve = points(figure, "track", panel), lines(figure, "track", 3)[panel]
        assert_allclose(path, by_hand(rate, len(path) - 1), atol=1e-12)
        losses = np.mean((by_hand(rate, 50) @ DESIGN.T - Y) ** 2, axis=1) / 2
        assert_allclose(curve[:, 1], losses)
    assert f"first {len(path) - 1} epochs" in texts(figure)


def test_default_rates_crawl_settle_and_diverge_in_any_units():
    figure = truefit.fit(X * 1e4, Y).plot(X * 1e4, Y, kind="rates")
    small, right, large = (curve[:, 1] for curve in lines(figure, "track", 3))
    assert (np.diff(small) < 0).all() and small[-1] > 5 * right[-1]
    assert right[-1] < 0.25 and (np.diff(large) > 0).all()


def test_a_wild_rate_can_be_drawn():
    figure = plot_rates(truefit.fit(X, Y), X, Y, rates=[1e9])
    assert_allclose(points(figure, "track"), by_hand(1e9, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": 0.1}, "rates must be a list"),
        ({"rates": ["auto"]}, "rates must be a list"),
        ({"rates": [-1]}, "learning_rate"),
        ({"epochs": 0}, "epochs"),
    ],
)
def test_bad_rates_and_epochs_are_named(options, message):
    with pytest.raises(truefit.Error, match=message):
        plot_rates(truefit.fit(X, Y), X, Y, **options)


def test_an_animation_draws_the_path_epoch_by_epoch(tmp_path):
    figure = truefit.fit(X, Y, solver=textbook(5, keep_path=True)).plot(X, Y, kind="path")
    save_figure(figure, tmp_path / "path.gif")
    with Image.open(tmp_path / "path.gif") as animation:
        frames = [
            np.asarray(each.convert("RGB"), int) for each in ImageSequence.Iterator(animation)
        ]
    assert len(frames) == 6
    for step, params in enumerate(by_hand(0.01, 5)):
        x, y = np.rint(figure.axes[0].transData.transform(params)).astype(int)
        is_blue = [frame[-y, x, 2] - frame[-y, x, 0] > 80 for frame in frames]
        assert is_blue == [frame >= step for frame in range(6)]
    assert len(points(figure, "track")) == 6  # the figure is left whole


def test_a_gif_of_a_direct_fit_shows_the_rates(tmp_path):
    save_plot(truefit.fit(X, Y), (X, Y), tmp_path / "rates.GIF", epochs=3)
    with Image.open(tmp_path / "rates.GIF") as animation:
        assert animation.n_frames == 4


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [(X, Y * 1e200, "outside float64's range"), (np.arange(6) + 17 * 10**17, Y, "too thin")],
)
def test_contours_that_cannot_be_drawn_say_why(x, y, message):
    fit = truefit.fit(x, y, solver=truefit.GradientDescent(keep_path=True))
    with pytest.raises(truefit.DataError, match=message):
        fit.plot(x, y, kind="path")
