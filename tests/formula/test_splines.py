"""bs, ns and cut, against R's answers, SciPy's B-splines and their defining properties."""

import json
import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline, CubicSpline

import truefit
from tests.formula.designs import Rebatched, as_matrix, design_of
from truefit.formula import learn
from truefit.formula.transforms import quantiles

pytestmark = pytest.mark.filterwarnings("ignore::truefit.ExtrapolationWarning")


def table(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.gamma(3, 10, n)
    columns = {"x": x, "y": np.sin(x / 15) + rng.normal(size=n), "k": rng.integers(0, 4, n)}
    return pl.DataFrame(columns | {"g": rng.choice(["a", "b"], n)})


def basis(term, data, new=None):
    design = design_of(f"y ~ {term}", data)
    return np.vstack([as_matrix(x) for x in design.read((new or data,), observed=False)])


def knots_of(design):
    ((origin, knots),) = design.parts[1].values()
    return [origin + knot for knot in knots]


@pytest.mark.parametrize("which", range(4))
def test_the_answers_of_r(which, reference, tmp_path):
    case = json.loads((reference / "applied/answers.json").read_text())["curves"][which]
    fit = truefit.lm(case["formula"], reference / "applied/Wage.csv")
    np.testing.assert_allclose(fit.params, list(case["coef"].values()), rtol=1e-9)
    np.testing.assert_allclose(fit.se, list(case["se"].values()), rtol=1e-9)
    fit.save(tmp_path / "model.json")
    predictions = truefit.load(tmp_path / "model.json").predict(pl.DataFrame(case["newdata"]))
    np.testing.assert_allclose(predictions, case["predict"], rtol=1e-10)


@given(st.integers(1, 6), st.integers(0, 5), st.booleans())
def test_bs_is_scipys_basis_on_numpys_quantiles(degree, count, intercept):
    data, new = table(), np.linspace(-20, 150, 40)
    knots = np.pad(np.quantile(data["x"], np.linspace(0, 1, count + 2)), degree, "edge")
    expected = BSpline(knots, np.eye(count + degree + 1), degree)(new)[:, not intercept :]
    term = f"bs(x, {count + degree + intercept}, degree = {degree}, intercept = {intercept})"
    np.testing.assert_allclose(basis(term, data, {"x": new}), expected, rtol=1e-9, atol=1e-13)


@given(st.integers(1, 8))
def test_ns_is_a_natural_cubic_spline_that_continues_as_a_line(df):
    data, new = table(), np.linspace(-20, 150, 40)
    knots = np.quantile(data["x"], np.linspace(0, 1, df + 1))
    curve = CubicSpline(knots, basis(f"ns(x, {df})", data, {"x": knots}), bc_type="natural")
    inside = new.clip(knots[0], knots[-1])
    expected = curve(inside) + (new - inside)[:, None] * curve(inside, 1)
    np.testing.assert_allclose(basis(f"ns(x, {df})", data, {"x": new}), expected, atol=1e-11)


def test_bs_warns_beyond_its_knots_and_ns_does_not():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit = truefit.lm("y ~ bs(x, 5)", table())
        fit.predict(table())
        for term in "ns(x, 5)", "bs(x, 5, warn.outside = FALSE)":
            truefit.lm(f"y ~ {term}", table()).predict([500])
    with pytest.warns(truefit.ExtrapolationWarning, match=r"beyond .* 'bs\(x, 5\)'"):
        assert np.isfinite(fit.predict([500])).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("function", "df"), [("bs", 6), ("ns", 4)])
def test_knots_that_tie_at_the_boundary_are_merged(function, df, sign, tmp_path):
    x = sign * np.r_[np.zeros(20), 1:11]
    data = {"x": x, "y": np.cos(x) + np.arange(30) / 50, "g": ["a", "b"] * 15}
    fit = truefit.lm(f"y ~ {function}(x, {df}) + g", data, collinear="error")
    expected = truefit.lm(f"y ~ {function}(x, knots = {sign * 2.75}) + g", data)
    np.testing.assert_allclose(fit.params, expected.params)
    assert f"leaves {df - 2} of its {df} columns" in fit.summary()
    fit.save(tmp_path / "model.json")
    for copy in truefit.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert copy.names == fit.names
        assert copy.score(data).r2 == pytest.approx(fit.r2)


