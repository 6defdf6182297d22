"""Aliased columns: finding them, naming them, and the solution that each mode gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Exact, conditioned, shortest_slopes

import truefit
from truefit.moments import pivoting

pytestmark = pytest.mark.filterwarnings("ignore::truefit.CollinearityWarning")


def with_sum(n, dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = (rng.normal(size=(3, n)) + [[100], [-3], [0]]).astype(dtype)
    return np.c_[a, b, a + b, c], a + 2 * c + rng.normal(size=n)


@pytest.mark.parametrize("n", [12, 300_000])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_rounded_sum_is_aliased(n, dtype):
    X, y = with_sum(n, dtype)
    with pytest.warns(
        truefit.CollinearityWarning, match="'x2' is a linear combination of 'x0', 'x1'"
    ) as seen:
        fit = truefit.fit(X, y, collinear="drop")
    assert seen[0].filename == __file__
    assert (fit.aliased, fit.rank, fit.df_resid) == (["x2"], 4, n - 4)
    reduced = np.c_[np.ones(n), X[:, [0, 1, 3]]]
    expected = np.linalg.lstsq(reduced, y)[0]
    np.testing.assert_allclose(fit.params, np.insert(expected, 3, np.nan), rtol=1e-8, atol=1e-11)
    np.testing.assert_allclose(fit.predict(X), reduced @ expected)


def test_the_dtype_decides_what_counts_as_rounding():
    X, y = with_sum(50, "f4")
    assert truefit.fit(X.astype("f8"), y).aliased == []


def test_a_column_that_others_nearly_reproduce_is_kept():
    X, y = with_sum(50)
    X[:, 2] += 2e-12 * np.random.default_rng(1).normal(size=50)
    assert truefit.fit(X, y).rank == 5


@given(
    st.lists(st.integers(-200, 200), min_size=4, max_size=4), st.sampled_from(["drop", "min_norm"])
)
def test_units_change_no_rank_decision_or_fitted_value(powers, mode):
    X, y = with_sum(30)
    scaled = X * 10.0 ** np.array(powers)
    fit, kept = truefit.fit(scaled, y, collinear=mode), np.c_[np.ones(30), X[:, [0, 1, 3]]]
    assert fit.aliased == ["x2"]
    np.testing.assert_allclose(fit.predict(scaled), kept @ np.linalg.lstsq(kept, y)[0], rtol=1e-11)


def test_min_norm_has_errors_only_for_what_the_data_determine():
    X, y = with_sum(40)
    fit, exact = truefit.fit(X, y), Exact(X[:, [0, 1, 3]], y)
    np.testing.assert_allclose(
        fit.slopes, np.linalg.lstsq(X - X.mean(0), y - y.mean(), rcond=1e-10)[0]
    )
    np.testing.assert_allclose(fit.se, [exact.se[0], np.nan, np.nan, np.nan, exact.se[3]])


def test_powers_that_take_part_in_relations_have_no_errors():
    rng = np.random.default_rng(0)
    x = 5 + rng.random((150, 1))
    fit = truefit.fit(np.c_[x ** np.arange(1, 20), rng.normal(size=150)], rng.normal(size=150))
    assert np.isnan(fit.se[:-1]).all() and fit.se[-1] > 0


def test_min_norm_ignores_rounding_noise_on_a_tiny_column():
    rng = np.random.default_rng(2)
    tiny, c = rng.normal(size=(2, 40))
    fit = truefit.fit(np.c_[tiny * 1e-12, c, c + 273.15], tiny + 2 * c)
    np.testing.assert_allclose(fit.slopes, [1e12, 1, 1], rtol=1e-12)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("multiple", [0.3, 70.3])
def test_min_norm_ignores_correlated_columns_that_fit_a_relation_s_roundings(seed, multiple):
    rng = np.random.default_rng(seed)
    units = np.array([1e-9, 1e-12, 1.0, 1e-6, 1e5])
    kept = conditioned(rng, 30, 5, 1e4) * units
    X, y = np.c_[kept, multiple * kept[:, 2]], kept @ (1 / units) + rng.normal(size=30)
    expected = np.append(Exact(kept, y).params[1:], 0.0)
    expected[[2, 5]] = expected[2] * np.array([1, multiple]) / (1 + multiple**2)
    fit, scales = truefit.fit(X, y), X.std(axis=0)
    error = np.linalg.norm((fit.slopes - expected) * scales) / np.linalg.norm(expected * scales)
    assert error < 1e-10
    assert 10 < fit.digits < -np.log10(max(error - 3e-16, 1e-16))


def smooth_family(kind):
    """Columns that span a dozen or two directions, which reproduce the response but for noise."""
    rng, places = np.random.default_rng(1), np.linspace(0, 1, 90)
    if kind == "spectra":
        amounts = rng.random((400, 12))
        X, y = amounts @ np.exp(-(((places - rng.random((12, 1))) / 0.05) ** 2)), amounts[:, 0]
    else:
        x = rng.random(400)
        X, y = np.exp(-(((x[:, None] - places) / 0.12) ** 2)), np.sin(12 * x)
    return X, y + 0.01 * rng.normal(size=400)


@pytest.mark.parametrize("kind", ["spectra", "radial bases"])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("options", [{}, {"collinear": "drop"}, {"ridge": "auto"}])
def test_a_smooth_family_of_columns_loses_no_signal(kind, dtype, options):
    X, y = smooth_family(kind)
    fit = truefit.fit(X := X.astype(dtype), y, **options)
    A = np.c_[np.ones(len(y)), X]
    least = np.square(y - A @ np.linalg.lstsq(A, y, rcond=1e-5)[0]).sum()
    assert least < 0.05
    assert np.square(y - fit.predict(X)).sum() < 1.05 * least


@given(st.integers(0, 10**6), st.sampled_from(["decays", "radial bases"]), st.sampled_from("fd"))
def test_a_smooth_family_has_one_rank_in_any_units(seed, kind, dtype):
    rng = np.random.default_rng(seed)
    x, places = rng.random((150, 1)), np.linspace(0, 1, 40)
    exponents = x * places * 20 if kind == "decays" else ((x - places) / rng.uniform(0.1, 0.8)) ** 2
    X, y = np.exp(-exponents), np.sin(5 * x[:, 0]) + 0.01 * rng.normal(size=150)
    plain, scaled = (
        truefit.fit((X * units).astype(dtype), y, collinear="drop")
        for units in (1, 10.0 ** rng.integers(-9, 10, 40))
    )
    assert scaled.rank == plain.rank
    assert scaled.sigma == pytest.approx(plain.sigma, rel=0.02)


def test_a_model_opens_with_the_columns_that_another_machine_kept(monkeypatch, tmp_path):
    X, y = smooth_family("radial bases")
    fit = truefit.fit(X, y, collinear="drop")
    fit.save(tmp_path / "model.json")
    order = np.append(0, np.random.default_rng(0).permutation(X.shape[1]) + 1)
    monkeypatch.setattr(pivoting, "pivoted_order", lambda factor: order)
    assert truefit.fit(X, y, collinear="drop").aliased != fit.aliased
    loaded = truefit.load(tmp_path / "model.json")
    assert loaded.summary() == fit.summary()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_duration_is_aliased_and_its_ends_are_not(dtype):
    rng = np.random.default_rng(3)
    start, length = rng.uniform(0, 1e3, 200), rng.uniform(1, 3, 200)
    X = np.c_[start, start + length, length].astype(dtype)
    assert truefit.fit(X, rng.normal(size=200), collinear="drop").aliased == ["x2"]


@pytest.mark.parametrize("unit", [1e-8, 1e-4])
def test_sharing_with_far_larger_columns_changes_no_fitted_value(unit):
    rng = np.random.default_rng(4)
    large, small = rng.normal(size=(2, 50)) * [[1e3], [0.01]]
    X = np.c_[large, small * unit, large + small].astype("f4")
    y = large / 1e3 + small * 100 + 0.1 * rng.normal(size=50)
    least = Exact(X[:, :2], y).residuals
    np.testing.assert_allclose(
        y - truefit.fit(X, y).predict(X), [float(e) for e in least], atol=0.01
    )


@given(st.integers(0, 10**6), st.integers(2, 9), st.integers(0, 12), st.sampled_from([0, 3, 9, 60]))
def test_more_columns_than_rows(seed, n, extra, spread):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n + extra)) * 10.0 ** rng.integers(-spread, spread + 1, n + extra)
    y = rng.normal(size=n)
    fit, exact, s = truefit.fit(X, y), shortest_slopes(X, y), X.std(axis=0)
    assert fit.rank == n
    assert np.linalg.norm((fit.slopes - exact) * s) < 1e-11 * np.linalg.norm(exact * s)
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-9)


def test_a_wide_problem_past_the_small_solver():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(90, 300)), rng.normal(size=90)
    np.testing.assert_allclose(
        truefit.fit(X, y, intercept=False).slopes, np.linalg.pinv(X) @ y, atol=1e-13
    )


@pytest.mark.parametrize("width", [2, 80])
def test_constants_zeros_and_near_constants(width):
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(3000, width)), rng.normal(size=3000)
    nearly = np.where(np.arange(3000) % 2, 0.1 + 0.2, 0.3)
    expected = np.linalg.lstsq(np.c_[np.ones(3000), X], y)[0]
    for column in np.zeros(3000), np.full(3000, 0.1), nearly:
        fit = truefit.fit(np.c_[column, X], y)
        assert fit.aliased == ["x0"]
        np.testing.assert_allclose(fit.params, np.insert(expected, 1, 0), atol=1e-13)


def test_a_constant_stands_in_for_an_absent_intercept():
    fit = truefit.fit([[2, 0], [2, 1], [2, 2]], [1, 3, 5], intercept=False)
    np.testing.assert_allclose(fit.params, [0.5, 2])


def test_error_mode():
    with pytest.raises(truefit.DataError, match="'x2' is a linear combination"):
        truefit.fit(*with_sum(20), collinear="error")


def test_degenerate_shapes_still_summarise():
    alone = truefit.fit([[3.0, 4.0]], [5.0])
    assert alone.params.tolist() == [5, 0, 0]
    mean = truefit.fit(np.empty((3, 0)), [1, 2, 6])
    assert (mean.params.tolist(), mean.r2, mean.se[0]) == ([3], 0, pytest.approx((7 / 3) ** 0.5))
    flat = truefit.fit([1, 2, 3], [0.1, 0.1, 0.1])
    assert flat.params.tolist() == [0.1, 0]
    nothing = truefit.fit([0, 0, 0], [1, 2, 2], intercept=False)
    assert (nothing.params.tolist(), nothing.rank, nothing.sigma) == ([0], 0, 3**0.5)
    for fit in alone, mean, flat, nothing:
        assert "Observations" in fit.summary()


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 100), ("f2", 0), ("f8", 1e12)])
def test_coarse_columns_still_give_the_exact_shortest_slopes(dtype, offset):
    rng = np.random.default_rng(5)
    X, y = (rng.normal(size=(15, 60)) + offset).astype(dtype), rng.normal(size=15)
    np.testing.assert_allclose(truefit.fit(X, y).slopes, shortest_slopes(X, y), atol=1e-13)


def test_a_weightless_batch_does_not_coarsen_the_columns():
    rng = np.random.default_rng(6)
    x, z, y = rng.normal(size=(3, 30))
    accumulator = truefit.Accumulator().add(np.c_[x, x + 1e-8 * z], y)
    assert accumulator.add(np.ones((1, 2), "f4"), [1], [0]).fit().aliased == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("level", [0.0, 3.0])
def test_a_constant_response_hides_no_aliased_column(seed, level):
    X = np.random.default_rng(seed).normal(size=(20_000, 6))
    X[:, 5] = X[:, 0] + X[:, 1]
    with pytest.warns(truefit.CollinearityWarning):
        fit = truefit.fit(X, np.full(len(X), level))
    assert (fit.rank, fit.aliased) == (6, ["x5"])


@pytest.mark.parametrize("seed", range(4))
def test_vif_of_every_level_without_an_intercept(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(40_000, 3)), np.eye(3)[rng.integers(3, size=40_000)]]
    found = list(truefit.fit(X, rng.normal(size=len(X)), intercept=False).vif().values())
    assert found == pytest.approx([1, 1, 1, np.inf, np.inf, np.inf], abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_positive_slopes_on_opposite_columns_that_cancel_to_rounding(seed):
    rng = np.random.default_rng(seed)
    Z = conditioned(rng, 300, 5, 1e3)
    X = np.c_[Z, -Z[:, 0], -Z @ rng.random(5)].astype("f4")
    y = Z @ rng.normal(size=5) + 0.1 * rng.normal(size=300)
    fit = truefit.fit(X, y, positive=True)
    assert (fit.slopes >= 0).all()
    # With the last column, positive multiples reach every direction.
    assert np.square(y - fit.predict(X)).sum() < 1.01 * float(Exact(X[:, :5], y).rss)
