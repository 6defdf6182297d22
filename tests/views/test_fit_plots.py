"""The data with the fit on them, and the coefficients."""

import datetime
import io

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from views.drawn import collection, holds, legend, lines, points, texts

import truefit

X, Y = np.arange(1.0, 7.0), np.array([2.0, 4, 7, 9, 10, 11])
THREE = np.c_[X, [2, 3, 5, 7, 8, 9], [8, 7, 5, 4, 2, 1]]


def test_one_predictor_gives_the_line_and_its_band():
    figure = truefit.fit(X, Y).plot(X, Y)
    assert_allclose(points(figure), np.c_[X, Y])
    x, y = points(figure, "fitted").T
    assert (x[0], x[-1]) == (1, 6)
    assert_allclose(y, 2 / 3 + 13 / 7 * x)
    band = collection(figure, "band").get_paths()[0].vertices
    ((lower, upper),) = sm.OLS(Y, sm.add_constant(X)).fit().get_prediction([1, 6]).conf_int()
    assert holds(band, [6, lower]) and holds(band, [6, upper])
    assert "y = 0.6667 + 1.857 x0   (R² 0.961)" in texts(figure)


def test_data_may_come_as_one_tuple():
    assert_allclose(points(truefit.fit(X, Y).plot((X, Y))), np.c_[X, Y])


@pytest.mark.parametrize(
    ("formula", "basis"),
    [
        ("y ~ poly(x, 2)", lambda x: np.vander(x, 3)),
        ("y ~ x + I(x^2)", lambda x: np.vander(x, 3)),
        ("y ~ log(x)", lambda x: np.vander(np.log(x), 2)),
    ],
)
def test_one_variable_gives_a_curve_in_its_own_units(formula, basis):
    table = {"x": [9, *X, None], "y": [None, *Y, 1]}
    figure = truefit.lm(formula, table).plot(table)
    assert_allclose(points(figure), np.c_[X, Y])
    x, y = points(figure, "fitted").T
    assert_allclose(y, basis(x) @ np.linalg.lstsq(basis(X), Y)[0])
    assert figure.axes[0].get_xlabel() == "x"


def test_a_curve_that_is_undefined_between_the_data_joins_its_own_rows():
    table = {"x": [-4.0, -3, -2, 2, 3, 4], "y": Y}
    figure = truefit.lm("y ~ log(x^2 - 1)", table).plot(table)
    assert points(figure, "fitted")[:, 0].tolist() == table["x"]


def test_the_variable_stays_with_its_rows_across_files(tmp_path):
    (tmp_path / "a.csv").write_text("x|y\n1|2\n7|\n2|4\n3|7\n")
    (tmp_path / "b.csv").write_text("x|y\n|5\n4|9\n5|10\n6|11\n")
    files = str(tmp_path / "*.csv")
    fit = truefit.lm("y ~ sqrt(x)", files, separator="|")
    assert_allclose(points(fit.plot(files, separator="|")), np.c_[X, Y])
    assert points(fit.plot(files, kind="rows"))[:, 0].tolist() == [0, 2, 3, 5, 6, 7]


def test_a_stream_is_opened_once():
    fit = truefit.lm("y ~ x", {"x": X, "y": Y})
    assert_allclose(points(fit.plot(io.BytesIO(b"x,y\n1,2\n3,5\n"))), [[1, 2], [3, 5]])


def test_dates_stay_dates():
    table = {
        "day": [datetime.date(2024, 1, 1) + datetime.timedelta(30 * k) for k in range(6)],
        "y": Y,
    }
    figure = truefit.lm("y ~ day", table).plot(table)
    assert_allclose(points(figure, "fitted")[[0, -1]], [[19723, 53 / 21], [19873, 248 / 21]])
    figure.draw_without_rendering()
    assert "Mar" in texts(figure)


def test_two_predictors_give_the_plane():
    two = THREE[:, :2]
    figure = truefit.fit(two, Y).plot(two, Y)
    drawn = points(figure)
    assert_allclose(drawn[drawn[:, 0].argsort()], np.c_[two, Y])
    mesh = np.concatenate(collection(figure, "fitted")._segments3d)
    intercept, *slopes = np.linalg.lstsq(sm.add_constant(two), Y)[0]
    assert_allclose(mesh[:, 2], intercept + mesh[:, :2] @ slopes)


def test_more_predictors_give_observed_and_fitted_by_row():
    fit, fitted = truefit.fit(THREE, Y), -5 / 6 + THREE @ [-1 / 4, 3 / 2, 1 / 12]
    figure = fit.plot(THREE, Y)
    assert_allclose(points(figure), np.c_[range(6), Y])
    assert_allclose(points(figure, "fitted"), np.c_[range(6), fitted])
    assert_allclose(points(fit.plot(THREE, Y, kind="observed")), np.c_[fitted, Y])


