"""A collinearity warning names both sides of each relation, briefly."""

import numpy as np
import pytest

import truefit


def warning_of(call, *arguments, **options):
    with pytest.warns(truefit.CollinearityWarning) as seen:
        call(*arguments, **options)
    return str(seen[0].message)


def test_many_dummies_go_by_their_terms():
    rng = np.random.default_rng(0)
    town = np.arange(900) % 150
    table = {"y": rng.normal(size=900), "town": town, "county": town // 5, "size": 1 + town**0.5}
    message = warning_of(truefit.lm, "y ~ factor(town) + factor(county) + size", table)
    assert message.startswith(
        "29 columns of 'factor(county)' are linear combinations of 145 columns of 'factor(town)'. "
        "'size' is a linear combination of 'Intercept' and 149 columns of 'factor(town)'. "
    )


def test_many_relations_still_name_both_sides():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 7))
    X = np.c_[X, 2 * X[:, :6], 3 * X[:, 0], np.ones((60, 2))]
    assert warning_of(truefit.fit, X, rng.normal(size=60)).startswith(
        "'x7', 'x13' are linear combinations of 'x0'. "
        "'x8' is a linear combination of 'x1'. "
        "'x9' is a linear combination of 'x2'. "
        "'x10', 'x11', 'x12' are linear combinations of 'x3', 'x4', 'x5'. "
        "'x14', 'x15' are constant. "
    )


def test_columns_that_nearly_stand_in_for_each_other_are_named():
    a, b, c, y = np.random.default_rng(2).normal(size=(4, 50))
    X = np.c_[a, a + 1.5e-14 * b, c, 3 * a]
    assert "linear combination" in (message := warning_of(truefit.fit, X, y))
    assert "of 'x0'" in message and "'x2'" not in message
