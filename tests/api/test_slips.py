"""A likely slip gets a pointer to the right call."""

from importlib.metadata import version
from typing import get_args

import pytest

import truefit
from truefit.inference import kinds
from truefit.solvers.registry import BY_NAME, SolverName

X, Y = [1, 2, 3, 4], [2, 4, 7, 9]


@pytest.mark.parametrize(
    ("options", "pointer"),
    [
        ({"learning_rate": 0.01}, r"solver=truefit.GradientDescent\(learning_rate=...\)"),
        ({"max_iter": 10}, r"GradientDescent\(epochs=...\)"),
        ({"max_iterations": 10}, r"truefit.Iterative\(max_iterations=...\)"),
        ({"alpha": 1}, "called ridge"),
        ({"sample_weight": X}, "called weights"),
        ({"covtype": "HC3"}, "Did you mean cov"),
        ({"data": X}, "use truefit.lm"),
    ],
)
def test_a_keyword_that_fit_does_not_take(options, pointer):
    with pytest.raises(truefit.Error, match=f"^fit has no option .*{pointer}") as raised:
        truefit.fit(X, Y, **options)
    assert isinstance(raised.value, TypeError)


@pytest.mark.parametrize(
    ("options", "pointer"), [({"intercept": False}, "write '- 1'"), ({"sep": ";"}, "separator")]
)
def test_a_keyword_that_lm_does_not_take(options, pointer):
    with pytest.raises(truefit.Error, match=pointer):
        truefit.lm("y ~ x", {"x": X, "y": Y}, **options)


def test_a_rate_in_the_place_of_the_batch_size():
    with pytest.raises(truefit.Error, match=r"GradientDescent\(learning_rate=0.01\)"):
        truefit.GradientDescent(0.01)


def test_settings_that_are_not_called():
    with pytest.raises(truefit.Error, match=r"truefit.Iterative\(\)"):
        truefit.fit(X, Y, solver=truefit.Iterative)


def test_an_editor_is_offered_every_solver():
    assert get_args(SolverName) == tuple(BY_NAME)


def test_the_version_is_the_installed_one():
    assert truefit.__version__ == version("truefit")


def test_an_editor_is_offered_every_kind_of_errors():
    assert get_args(get_args(kinds.Cov)[0]) == tuple(kinds.BY_NAME)


def test_alpha_for_an_interval():
    with pytest.raises(truefit.Error, match="level=0.95"):
        truefit.fit(X, Y).conf_int(alpha=0.05)


@pytest.mark.parametrize("data", [{"x": X, "y": Y}, "table.csv"])
def test_the_data_before_the_formula(data):
    with pytest.raises(truefit.FormulaError, match="formula comes first"):
        truefit.lm(data, "y ~ x")


def test_a_call_without_a_solver_is_not_pointed_to_one():
    with pytest.raises(truefit.Error, match="has no option 'epochs'") as raised:
        truefit.loss_and_gradient([0, 1], X, Y, epochs=5)
    assert "solver" not in str(raised.value)
