"""A new solver needs only its own class and a registration."""

import pickle

import numpy as np
import pytest

import truefit
from truefit.base.rows import joined
from truefit.model.options import Solver
from truefit.model.source import Ability
from truefit.solvers.given import solutions_at
from truefit.solvers.registry import BY_NAME

TABLE = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 4, 7, 9, 10, 11]}


class LapackSolver(Solver):
    title = "LAPACK"
    honours = frozenset()

    def solve(self, source, options):
        source.require(Ability.BLOCKS, self.title)
        rows = joined(source.blocks())
        X, Y = np.column_stack([np.ones(rows.count), *rows.dense]), np.column_stack(rows.responses)
        return solutions_at(source, "lapack", np.linalg.lstsq(X, Y)[0].T, 0.0)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(BY_NAME, "lapack", LapackSolver())


def test_it_fits_prints_and_is_stored():
    fit = pickle.loads(pickle.dumps(truefit.lm("y ~ x", TABLE, solver="lapack")))
    assert fit.params == pytest.approx([2 / 3, 13 / 7]) and fit.digits > 12
    assert "Correct digits" in fit.summary() and "Epochs" not in fit.summary()
    assert not fit.has_inference


def test_it_is_refused_what_it_does_not_declare():
    with pytest.raises(truefit.Error, match="LAPACK cannot honour ridge"):
        truefit.lm("y ~ x", TABLE, solver="lapack", ridge=1)
    with pytest.raises(truefit.Error, match="LAPACK needs the rows"):
        truefit.Accumulator().add(TABLE["x"], TABLE["y"]).fit(solver="lapack")