def test_categories_can_be_drawn_by_row_or_as_a_line():
    table = {"g": list("aaabbb"), "y": Y}
    fit = truefit.lm("y ~ g", table)
    assert_allclose(
        points(fit.plot(table, kind="rows"), "fitted")[:, 1], np.repeat([13 / 3, 10], 3)
    )
    assert points(fit.plot(table, kind="line"))[:, 0].tolist() == [0, 0, 0, 1, 1, 1]


def test_an_offset_is_taken_off_a_line_and_left_in_the_rows():
    table = {"x": X, "z": X**2, "y": Y + X**2}
    fit = truefit.lm("y ~ x + offset(z)", table)
    figure = fit.plot(table)
    assert_allclose(points(figure), np.c_[X, Y])
    assert figure.axes[0].get_ylabel() == "y less its offset"
    by_row = fit.plot(table, kind="rows")
    assert_allclose(points(by_row)[:, 1], table["y"])
    assert_allclose(points(by_row, "fitted")[:, 1], 2 / 3 + 13 / 7 * X + X**2)


def test_a_frame_in_chunks_and_rows_without_weight():
    frame = pl.concat([pl.DataFrame({"x": half}) for half in (X[:3], X[3:])], rechunk=False)
    weights = [1, 1, 0, 1, 1, 1]
    figure = truefit.fit(frame, Y, weights=weights).plot(frame, Y, weights=weights)
    assert_allclose(points(figure), np.delete(np.c_[X, Y], 2, axis=0))


def test_a_comparison_draws_each_line_and_owns_up_to_a_failure():
    def textbook(rate):
        return truefit.GradientDescent(learning_rate=rate, epochs=50, tol=0)

    solvers = {"exact": "direct", "_slow": textbook(0.01), "wild": textbook(0.2)}
    figure = truefit.compare(X, Y, solvers).plot(X, Y)
    exact, slow = lines(figure, "fitted")
    assert_allclose(exact[:, 1], 2 / 3 + 13 / 7 * exact[:, 0])
    assert_allclose(slow[:, 1], 0.465037481 + 1.903906737 * slow[:, 0])
    assert legend(figure)[1:] == [
        "exact: y = 0.6667 + 1.857 x0",
        "_slow: y = 0.465 + 1.904 x0",
        "wild (diverged)",
    ]


def test_coefficients_have_their_intervals():
    figure = truefit.fit(THREE, Y).plot(kind="coefficients")
    assert_allclose(points(figure, "estimates"), [[-1 / 4, 0], [3 / 2, 1], [1 / 12, 2]])
    drawn = np.array(collection(figure, "intervals").get_segments())[:, :, 0]
    assert_allclose(drawn, sm.OLS(Y, sm.add_constant(THREE)).fit().conf_int()[1:])
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["x0", "x1", "x2"]


def test_of_many_coefficients_the_clearest_are_shown():
    random = np.random.default_rng(0)
    wide = random.normal(size=(600, 200))
    y = wide[:, 170:].sum(axis=1) + random.normal(size=600)
    figure = truefit.fit(wide, y).plot(kind="coefficients")
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert names == [f"x{k}" for k in range(170, 200)]
    assert "30 of 200 slopes, largest by |t|" in texts(figure)


def test_slopes_in_unlike_units_get_a_log_scale():
    figure = truefit.fit(THREE * [1, 1e5, 1e-3], Y).plot(kind="coefficients")
    assert figure.axes[0].get_xscale() == "symlog"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y), {"kind": "pie"}, "kind must be one of 'auto', 'line'"),
        ((), {}, "give it X and y"),
        ((X,), {}, "X and y"),
        ((X, Y), {"kind": "plane"}, "needs 2 predictors, but this fit has 1"),
        ((), {"kind": "loss"}, "Only gradient descent"),
        ((X, Y), {"kind": "path"}, "keep_path=True"),
        ((), {"kind": "coefficients", "colour": "red"}, "'colour'"),
        ((X, Y), {"colour": "red"}, "'colour'"),
        ((X, np.where(X == 3, np.nan, Y)), {}, "'y' is NaN .* at row 2"),
        ((np.where(X == 3, np.inf, X), Y), {}, "'x0' is infinite at row 2"),
        ((X, Y), {"weights": -X}, "weight at row 0"),
        ((X[:0], Y[:0]), {}, "nothing to draw"),
    ],
)
def test_bad_requests_are_named(data, options, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.fit(X, Y).plot(*data, **options)


def test_residual_plots_are_of_one_fit():
    with pytest.raises(truefit.Error, match="picture of one fit"):
        truefit.compare(X, Y, ["direct"]).plot(X, Y, kind="qq")


def test_dates_held_as_text_are_drawn_as_dates():
    data = {"day": [f"1970-01-{day:02}" for day in range(2, 9)], "y": [1.0, 3, 2, 5, 4, 7, 6]}
    (axes,) = truefit.lm("y ~ day", data).plot(data).axes
    (fitted,) = (line for line in axes.lines if line.get_gid() == "fitted")
    assert fitted.get_xdata()[[0, -1]].tolist() == [1, 7]
