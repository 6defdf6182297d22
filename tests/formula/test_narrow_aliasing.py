"""The roundings of float32 and float16 alias a rounded copy, and never a column's own powers."""

import numpy as np
import polars as pl
import pytest
from formula.designs import Rebatched
from oracle import Exact

import truefit
from truefit.formula import learn

rng = np.random.default_rng(43)
YEARS = np.repeat(np.arange(1990.0, 2025), 12)
OTHERS = {
    "y": rng.normal(size=len(YEARS)) + 1e-3 * (YEARS - 2000) ** 3,
    "z": rng.normal(size=len(YEARS)),
    "g": rng.choice(["a", "b"], len(YEARS)),
}
CUBIC = "y ~ x + I(x^2) + I(x^3)"


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_cubic_in_years_is_exact(dtype):
    fit = truefit.lm(CUBIC, OTHERS | {"x": YEARS.astype(dtype)})
    assert Exact(YEARS[:, None] ** [1, 2, 3], OTHERS["y"]).error(fit.slopes) < 1e-10


@pytest.mark.parametrize("x", [YEARS, YEARS + np.arange(len(YEARS)) % 12 / 12])
@pytest.mark.parametrize(
    "terms",
    [
        "I(x^3) + I(x^2) + I(x) + z",
        "poly(x, 3, raw = TRUE)",
        "x + log(x) + sqrt(x)",
        "x * I(x^2)",
        "g * (x + I(x^2) + I(x^3))",
    ],
)
def test_functions_of_a_column_are_as_in_float64(terms, x):
    narrow = x.astype("f4")
    fits = [truefit.lm(f"y ~ {terms}", OTHERS | {"x": x}) for x in (narrow, narrow.astype("f8"))]
    np.testing.assert_allclose(fits[0].params, fits[1].params, rtol=1e-9)


def test_a_product_of_columns_far_from_zero_is_kept():
    x, z = (rng.integers(0, 20, (2, len(YEARS))) + 100_000).astype("f4")
    fit = truefit.lm("y ~ x * z", OTHERS | {"x": x, "z": z})
    X = np.column_stack([x, z, x.astype("f8") * z])
    assert Exact(X, OTHERS["y"]).error(fit.slopes) < 1e-10


@pytest.mark.parametrize("size", [3, 12, 50])
def test_blocks_of_sorted_years_all_count_as_exact(size):
    data = pl.DataFrame(OTHERS | {"x": YEARS.astype("f4")})
    assert learn(f"{CUBIC} + z", Rebatched(data, size)).moments.roundings.max() == 2.0**-52


@pytest.mark.parametrize(
    ("terms", "aliased"),
    [
        ("z + copy", "copy"),
        ("z + copy + I(copy^2)", "copy"),
        ("copy + I(copy^2) + z", "z"),
        ("z + copy + I(copy^2) + x + I(x^2) + I(x^3)", "copy"),
        ("(a + b + total)^2 - a:total - b:total", "total"),
    ],
)
def test_a_rounded_copy_is_still_aliased(terms, aliased):
    a, b = np.random.default_rng(0).normal(size=(2, len(YEARS))).astype("f4")
    narrow = {"x": YEARS.astype("f4"), "copy": OTHERS["z"].astype("f4"), "total": a + b}
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.lm(f"y ~ {terms}", OTHERS | narrow | {"a": a, "b": b})
    assert list(fit.aliased) == [aliased]
