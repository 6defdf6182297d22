"""Files that release 0.1.0 saved open whole. They are never regenerated."""

import json
from pathlib import Path

import numpy as np
import pytest

import truefit

FIXTURES = Path(__file__).parents[1] / "fixtures"
# Each has a file, new data (text for a file of it), and the answers of that release.
ANSWERS = json.loads((FIXTURES / "format-1-answers.json").read_text())


def test_format_1_still_opens():
    # The groups' means are 2, 11 and 21, each from two rows a distance of 1 away.
    fit = truefit.load(FIXTURES / "format-1-formula.json")
    assert fit.names == ["Intercept", "g[b]", "g[c]"]
    np.testing.assert_allclose([fit.params, fit.se], [[2, 9, 19], [1, 2**0.5, 2**0.5]])
    np.testing.assert_allclose(fit.predict({"g": ["c", "a"]}), [21, 2])
    assert fit.n_dropped == 1
    # y = 2, 4, 7, 9, 10, 11 on x = 1 to 6.
    fit = truefit.load(FIXTURES / "format-1-arrays.json")
    np.testing.assert_allclose(fit.predict([0, 7]), [2 / 3, 41 / 3])
    residuals = np.array([2, 4, 7, 9, 10, 11]) - 2 / 3 - 13 / 7 * np.arange(1, 7)
    assert fit.se[1] == pytest.approx(np.linalg.norm(residuals * (np.arange(1, 7) - 3.5)) / 17.5)
    fit = truefit.load(FIXTURES / "format-1-descent.json")
    np.testing.assert_allclose(
        [*fit.params, fit.history[49]], [0.465037481, 1.903906737, 0.210258692]
    )


@pytest.mark.parametrize("name", ANSWERS)
def test_the_answers_of_the_release(name, tmp_path):
    data, expected, path = ANSWERS[name]["data"], ANSWERS[name]["expected"], tmp_path / "model.json"
    if isinstance(data, str):
        (tmp_path / "new.csv").write_text(data)
        data = tmp_path / "new.csv"
    path.write_text(json.dumps(ANSWERS[name]["file"]))
    for _ in "format 1", "saved again":
        fit = truefit.load(path)
        np.testing.assert_array_equal(fit.params, expected["params"])
        np.testing.assert_allclose(fit.predict(data), expected["predictions"], rtol=1e-13)
        assert fit.has_inference == ("se" in expected)
        if fit.has_inference:
            for key in "se", "p", "f":
                np.testing.assert_allclose(getattr(fit, key), expected[key], rtol=1e-9)
            assert fit.cov == expected["cov"]
            assert expected["errors"] in str(fit.summary())
        fit.save(path)