def test_inner_quantiles_that_tie_are_merged_but_a_knot_written_twice_is_kept():
    data = {"x": np.r_[0:5, [5] * 20, 6:11], "y": np.arange(30) % 7}
    assert knots_of(design_of("y ~ bs(x, 6)", data)) == [0, 5, 10]
    assert knots_of(design_of("y ~ bs(x, knots = c(5, 5, 10))", data)) == [0, 5, 5, 10]


VALUES = st.lists(
    st.floats(-1e100, 1e100).filter(lambda x: abs(x) > 1e-200)
    | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52]),
    min_size=2,
    max_size=120,
).filter(lambda x: max(x) - min(x) > 1e-100)


@given(VALUES, st.integers(1, 40), st.booleans())
def test_knots_are_exact_in_any_blocks_and_any_room(values, size, has_frequencies):
    counts = 1 + np.arange(len(values)) % 3 * has_frequencies
    data = {"x": values, "y": values, "k": counts}
    formula, repeated = "y ~ ns(x, knots = quantile(x, 0.3))", np.repeat(values, counts)
    whole = design_of(formula, {"x": repeated[::-1], "y": repeated})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "MOST_BINS", 8)
        roles = {"frequencies": "k"} if has_frequencies else {}
        assert learn(formula, Rebatched(data, size), **roles).design.parts[1] == whole.parts[1]
    low, high = (np.quantile(repeated, 0.3, method=way) for way in ("lower", "higher"))
    expected = pytest.approx(np.quantile(repeated, 0.3), abs=1e-13 * max(high, -low))
    assert expected in knots_of(whole)


def test_many_different_values_take_two_passes_and_few_take_one():
    x = np.random.default_rng(0).normal(size=100_000)
    for values, passes in (x, 3), (x.round(2), 2):
        blocks = Rebatched({"x": values, "y": x}, 30_000)
        knots = knots_of(learn("y ~ ns(x, 4)", blocks).design)
        np.testing.assert_allclose(knots, np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), rtol=1e-13)
        assert blocks.passes == passes


def test_files_dask_and_frequencies_give_the_same_fit(tmp_path):
    data, formula = table(), "y ~ ns(x, 4) * g + cut(y + x, 3)"
    expected = truefit.lm(formula, data[np.repeat(np.arange(len(data)), data["k"])])
    data.write_csv(tmp_path / "data.csv")
    frame = pytest.importorskip("dask.dataframe").from_pandas(data.to_pandas(), npartitions=4)
    for stored in data, tmp_path / "data.csv", frame:
        fit = truefit.lm(formula, stored, frequencies="k")
        assert (fit.names, fit.design.parts[1]) == (expected.names, expected.design.parts[1])
        np.testing.assert_allclose(fit.params, expected.params, rtol=1e-9)


@pytest.mark.parametrize("term", ["ns(x, 5)", "bs(x, 7)"])
@pytest.mark.parametrize(
    "change", [lambda x: x * 1e-200, lambda x: x * 1e200, lambda x: x + 2**62, lambda x: x - 1e15]
)
def test_units_and_offsets_cost_no_digits(term, change):
    data = {"x": (table()["x"] * 10).cast(int).to_numpy(), "y": table()["y"]}
    moved = truefit.lm(f"y ~ {term}", data | {"x": change(data["x"])})
    np.testing.assert_allclose(moved.params, truefit.lm(f"y ~ {term}", data).params, rtol=1e-10)


def test_knots_may_be_dates():
    hours = np.arange(200)
    data = {"t": np.datetime64("2024-01-01", "ms") + hours * 3_600_000, "h": hours, "y": hours % 9}
    fit = truefit.lm('y ~ ns(t, knots = c("2024-01-03", as.Date("2024-01-05")))', data)
    np.testing.assert_allclose(fit.params, truefit.lm("y ~ ns(h, knots = c(48, 96))", data).params)


