"""Fits of every sort, and what it means for one to come back whole."""

import numpy as np
import scipy.sparse

import truefit

RNG = np.random.default_rng(0)
TABLE = {
    "y": RNG.lognormal(size=60),
    "x": np.append(RNG.normal(size=59) + 1e6, np.nan),
    "w": RNG.uniform(1, 2, 60),
    "g": list("abç") * 20,
    "firm": np.arange(60) % 7,
}
X, Y = RNG.normal(size=(40, 140)), RNG.normal(size=(40, 2))
TALL = RNG.normal(size=(400, 150))
ALIASED = np.c_[TALL, TALL[:, 0] * 2]
FAR = np.c_[np.arange(40) == 0, np.append(X[1:, 0], 1e9)]
SPARSE = scipy.sparse.random(40, 6000, 0.01, "csr", random_state=0)
LEVELS = {"y": TALL[:, 0], "g": np.arange(400) % 100, "firm": np.arange(400) % 7}
DAYS = np.datetime64("2020-01-01") + np.arange(40)

FITS = {
    "formula": lambda: (
        truefit.lm("log(y) ~ poly(x, 2) * g + I(2 * w) + w", TABLE, weights="w"),
        TABLE,
    ),
    "clustered": lambda: (truefit.lm("y ~ x", TABLE, cluster=["firm", "g"]), TABLE),
    "ridge": lambda: (truefit.lm("y ~ x + g", TABLE, ridge="auto"), TABLE),
    "positive": lambda: (truefit.fit(X[:, :5], Y[:, 0], positive=True), X[:, :5]),
    "second response": lambda: (
        truefit.fit_many(X[:, :3], Y, cov="HC3", intercept=False)[1],
        X[:, :3],
    ),
    "shortest": lambda: (truefit.fit(X, Y[:, 0]), X),
    "dual": lambda: (truefit.fit(X, Y[:, 0], solver="dual"), X),
    "iterative": lambda: (truefit.fit(X, Y[:, 0], solver="iterative"), X),
    "wide": lambda: (truefit.fit(TALL, TALL[:, 0] ** 2, cov="HC1"), TALL[:9]),
    "wide and aliased": lambda: (
        truefit.fit(ALIASED, TALL[:, 0] ** 2, collinear="drop"),
        ALIASED[:9],
    ),
    "many levels": lambda: (truefit.lm("y ~ factor(g)", LEVELS, cluster="firm"), LEVELS),
    "extreme rows": lambda: (truefit.fit(FAR, Y[:, 0], cov="HC3"), FAR),
    "numbered columns": lambda: (truefit.fit(SPARSE, Y[:, 0], ridge=1.0), SPARSE),
    "no predictors": lambda: (truefit.lm("y ~ 1", TABLE, cov="HC0"), TABLE),
    "nothing kept": lambda: (truefit.fit(np.zeros(40), Y[:, 0], intercept=False), [0]),
    "times": lambda: (truefit.fit(DAYS, Y[:, 0], frequencies=np.full(40, 1e15)), DAYS),
    "descent": lambda: (
        truefit.fit(X[:, :2], Y[:, 0], solver=truefit.GradientDescent(keep_path=True)),
        X[:, :2],
    ),
}


def assert_same(restored, fit, data):
    assert restored.predict(data).tobytes() == fit.predict(data).tobytes()
    assert restored.summary() == fit.summary()
    assert restored.solution.route == fit.solution.route
    for name in "params", "history", "path", "step_losses", "digits", "loglik", "df_resid":
        np.testing.assert_array_equal(getattr(restored, name), getattr(fit, name))
    if fit.has_inference:
        np.testing.assert_array_equal(restored.vcov, fit.vcov)
        np.testing.assert_array_equal(restored.predict_interval(data), fit.predict_interval(data))
        assert restored.anova().equals(fit.anova())
