"""examples/tutorial.py runs, and what it teaches is true."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

SCRIPT = str(Path(__file__).parents[2] / "examples" / "tutorial.py")
tutorial = SimpleNamespace(**runpy.run_path(SCRIPT))

# X, the first and fiftieth losses, the parameters after 50 epochs, and the exact solution.
CASES = [
    (
        tutorial.ONE_PREDICTOR,
        [21.885067361, 0.210258692],
        [0.465037481, 1.903906737],
        [2 / 3, 13 / 7],
    ),
    (
        tutorial.THREE_PREDICTORS,
        [4.519208565, 0.097105042],
        [0.085876104, 0.551322293, 0.897591212, 0.015343739],
        [-5 / 6, -1 / 4, 3 / 2, 1 / 12],
    ),
]


@pytest.mark.parametrize("form", tutorial.FORMS)
@pytest.mark.parametrize(("X", "ends", "params"), [case[:3] for case in CASES])
def test_each_form_is_the_textbook_descent(form, X, ends, params):
    found, losses = tutorial.FORMS[form](X, tutorial.Y, 50)
    assert_allclose([losses[0], losses[49]], ends, atol=1e-9, rtol=0)
    assert_allclose(found, params, atol=1e-9, rtol=0)
    assert_allclose(losses, tutorial.matrix_form(X, tutorial.Y, 50)[1], rtol=1e-12)


@pytest.mark.parametrize(("X", "exact"), [(case[0], case[3]) for case in CASES])
def test_descent_nears_the_answer_that_the_others_share(X, exact):
    answers = tutorial.answers(X, tutorial.Y)
    for name in ("closed form", "truefit.fit", "scikit-learn"):
        assert_allclose(answers[name], exact, rtol=1e-8)
    early, late = answers["descent, 50 epochs"], answers["descent, 5,000 epochs"]
    assert np.linalg.norm(late - exact) < np.linalg.norm(early - exact)
    assert np.allclose(late, exact, atol=1e-4) == (len(exact) == 2)  # the valley is slow


@pytest.mark.parametrize("has_sklearn", [True, False])
def test_the_script_prints_its_tables(capsys, monkeypatch, has_sklearn):
    if not has_sklearn:
        monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    runpy.run_path(SCRIPT, run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("21.885067361") == printed.count("4.519208565") == 4
    assert "Rates above 0.125 diverge" in printed
    assert ("scikit-learn" in printed) == has_sklearn
