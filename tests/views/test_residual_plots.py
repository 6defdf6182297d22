"""The four residual plots, and what thinning keeps of many rows."""

import json
import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import KDTree
from views.drawn import holds, legend, lines, points, texts

import truefit
from truefit.views.plots.thinning import Cloud

_random = np.random.default_rng(0)
X = _random.normal(size=(40, 2))
Y = X @ [1, -2] + _random.normal(size=40)


def test_the_four_plots_are_rs(reference):
    model = json.loads((reference / "r" / "answers.json").read_text())["models"][0]
    data, hat = reference / "r" / model["data"], model["influence"]["hat"]
    standardised = np.array(model["influence"]["rstandard"])
    speed, distance = np.loadtxt(data, delimiter=",", skiprows=1).T
    fitted = model["coef"][0] + model["coef"][1] * speed
    figure = truefit.lm(model["py_formula"], data).plot(data, kind="diagnostics")
    quantiles = stats.norm.ppf((np.arange(50) + 0.5) / 50)
    assert_allclose(points(figure, panel=0), np.c_[fitted, distance - fitted])
    assert_allclose(points(figure, panel=1), np.c_[quantiles, np.sort(standardised)])
    assert_allclose(points(figure, panel=2), np.c_[fitted, np.abs(standardised) ** 0.5])
    assert_allclose(points(figure, panel=3), np.c_[hat, standardised])
    # R marks rows 23, 35 and 49, which follow a heading.
    assert {text.get_text() for text in figure.axes[0].texts} == {"line 24", "line 36", "line 50"}
    assert all(holds(points(figure, panel=1), spot) for spot in points(figure, "standouts", 1))
    line = points(figure, "quartiles", 1)
    through = np.interp(stats.norm.ppf([0.25, 0.75]), *line.T)
    assert_allclose(through, np.quantile(standardised, [0.25, 0.75]))


def test_cooks_contours():
    figure = truefit.fit(X, Y).plot(X, Y, kind="leverage")
    for contour, distance in zip(lines(figure, "cooks"), [0.5, 0.5, 1, 1], strict=True):
        leverage, residual = contour.T
        assert_allclose(residual**2 * leverage / (3 * (1 - leverage)), distance)


def test_the_trend_follows_a_missed_bend():
    x = np.linspace(-1, 1, 500)
    y = x + 0.5 * x**2
    _, trend = points(truefit.fit(x, y).plot(x, y, kind="residuals"), "trend").T
    assert_allclose(trend[[0, 20, -1]], [0.31, -0.11, 0.31], atol=0.04)


def test_weights_scale_the_residuals_and_cannot_be_forgotten():
    weights = np.arange(1.0, 41)
    fit, peer = truefit.fit(X, Y, weights=weights), sm.WLS(Y, sm.add_constant(X), weights).fit()
    figure = fit.plot(X, Y, kind="residuals", weights=weights)
    assert_allclose(points(figure), np.c_[peer.fittedvalues, peer.wresid])
    with pytest.raises(truefit.DataError, match="weights="):
        fit.plot(X, Y, kind="residuals")


def test_frequencies_give_the_quantiles_of_the_repeated_rows():
    counts = np.arange(40) % 4
    figure = truefit.fit(X, Y, frequencies=counts).plot(X, Y, kind="qq", frequencies=counts)
    repeated = sm.OLS(Y.repeat(counts), sm.add_constant(X.repeat(counts, axis=0))).fit()
    assert_allclose(points(figure)[:, 1], np.sort(repeated.get_influence().resid_studentized))


def test_without_inference_residuals_are_scaled_by_their_spread():
    fit = truefit.fit(X, Y, solver="bgd")
    residuals = Y - fit.params[0] - X @ fit.params[1:]
    expected = np.sort(residuals) / np.sqrt(np.mean(residuals**2))
    assert_allclose(points(fit.plot(X, Y, kind="qq"))[:, 1], expected)
    assert "This fit has no leverages." in texts(fit.plot(X, Y, kind="diagnostics"))
    with pytest.raises(truefit.Error, match="no leverages"):
        fit.plot(X, Y, kind="leverage")


def test_rounding_errors_are_not_drawn_as_scatter():
    y = X @ [0.1, 0.7]
    figure = truefit.fit(X, y).plot(X, y, kind="qq")
    assert not lines(figure, "rows")
    assert any("perfect" in text for text in texts(figure))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-200), (0, 1e200)])
def test_thinning_keeps_a_real_point_near_every_row(is_sorted, offset, unit):
    rows = np.random.default_rng(1).standard_t(3, (30_000, 2))
    rows = (rows[rows[:, 0].argsort()] if is_sorted else rows) * unit + offset
    cloud = Cloud()
    for block in np.split(rows, 15):
        cloud.add(*block.T, counts=np.ones(len(block)))
    assert len(cloud.counts) < 4000 and cloud.counts.sum() == len(rows)
    everything, kept = ((each - offset) / np.ptp(rows, axis=0) for each in (rows, cloud.points.T))
    assert KDTree(kept).query(everything, p=np.inf)[0].max() <= 1 / 180
    assert KDTree(everything).query(kept)[0].max() == 0


@pytest.fixture(scope="module")
def many():
    random = np.random.default_rng(2)
    x = random.normal(size=300_000)
    y = 1 + 2 * x + random.normal(size=len(x))
    y[200_000] += 9
    x[777], y[777] = 40, 76
    return truefit.fit(x, y), x, y


def test_outliers_and_influential_rows_survive_thinning(many):
    fit, x, y = many
    figure = fit.plot(x, y)
    assert len(points(figure)) < 10_000 and legend(figure)[0].startswith("300,000 observed")
    assert holds(points(figure), [x[200_000], y[200_000]]) and holds(points(figure), [40, 76])

    peer = sm.OLS(y, sm.add_constant(x)).fit().get_influence()
    figure, standardised = fit.plot(x, y, kind="diagnostics"), peer.resid_studentized
    assert holds(points(figure, panel=3), [peer.hat_matrix_diag[777], standardised[777]])
    assert "row 777" in texts(figure) and "row 200000" in texts(figure)
    quantiles, drawn = points(figure, panel=1).T
    ranks = np.rint(stats.norm.cdf(quantiles) * len(x) - 0.5).astype(int)
    assert (ranks[0], ranks[-1]) == (0, len(x) - 1)
    assert_allclose(drawn, np.sort(standardised)[ranks], atol=0.005)


def test_many_fitted_values_are_drawn_as_a_band(many):
    fit, x, y = many
    figure = fit.plot(x, y, kind="rows")
    assert holds(points(figure), [200_000, y[200_000]])
    assert_allclose(points(figure, "fitted")[:, 1], 1, atol=0.25)
    for limit, sign in zip(lines(figure, "limits"), (-1, 1), strict=True):
        assert_allclose(limit[:, 1], 1 + sign * 2 * 1.645, atol=0.45)


def test_memory_does_not_grow_with_the_rows(many):
    fit, x, y = many

    def peak(copies):
        data = np.tile(x, copies), np.tile(y, copies)
        tracemalloc.start()
        try:
            fit.plot(*data, kind="residuals")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6) < 1.3 * peak(1)