def test_quantiles_are_those_of_the_values_between_given_boundary_knots():
    x = table()["x"].to_numpy()
    low, high = np.quantile(x, [0.1, 0.9])
    design = design_of("y ~ ns(x, 2, Boundary.knots = quantile(x, c(.1, .9)))", table())
    np.testing.assert_allclose(knots_of(design), [low, np.median(x[(low < x) & (x < high)]), high])


@pytest.mark.parametrize("term", ["ns(x, 4)", "bs(x, 6)", "bs(x, 2, degree = 1)", "poly(x, 3)"])
def test_derivatives_are_the_limits_of_central_differences(term):
    design = design_of(f"y ~ {term}", table())
    transform, state = design.layout.compiled.transforms[term].transform, design.parts[1][term]
    x = np.r_[-10.0, 20, knots_of(design_of("y ~ ns(x, 2)", table()))[1], 200]
    above, below = (np.array(transform.apply(x + step, state)) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(transform.derivative(x, state), (above - below) / 2e-4, atol=1e-8)


# levels(cut(x, ...)) in R, for x = 1:10
@pytest.mark.parametrize(
    ("settings", "levels", "counts"),
    [
        ("3", "(0.991,4]|(4,7]|(7,10]", [4, 3, 3]),
        ("c(8, 2, 5)", "(2,5]|(5,8]", [3, 3]),
        ("c(2, 5, 8), right = FALSE", "[2,5)|[5,8)", [3, 3]),
        ("c(2, 5, 8), include.lowest = TRUE", "[2,5]|(5,8]", [4, 3]),
        ("c(2, 5, 8), right = F, include.lowest = T", "[2,5)|[5,8]", [3, 4]),
        ("c(-Inf, 2, Inf)", "(-Inf,2]|(2, Inf]", [2, 8]),
        ("c(0, 2.5001, 1234.5)", "(0,2.5]|(2.5,1.23e+03]", [2, 8]),
        ("c(1.999, 2.001, Inf)", "(1.999,2.001]|(2.001,Inf]", [1, 8]),
        ("quantile(x, 0:3/3), include.lowest = TRUE", "[1,4]|(4,7]|(7,10]", [4, 3, 3]),
        ("quantile(x, c(0, 0.5, 1))", "(1,5.5]|(5.5,10]", [4, 5]),
        ('seq(0, 12, 4), labels = c("low", "mid", "high")', "low|mid|high", [4, 4, 2]),
    ],
)
def test_cut_has_the_levels_of_r(settings, levels, counts):
    data, term = {"x": np.arange(1, 11), "y": np.arange(10)}, f"0 + cut(x, {settings})"
    fit = truefit.lm(f"y ~ {term}", data)
    assert [name.split(")[", 1)[1][:-1] for name in fit.names] == levels.split("|")
    assert basis(term, data).sum(axis=0).tolist() == counts
    assert fit.n_dropped == np.isnan(fit.predict(data)).sum() == 10 - sum(counts)


def test_rows_outside_written_breaks_teach_nothing():
    formula, data = "y ~ cut(x, c(10, 30, 60)) + scale(k)", table()
    inside = data.filter(pl.col("x").is_between(10, 60))
    fit = truefit.lm(formula, data)
    np.testing.assert_allclose(fit.params, truefit.lm(formula, inside).params)
    assert fit.dropped.by_variable == {"cut(x, c(10, 30, 60))": len(data) - len(inside)}


def test_a_float32_column_holds_the_breaks_that_are_written():
    data = {"x": np.float32([0.1, 0.3, 0.5]), "y": [0, 0, 0]}
    assert basis("I(1 * cut(x, c(0, 0.3, 1), labels = FALSE))", data).ravel().tolist() == [1, 1, 2]


def test_infinite_breaks_are_saved(tmp_path):
    fit = truefit.lm("y ~ cut(x, c(-Inf, median(x), Inf))", table())
    fit.save(tmp_path / "model.json")
    assert truefit.load(tmp_path / "model.json").predict([-1e9]) == pytest.approx(fit.intercept)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(x, knots = c(20, 500))", r"knot 500 of 'bs\(x, .*outside the rows used"),
        ("ns(x, knots = -1, Boundary.knots = c(-5, 200))", "knot -1 .*outside the rows used"),
        ("ns(x, knots = 50, Boundary.knots = c(10, 40))", "knot 50 .*outside the boundary"),
        ("ns(x, 3, Boundary.knots = c(500, 600))", "no values between its boundary knots"),
        ("ns(x, Boundary.knots = 1)", "two values"),
        ("ns(x, knots = Inf)", "must be finite"),
        ("ns(x, knots = quantile(k))", "quantiles of 'x' itself"),
        ("ns(x, knots = quantile(x, 50))", "between 0 and 1"),
        ("ns(x, 4, knots = 20)", "df and knots disagree"),
        ("bs(x, 2)", "df must be a whole number, 3 to"),
        ("bs(x, degree = 0)", "degree must be"),
        ("ns(0 * x, 2)", "2 or more different values"),
        ("ns(g, 2)", "'g'"),
        ("log(ns(x, 2))", "makes a term"),
        ("cut(x, 1)", "number of intervals"),
        ("cut(x, c(1, 1, 2))", "must all differ"),
        ("cut(k, quantile(k, 0:9/9))", "tie at 0"),
        ('cut(x, 3, labels = c("a", "b"))', "3 names"),
        ("cut(x, c(500, 600, 700))", r"no rows to fit: 'cut\(x"),
    ],
)
def test_mistakes_are_named(term, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm(f"y ~ {term}", table())


@pytest.mark.parametrize(
    ("smaller", "larger", "is_nested"),
    [
        ("x", "ns(x, 4)", True),
        ("log(x) + g", "ns(log(x), 3) * g", True),
        ("x * g", "bs(x, 4, degree = 1) * g", True),
        ("poly(x, 3)", "bs(x, 5)", True),
        ("x | g", "ns(x, 4) | g", True),
        ("ns(x, 2)", "ns(x, 4)", True),
        ("ns(x, 3)", "bs(x, 5)", True),
        ("bs(x, knots = 30, degree = 2)", "bs(x, knots = c(20, 30), degree = 2)", True),
        ("bs(x, knots = 30, degree = 1)", "bs(x, knots = c(30, 30), degree = 2)", True),
        ("ns(x, knots = c(30, 30))", "bs(x, knots = c(30, 30))", True),
        ("ns(k, 2)", "factor(k)", True),
        ("cut(x, c(0, 30, Inf))", "cut(x, c(0, 20, 30, Inf))", True),
        ("cut(x, c(0, 25, Inf))", "cut(x, c(0, 20, 30, Inf))", False),
        ("ns(x, 3)", "ns(x, 4)", False),
        ("poly(x, 2)", "ns(x, 5)", False),
        ("poly(x, 3)", "bs(x, 6, degree = 2)", False),
        ("0 + x", "0 + ns(x, 4)", False),
        ("ns(x, knots = 30, Boundary.knots = c(15, 50))", "bs(x, knots = 30)", False),
        ("ns(x, knots = 30, Boundary.knots = c(15, 50))", "ns(x, knots = c(20, 30))", False),
    ],
)
def test_f_test_knows_which_curves_are_nested(smaller, larger, is_nested):
    small, large = (truefit.lm(f"y ~ {terms}", table()) for terms in (smaller, larger))
    if not is_nested:
        with pytest.raises(truefit.Error, match="not nested"):
            large.f_test(small)
        return
    # The larger reproduces the smaller's fitted values, as it must if that is nested in it.
    refit = truefit.lm(f"y ~ {larger}", table().with_columns(y=small.predict(table())))
    assert refit.sigma < 1e-12
    lost, squares = small.df_resid - large.df_resid, large.sigma**2
    expected = (small.sigma**2 * small.df_resid - squares * large.df_resid) / lost / squares
    assert large.f_test(small).value == pytest.approx(expected)
