"""The tests of the residuals, against R, statsmodels and their rates under the null."""

import io
import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import statsmodels.api as sm
from statsmodels.stats.diagnostic import acorr_breusch_godfrey, het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import truefit
from truefit.inference import parts

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def by_test(fit, *data, **options):
    return {row.pop("test"): row for row in fit.checks(*data, **options).to_dicts()}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, row in found.items():
        assert row == pytest.approx(expected[name]), name


def series(count=200, seed=0):
    rng = np.random.default_rng(seed)
    X, shocks = rng.normal(size=(count, 3)), rng.normal(size=count + 1)
    return X, X @ [1, 2, 3] + (shocks[1:] + 0.3 * shocks[:-1]) * np.exp(0.2 * X[:, 0])


def frame_of(X, y):
    return pl.DataFrame(X, schema=["a", "b", "c"]).with_columns(y=y, t=np.arange(len(y)))


def panel(rng, units, periods, correlation):
    errors = rng.normal(size=(periods + 20, units))
    for t in range(1, len(errors)):
        errors[t] += correlation * errors[t - 1]
    x, (t, u) = rng.normal(size=units * periods), np.divmod(np.arange(units * periods), units)
    y = x + rng.normal(size=units)[u] + errors[20:].ravel()
    return pl.DataFrame({"u": u, "t": t, "x": x, "y": y})


def test_against_r(reference):
    answer = json.loads((reference / "applied/answers.json").read_text())["newey_west"]
    path = reference / f"applied/{answer['data']}.csv"
    found = by_test(truefit.lm(answer["formula"], path), path)
    assert found["Durbin-Watson"]["value"] == pytest.approx(answer["durbin_watson"], rel=1e-10)
    assert found["Breusch-Pagan"]["value"] == pytest.approx(answer["breusch_pagan"], rel=1e-10)


@pytest.mark.parametrize("scale", [1, 1e-180, 1e180])
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_against_statsmodels(scale, store, monkeypatch):
    monkeypatch.setattr(parts, "_PART_ROWS", 64)
    X, y = series()
    peer = sm.OLS(y, sm.add_constant(X)).fit()
    data = store(X * scale), y * scale
    found = {name: (x["value"], x["p"]) for name, x in by_test(truefit.fit(*data), *data).items()}
    standardised, outliers = peer.get_influence().resid_studentized, peer.outlier_test()
    expected = {
        "Breusch-Pagan": het_breuschpagan(peer.resid, peer.model.exog)[:2],
        "variance trend": het_breuschpagan(standardised, sm.add_constant(peer.fittedvalues))[:2],
        "Durbin-Watson": (durbin_watson(peer.resid), None),
        "Breusch-Godfrey": acorr_breusch_godfrey(peer, 1)[:2],
        "Bonferroni outlier": tuple(outliers[np.abs(outliers[:, 0]).argmax(), ::2]),
    }
    assert_same(found, expected)


def test_weights_scale_the_residuals():
    X, y = series()
    weights = np.exp(-0.4 * X[:, 0])
    roots = np.sqrt(weights)
    peer = sm.OLS(y * roots, sm.add_constant(X) * roots[:, None]).fit()
    fit = truefit.fit(X, y, weights=weights)
    found = by_test(fit, X, y, weights=weights)
    assert found["Durbin-Watson"]["value"] == pytest.approx(durbin_watson(peer.resid))
    auxiliary = sm.OLS(peer.resid, np.c_[peer.model.exog, np.r_[0, peer.resid[:-1]]]).fit()
    assert found["Breusch-Godfrey"]["value"] == pytest.approx(200 * (1 - auxiliary.ssr / peer.ssr))
    expected = het_breuschpagan(peer.resid, sm.add_constant(X))[0]
    assert found["Breusch-Pagan"]["value"] == pytest.approx(expected)
    with pytest.raises(truefit.DataError, match="weights="):
        fit.checks(X, y)


def test_frequencies_are_repeated_rows_with_no_order():
    X, y = series()
    counts = np.arange(200) % 3
    found = by_test(truefit.fit(X, y, frequencies=counts), X, y, frequencies=counts)
    X, y = X.repeat(counts, 0), y.repeat(counts)
    expected = by_test(truefit.fit(X, y), X, y)
    del expected["Durbin-Watson"], expected["Breusch-Godfrey"]
    assert_same(found, expected)


