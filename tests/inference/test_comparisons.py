"""The analysis of variance under robust errors, nested fits, and weights in intervals."""

import io

import numpy as np
import pandas as pd
import pytest
from oracle import Exact, to_float
from scipy import stats

import truefit
from truefit.tables import open_table
from truefit.views.predictions import write_predictions

N = 60
RATE = "I(fatal/pop*10000)"


def close(found, expected, rtol=1e-9):
    np.testing.assert_allclose(found, expected, rtol=rtol)


@pytest.fixture
def frame():
    rng = np.random.default_rng(45)
    x, z, u = rng.normal(size=(3, N))
    pop, w = rng.uniform(1, 9, (2, N))
    table = pd.DataFrame({"x": x, "z": z + x, "u": u, "pop": pop, "w": w, "g": np.arange(N) % 3})
    return table.assign(y=1 + x + 2 * z + rng.normal(size=N) * (1 + x * x))


def test_clustered_anova_on_fatalities(reference):
    path = reference / "applied" / "Fatalities.csv"
    fit = truefit.lm(f"{RATE} ~ beertax + state + factor(year)", path, cluster="state")
    table = fit.anova()
    close(table["p"][0], 0.103796, 1e-5)
    assert table["test"][0] == "type II Wald, cluster"


@pytest.mark.parametrize("offset", [0, 1e6])
def test_robust_terms_are_tested_in_the_full_model(frame, offset):
    frame["u"] = frame.u + offset * frame.x  # which makes the columns ill-conditioned
    X, y = frame[["x", "z", "u"]].to_numpy(), frame.y.to_numpy()
    exact, table = Exact(X, y), truefit.fit(X, y, cov="HC3").anova()
    close(table["f"][:3], [exact.wald([row], [0], exact.sandwich(2)) for row in np.eye(4)[1:]])
    gains = [to_float(Exact(np.delete(X, j, 1), y).rss - exact.rss) for j in range(3)]
    close(table["sum_sq"][:3], gains)


def test_type_two_respects_interactions(frame):
    table = truefit.lm("y ~ x * factor(g)", frame, cov="HC0").anova()
    dummies = np.eye(3)[frame.g][:, 1:]
    X, y = np.c_[frame.x, dummies, dummies * frame[["x"]].to_numpy()], frame.y.to_numpy()
    exact = Exact(X, y)

    def wald(*which):
        return exact.wald(np.eye(6)[list(which)], [0] * len(which), exact.sandwich()) * len(which)

    above = wald(4, 5)
    close(table["f"][:3], [wald(1, 4, 5) - above, (wald(2, 3, 4, 5) - above) / 2, above / 2])
    close(table["sum_sq"][0], to_float(Exact(dummies, y).rss - Exact(X[:, :3], y).rss))
    # Neither the baseline nor the order of the terms matters.
    other = truefit.lm("y ~ factor(2 - g) * x", frame, cov="HC0").anova()
    close(other["f"][[1, 0, 2]], table["f"][:3])


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize(
    ("larger", "smaller", "hypothesis"),
    [
        ("x + z", "x + offset(z)", "z = 1"),
        ("x + z", "x + offset(2 * z + 5)", "z = 2"),
        ("x + z + u", "offset(z / 4 - x) + x", "z = 0.25, u = 0"),
        ("x + log(pop)", "x + offset(log(pop))", "log(pop) = 1"),
        ("x + I(z / 10)", "x + offset(z)", "I(z/10) = 10"),
        ("x * z", "x + z + offset(z * x)", "x:z = 1"),
        ("x + z + offset(u)", "x + offset(u)", "z = 0"),
        ("x + z + offset(z)", "x", "z = -1"),
    ],
)
def test_nested_offsets(frame, larger, smaller, hypothesis, cov):
    fit = truefit.lm(f"y ~ {larger}", frame, weights="w", cov=cov)
    close(fit.f_test(truefit.lm(f"y ~ {smaller}", frame, weights="w")), fit.test(hypothesis))
    for other in frame.assign(y=frame.y * 3), frame.assign(y=frame.y + 1e-3):
        with pytest.raises(truefit.Error, match="same response"):
            fit.f_test(truefit.lm(f"y ~ {smaller}", other, weights="w"))


