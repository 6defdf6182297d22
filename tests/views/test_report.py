"""The HTML report."""

import base64
import io
import re
import warnings
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from PIL import Image
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson

import truefit
from truefit.inference.checks.residuals import check_residuals
from truefit.views.plots.residual_analysis import ResidualAnalysis
from truefit.views.plots.subject import Subject
from truefit.views.report.findings import findings

_random = np.random.default_rng(5)
X, NOISE = _random.normal(size=(200, 2)), _random.normal(size=200)
Y = 3 + X @ [1, -2] + NOISE


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces, self.images = set(), [], []
        self.feed(html)
        self.text = " | ".join(self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes and not any(name.startswith("on") for name in attributes)
        if "src" in attributes:
            png = base64.b64decode(attributes["src"].removeprefix("data:image/png;base64,"))
            assert attributes["alt"]
            self.images.append(Image.open(io.BytesIO(png)))

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.pieces.append(data.strip())


def findings_on(fit, *data):
    subject = Subject.of(fit.record, data, {})
    return findings(ResidualAnalysis(subject), check_residuals(fit.record, subject.weighted_blocks))


def found(x, y, **options):
    """Each finding's text, by its topic."""
    return {each.topic: each.text for each in findings_on(truefit.fit(x, y, **options), x, y)}


def test_a_report_on_real_data(reference, tmp_path):
    data, path = reference / "r" / "airquality.csv", tmp_path / "report.html"
    html = truefit.lm("Ozone ~ Solar.R + Wind + Temp", data).report(data, path=path)
    assert path.read_text(encoding="utf-8") == html
    page = Page(html)
    assert "Wind | -3.33359 | 0.654407 | -5.09 | 1.52e-06" in page.text  # from R
    assert "R-squared | 0.605895" in page.text and "Dropped 42 rows" in page.text
    assert "line 118 of" in page.text
    assert len(page.images) == 7 and all(image.width > 800 for image in page.images)
    assert not page.tags & {"script", "link", "iframe"} and "url(" not in html


def test_names_and_levels_stay_text():
    name, level = "<script>alert(1)</script>", '"><img src=x onerror=1>{{7*7}}$\\a$\u202e'
    table = {name: X[:, 0], "g": [level, "!"] * 100, "</title>&amp;": Y}
    page = Page(truefit.lm(None, table).report(table))
    assert "script" not in page.tags and len(page.images) == 7
    assert name in page.pieces and f"g[{level[:-1]}\\u202e]" in page.pieces


def test_sound_data_raise_no_concern():
    assert set(found(X, Y)) == {"VIF", "Influence", "Variance"}


def test_high_vif():
    x = np.c_[X, X[:, 0] + 0.1 * np.cos(np.arange(200))]
    vif = variance_inflation_factor(sm.add_constant(x), 3)
    text = found(x, Y)["High VIF"]
    assert f"'x2' ({vif:.3g})" in text and "'x1'" not in text


def test_influential_rows_and_outliers():
    x, y = X.copy(), Y.copy()
    x[17] = 6
    y[17] = 20
    cooks = sm.OLS(y, sm.add_constant(x)).fit().get_influence().cooks_distance[0]
    texts = found(x, y)
    assert f"for 1 row. The largest is {cooks[17]:.3g}, at row 17." in texts["Influential rows"]
    assert "for 1 row" in texts["Outliers"] and "row 17" in texts["Outliers"]


def test_uneven_variance():
    y = Y + NOISE * np.exp(X @ [0.3, -0.6])
    peer = sm.OLS(y, sm.add_constant(X)).fit()
    standardised = peer.get_influence().resid_studentized
    p = het_breuschpagan(standardised, sm.add_constant(peer.fittedvalues))[1]
    text = found(X, y)["Uneven variance"]
    assert f"grows with the fitted value (variance trend p {p:.3g})" in text and "HC3" in text
    assert "shrinks" in found(X, -y)["Uneven variance"]
    assert "already allow" in found(X, y, cov="HC3")["Uneven variance"]


def test_a_row_of_leverage_one():
    assert "1 row" in found(np.c_[X, np.arange(200) == 0], Y)["Leverage of 1"]


def test_other_rows_than_the_fits_are_pointed_out():
    first, *_ = findings_on(truefit.fit(X, Y), X[:50], Y[:50])
    assert "on 200 observations, but the plots and checks are on 50" in first.text


def test_many_rows_give_a_small_page_and_no_alarm_over_a_trifle():
    random = np.random.default_rng(1)
    x = random.normal(size=400_000)
    y = x + random.normal(size=len(x)) * (1 + 0.02 * x)
    html = truefit.fit(x, y).report(x, y)
    assert len(html) < 400_000
    assert "only a slight trend" in html and 'class="concern"' not in html


UNSETTLED = truefit.GradientDescent(learning_rate=1e-3, epochs=2)


@pytest.mark.parametrize(
    ("x", "y", "options", "images", "words"),
    [
        (X, Y, {"ridge": 5.0, "positive": True}, 4, "has no standard errors"),
        (X, Y, {"solver": UNSETTLED}, 5, "Not converged"),
        (np.c_[X, X[:, 0]], Y, {"collinear": "drop"}, 6, "x2 | NaN"),
        (X[:, :0], Y, {}, 5, "0 predictors"),
        (X, X @ [0.1, 0.7], {}, 3, "perfect"),
        (X[:3], Y[:3], {}, 3, "passes through every row"),
        (X, np.ones(200), {}, 3, "does not vary"),
        (X * 1e-200, Y * 1e-150, {"weights": np.arange(200.0)}, 6, "Observations | 199"),
    ],
)
def test_unusual_fits(monkeypatch, x, y, options, images, words):
    monkeypatch.setattr("truefit.views.report.page._DPI", 40)  # which is quicker
    with warnings.catch_warnings(action="ignore"):
        fit = truefit.fit(x, y, **options)
    with warnings.catch_warnings(action="error"):
        page = Page(fit.report(x, y, weights=options.get("weights")))
    assert words in page.text and len(page.images) == images
    assert ("std. error" in page.pieces) == fit.has_inference


def test_a_report_needs_the_data(tmp_path):
    with pytest.raises(truefit.Error, match="give it X and y"):
        truefit.fit(X, Y).report(path=tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def on_correlation(fit, *data):
    return next((each for each in findings_on(fit, *data) if "orrelation" in each.topic), None)


def test_serial_correlation_names_its_remedy_in_place_of_hc3():
    x = np.linspace(1, 5, 200)
    y = x + x * NOISE.cumsum() / 10
    texts = found(x, y)
    statistic = durbin_watson(sm.OLS(y, sm.add_constant(x)).fit().resid)
    assert f"Durbin–Watson {statistic:.3g}" in texts["Serial correlation"]
    assert "cov=truefit.NeweyWest()" in texts["Serial correlation"]
    assert "HC3" not in texts["Uneven variance"]
    assert "NeweyWest()" in found(x, y, cov="HC3")["Serial correlation"]
    assert "here allow for that" in found(x, y, cov=truefit.NeweyWest())["Serial correlation"]


def test_serial_correlation_follows_time_and_unit():
    order = np.random.default_rng(0).permutation(200)
    y = X[:, 0] + np.convolve(NOISE, [1, 1, 1], "same")
    table = {"x": X[order, 0], "y": y[order], "t": order % 50, "u": order // 50, "z": Y[order]}
    assert on_correlation(truefit.lm("y ~ x", table), table) is None
    finding = on_correlation(truefit.lm("y ~ x", table, time="t", unit="u"), table)
    assert finding.is_concern and "within a unit" in finding.text and "NeweyWest" in finding.text
    assert not on_correlation(truefit.lm("z ~ x", table, time="t", unit="u"), table).is_concern


def test_rows_sorted_by_the_response_are_no_concern_but_a_rising_series_is():
    order = np.argsort(Y + 2 * NOISE)
    x, y = X[order], (Y + 2 * NOISE)[order]
    finding = on_correlation(truefit.fit(x, y), x, y)
    assert not finding.is_concern and "sorted by the response" in finding.text
    x, y = (0.5 + X[:, 0]).cumsum(), np.exp(NOISE).cumsum()
    assert on_correlation(truefit.fit(x, y), x, y).is_concern


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("r/mtcars", "mpg ~ wt + hp"),
        ("r/cars", "dist ~ speed"),
        ("r/iris", "Sepal.Length ~ Petal.Length"),
        ("r/Prestige", "prestige ~ education + log(income) + type"),
        ("applied/Wage", "wage ~ age + education"),
        ("applied/mroz", "lwage ~ educ + exper"),
    ],
)
def test_cross_sections_raise_no_alarm_over_their_order(reference, name, formula):
    path = reference / f"{name}.csv"
    assert on_correlation(truefit.lm(formula, path), path) is None


def test_variance_that_changes_with_a_predictor_but_not_with_the_fitted_value():
    y = X[:, 0] + NOISE * np.exp(0.6 * X[:, 1])
    assert "changes with the predictors" in found(X, y)["Uneven variance"]


def test_levels_of_two_rows_are_not_taken_for_uneven_variance():
    table = {"x": X[:, 0], "y": Y, "pair": np.arange(200) // 2}
    fit = truefit.lm("y ~ x + factor(pair)", table)
    assert fit.checks(table)["p"][0] < 1e-6
    assert {"Uneven variance", "Serial correlation"}.isdisjoint(
        x.topic for x in findings_on(fit, table)
    )


def test_influential_rows_show_their_own_values(tmp_path, monkeypatch):
    monkeypatch.setattr("truefit.views.report.page._DPI", 40)
    x, y = X.copy(), Y.copy()
    x[17], y[17] = (6.5, 7.25), 20.125
    assert "20.125 | 6.5 | 7.25" in Page(truefit.fit(x, y).report(x, y)).text
    y[:5] = np.nan
    table = {"y": y, "unused": 99.5, "x": x[:, 0], "g": ["a", "<b>"] * 100}
    pl.DataFrame(table).write_csv(path := tmp_path / "table.csv")
    for data in pl.DataFrame(table), path:
        page = Page(truefit.lm("y ~ exp(x) + g", data).report(data))
        assert "Cook's distance | y | x | g" in page.text and "20.125 | 6.5 | <b>" in page.text


@pytest.mark.parametrize(
    ("formula", "options", "has_influence"),
    [
        ("y ~ x | u", {}, True),
        ("y ~ 1 | u", {}, True),
        ("y ~ x | u + t", {"time": "t", "unit": "u"}, False),
        ("y ~ 1 | u | x ~ z", {}, False),
        ("y ~ x + z", {"lasso": 5.0}, False),
        ("diff(y) ~ lag(x, 0:1)", {"time": "t", "unit": "u"}, True),
    ],
)
def test_every_kind_of_fit_is_advised_errors_that_it_can_have(
    monkeypatch, formula, options, has_influence
):
    monkeypatch.setattr("truefit.views.report.page._DPI", 40)
    u, t = np.divmod(np.arange(200), 10)
    table = {
        "x": X[:, 0],
        "z": X.sum(axis=1),
        "y": 3 * X[:, 0] + NOISE * np.exp(X[:, 0] / 2),
        "u": u,
        "t": t,
    }
    page = Page(truefit.lm(formula, table, **options).report(table))
    assert ("The rows with most influence" in page.pieces) == has_influence
    for cov in re.findall(r"cov='(\w+)'", page.text):
        assert truefit.lm(formula, table, cov=cov, **options).cov == cov
    assert "Durbin-Watson" in page.pieces


def test_weak_instruments_are_one_concern(monkeypatch):
    monkeypatch.setattr("truefit.views.report.page._DPI", 40)
    table = {"y": Y, "x": X[:, 0], "z": X[:, 1]}
    page = Page(truefit.lm("y ~ 1 | x ~ z", table).report(table))
    assert page.text.count("The instruments are weak") == 1 and "Weak instruments." in page.pieces
    assert "Box-Pierce" in page.pieces and "Breusch-Pagan" not in page.pieces