def test_order_follows_time_and_gaps_count():
    X, y = series()
    is_kept = np.arange(200) % 8 < 5
    frame = frame_of(X, np.where(is_kept, y, np.nan))
    fit = truefit.lm("y ~ a + b + c", frame)
    residuals = fit.residuals(frame)
    expected = np.nanmean(np.diff(residuals) ** 2) * (fit.nobs - 1) / np.nansum(residuals**2)
    found = by_test(fit, io.StringIO(frame.write_csv()))
    assert found["Durbin-Watson"]["value"] == pytest.approx(expected)
    shuffled = frame.filter(is_kept).sample(fraction=1, shuffle=True, seed=0)
    assert_same(by_test(truefit.lm("y ~ a + b + c", shuffled, time="t"), shuffled), found)
    assert_same(by_test(truefit.fit(X, y, weights=is_kept), X, y, weights=is_kept), found)


def test_effects_of_units_are_not_taken_for_serial_correlation():
    rng = np.random.default_rng(0)

    def p(correlation):
        frame = panel(rng, 40, 4, correlation)
        fit = truefit.lm("y ~ x + factor(u)", frame, time="t", unit="u")
        return by_test(fit, frame)["Wooldridge"]["p"]

    assert 0.3 < np.mean([p(0) for _ in range(30)]) < 0.7
    assert np.median([p(0.7) for _ in range(5)]) < 0.05


def test_absorbed_effects_have_the_serial_tests_of_dummies():
    frame, order = (
        panel(np.random.default_rng(2), 30, 5, 0).sort("u", "t"),
        {"time": "t", "unit": "u"},
    )
    expected = by_test(truefit.lm("y ~ x + factor(u) + factor(t)", frame, **order), frame)
    found = by_test(truefit.lm("y ~ x | u + t", frame, **order), frame)
    for name in "Durbin-Watson", "Wooldridge":
        assert found[name] == pytest.approx(expected[name])
    assert "Breusch-Godfrey" not in by_test(truefit.lm("y ~ x | u", frame), frame)


def test_wooldridge_by_its_definition():
    frame = panel(np.random.default_rng(1), 30, 6, 0.3).sort("u", "t")
    fit = truefit.lm("y ~ x + factor(u)", frame, time="t", unit="u")
    changes = np.diff(fit.residuals(frame).reshape(30, 6))
    groups = {"groups": np.arange(30).repeat(4)}
    peer = sm.OLS(changes[:, 1:].ravel(), changes[:, :-1].ravel()).fit(
        cov_type="cluster", cov_kwds=groups
    )
    expected = peer.f_test("x1 = -0.5")
    row = {"value": expected.fvalue, "df1": 1, "df2": 29, "p": expected.pvalue}
    assert by_test(fit, frame)["Wooldridge"] == pytest.approx(row)


def test_only_the_tests_that_apply():
    X, y = series()
    frame = frame_of(X, y).with_columns(z=X[:, 0] + np.cos(np.arange(200)))
    fit = truefit.lm("y ~ b + c | a ~ z", frame)
    found, residuals = by_test(fit, frame), fit.residuals(frame)
    assert list(found) == ["Durbin-Watson", "Box-Pierce"]
    expected = 200 * np.dot(residuals[1:], residuals[:-1]) ** 2 / np.dot(residuals, residuals) ** 2
    assert found["Box-Pierce"]["value"] == pytest.approx(expected, rel=0.05)
    for options in {"lasso": 0.1}, {"ridge": 1.0}, {"solver": "iterative"}:
        assert list(by_test(truefit.fit(X, y, **options), X, y))[-1] == "Breusch-Godfrey"
    wide = np.random.default_rng(0).normal(size=(200, 300))
    assert "Box-Pierce" in by_test(truefit.fit(wide, y, lasso=0.3), wide, y)
    assert by_test(truefit.fit(X, X @ [1, 2, 3]), X, X @ [1, 2, 3]) == {}
    shared = frame.with_columns(t=pl.col("t") // 5)
    fit = truefit.lm("y ~ a", shared, time="t", cov=truefit.DriscollKraay(1))
    assert "Durbin-Watson" not in by_test(fit, shared)
    with pytest.raises(truefit.DataError, match="nothing to check"):
        fit.checks(shared.clear())