def test_fits_that_cannot_be_compared(frame):
    fit, shuffled = truefit.lm("y ~ x + z", frame), frame.sample(frac=1, random_state=0)
    close(fit.f_test(truefit.lm("y ~ x", shuffled.assign(x=shuffled.x * -9))), fit.test("z"))
    close(fit.f_test(truefit.lm("y ~ scale(x)", frame)), fit.test("z"))
    coarse = frame.assign(region=frame.g // 2)
    with pytest.warns(truefit.CollinearityWarning):
        both = truefit.lm("y ~ factor(region) + factor(g)", coarse)
    close(both.f_test(truefit.lm("y ~ factor(region)", coarse)).value, both.anova()["f"][1])
    weighted = truefit.lm("y ~ x + z", frame, weights="w")
    for message, larger, smaller in [
        ("offsets must be", fit, truefit.lm("y ~ x + offset(z^2)", frame)),
        ("offsets must be", fit, truefit.lm("y ~ x + offset(u)", frame)),
        ("offsets must be", truefit.lm("y ~ x + z + offset(u)", frame), truefit.lm("y ~ x", frame)),
        (
            "does not reproduce 'pop'",
            truefit.lm("y ~ x + z + log(pop)", frame),
            truefit.lm("y ~ pop", frame),
        ),
        ("values of 'x' differ", fit, truefit.lm("y ~ x", frame.assign(x=shuffled.x.to_numpy()))),
        ("same response", truefit.lm("y ~ x + z", frame[1:]), truefit.lm("y ~ x", frame[:-1])),
        (
            "same weights",
            weighted,
            truefit.lm("y ~ x", frame.assign(w=shuffled.w.to_numpy()), weights="w"),
        ),
    ]:
        with pytest.raises(truefit.Error, match=message):
            larger.f_test(smaller)


def test_nested_fits_with_large_offsets_in_the_data(frame):
    frame = frame.assign(y=frame.y + 1e9 * frame.z + 1e12, x=frame.x + 1.7e9)
    fit = truefit.lm("y ~ x + z", frame)
    close(fit.f_test(truefit.lm("y ~ z", frame[::-1])), fit.test("x"), 1e-6)
    close(
        fit.f_test(truefit.lm("y ~ x + offset(1e9 * z)", frame)).value, fit.test("z=1e9")[0], 1e-3
    )


def test_a_weighted_interval_on_fatalities(reference):
    path = reference / "applied" / "Fatalities.csv"
    fit = truefit.lm(f"{RATE} ~ beertax", path, weights="pop")
    close(fit.predict_interval(path)[0], [1.51009, 3.35508], 1e-5)


def test_the_ways_to_give_a_new_rows_weight(frame):
    exact, w = Exact(frame.x.to_numpy(), frame.y.to_numpy(), frame.w.to_numpy()), frame.w.to_numpy()
    lengths = np.array([to_float(each) for each in exact.leverages]) / w

    def check(limits, weights):
        half = stats.t.ppf(0.975, N - 2) * np.sqrt(
            to_float(exact.variance) * (lengths + 1 / weights)
        )
        close(np.diff(limits)[:, 0], 2 * half)

    formula = truefit.lm("y ~ x", frame, weights="w")
    arrays = truefit.fit(frame[["x"]], frame.y, weights=w)
    check(formula.predict_interval(frame), w)
    gaps = frame.assign(x=frame.x.where(frame.g > 0))
    check(formula.predict_interval(gaps, weights=w), np.where(frame.g > 0, w, np.nan))
    for fit in formula, arrays:
        check(fit.predict_interval(frame, weights=2.5), 2.5)
        for weights in "pop", frame["pop"], frame["pop"].tolist():
            check(fit.predict_interval(frame, weights=weights), frame["pop"])
        check(fit.predict_interval(frame[["x"]], "confidence"), np.inf)
        assert fit.predict_interval(frame[:1], weights=0).tolist() == [[-np.inf, np.inf]]
        for weights, expected in ("pop", frame["pop"]), (4.0, 4.0):
            write_predictions(
                fit.record, open_table(frame), out := io.BytesIO(), "prediction", 0.95, weights
            )
            check(pd.read_csv(io.BytesIO(out.getvalue())).to_numpy()[:, 1:], expected)
        for message, weights in [
            ("depends on the new row's weight", None),
            ("must be finite and not negative", -1),
            ("must be finite and not negative", "x"),
            ("60 rows, but weights has 59", w[1:]),
            ("60 rows, but weights has 120", np.r_[w, w]),
            ("wait", "wait"),
            ("different indexes", frame.w[::-1]),
        ]:
            with pytest.raises(truefit.DataError, match=message):
                fit.predict_interval(frame[["x"]], weights=weights)


@pytest.mark.parametrize("options", [{"ridge": 1}, {"positive": True}, {"solver": "bgd"}])
def test_a_fit_without_inference_has_no_such_attributes(frame, options):
    fit = truefit.lm("y ~ x + z", frame, **options)
    assert not any(hasattr(fit, name) for name in ("se", "t", "p", "vcov", "f"))
    with pytest.raises(truefit.Error, match="no standard errors"):
        fit.se  # noqa: B018
