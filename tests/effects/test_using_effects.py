"""What a user does with absorbed effects: levels, predictions, files, and other options."""

import json
import pickle
import sys

import numpy as np
import polars as pl
import pytest
from exact_effects import SHAPES, exact_fit, panel
from numpy.testing import assert_allclose, assert_array_equal
from oracle import floats

import truefit
import truefit.api.effects
import truefit.formula.factors
from truefit.backends import absorbed, survey
from truefit.cli import main
from truefit.solvers.effects import cells

FORMULA = "y ~ x + z | a + b"


def frame_of(shape="unbalanced", n=300):
    return pl.DataFrame(panel(shape, n=n)[0])


def kept_rows(shape="unbalanced"):
    table, factors = panel(shape, n=200)
    return pl.DataFrame(table)[exact_fit(table, factors)[1]], factors


def assert_same(fit, other):
    assert (fit.nobs, fit.df_resid, fit.names) == (other.nobs, other.df_resid, other.names)
    assert_allclose([*fit.params, *fit.se, fit.r2], [*other.params, *other.se, other.r2], 1e-10)


def test_a_chain_of_singletons_is_removed_to_its_end():
    core = kept_rows()[0].select("x", "z", "y", "a", "b")
    links = np.arange(40)
    chain = {"x": 1e15, "z": 1.0, "y": 2.0, "a": 1000 + links // 2, "b": (links + 1) // 2 * 1000}
    fit = truefit.lm(FORMULA, pl.concat([pl.DataFrame(chain), core]))
    assert_same(fit, truefit.lm(FORMULA, core))
    assert "Dropped 40 singletons" in str(fit.summary())
    assert fit.n_dropped == 0


def test_effects_that_leave_no_rows_say_so():
    table = {"y": [1, 2, 4], "x": [1, 3, 2], "a": [1, 1, 2], "b": [1, 2, 2]}
    with pytest.raises(truefit.DataError, match="leave no rows.*'a' or 'b'"):
        truefit.lm("y ~ x | a + b", table)


@pytest.mark.parametrize("column", ["sin(a) + 1e6 * cos(b)", "a + 7 * b", "0 * a + 3"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_a_column_that_the_effects_reproduce_is_aliased_and_named(column, dtype):
    frame = kept_rows()[0]
    frame = frame.with_columns(u=pl.sql_expr(column).cast(dtype))
    with pytest.warns(truefit.CollinearityWarning, match="'u' is reproduced by the effects of 'a'"):
        fit = truefit.lm("y ~ u + x + z | a + b", frame, cluster="a")
    plain = truefit.lm(FORMULA, frame, cluster="a")
    assert (fit.aliased, fit.df_resid) == (["u"], plain.df_resid)
    assert_allclose([fit.params, fit.se], [[np.nan, *plain.params], [np.nan, *plain.se]], 1e-10)
    assert_allclose(fit.predict(frame), plain.predict(frame), 0, 1e-10)
    with pytest.warns(truefit.CollinearityWarning, match="do not determine"):
        assert np.isnan(fit.predict(frame.head(1).with_columns(pl.col("u") + 1000))).all()


@pytest.mark.parametrize("column", ["a - 3 * b", "x + 1e4 * sin(a)"])
def test_whole_numbers_and_other_columns_may_take_part_in_aliasing(column):
    frame = frame_of().with_columns(u=pl.sql_expr(column))
    with pytest.warns(truefit.CollinearityWarning, match="'u' is.* the effects"):
        fit = truefit.lm("y ~ x + z + u | a + b", frame)
    assert_allclose(fit.params, [*truefit.lm(FORMULA, frame).params, np.nan], 1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_prediction_is_made_just_where_the_fit_with_dummies_makes_one(shape):
    frame, factors = kept_rows(shape)
    new = frame.with_columns(pl.col(name).shuffle(k) for k, name in enumerate(factors))
    new = pl.concat([new, frame])
    fit = truefit.lm(f"y ~ x | {' + '.join(factors)}", frame)
    with pytest.warns(truefit.CollinearityWarning) as caught:
        predicted = fit.predict(pl.concat([new, frame.head(1).with_columns(pl.col("a") - 99)]))
    assert len(caught) == 1
    dummies = np.hstack(
        [new[name].to_numpy()[:, None] == np.unique(frame[name]) for name in factors]
    )
    design, own = np.column_stack([new["x"], dummies]), slice(len(frame), None)
    inverse = np.linalg.pinv(design[own], 1e-10)
    is_determined = np.abs(design @ inverse @ design[own] - design).max(axis=1) < 1e-8
    wanted = np.where(is_determined, design @ inverse @ frame["y"].to_numpy(), np.nan)
    assert_allclose(predicted, [*wanted, np.nan], 0, 1e-9)
    assert is_determined.all() == (shape in ("one", "unbalanced", "chained", "three"))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_estimates_of_the_effects_add_up_to_the_predictions(shape):
    frame, factors = kept_rows(shape)
    fit = truefit.lm(f"y ~ x + offset(z) | {' + '.join(factors)}", frame)
    effects, total = fit.fixed_effects(), frame["x"] * fit.params[0] + frame["z"]
    assert effects.columns == ["factor", "level", "estimate"]
    for name in factors:
        own = effects.filter(factor=name)
        assert own["level"].to_list() == [str(level) for level in np.unique(frame[name])]
        total += frame[name].cast(str).replace_strict(own["level"], own["estimate"])
    assert_allclose(total, fit.predict(frame), 0, 1e-10)
    assert_allclose(total + fit.residuals(frame), frame["y"], 0, 1e-10)


def test_the_estimates_are_contrasts_with_the_first_level():
    frame = kept_rows()[0]
    dummies = truefit.lm("y ~ 0 + factor(a) + factor(b) + x + z", frame).params[:-2]
    estimates = truefit.lm(FORMULA, frame).fixed_effects()["estimate"]
    assert_allclose(estimates, np.insert(dummies, frame["a"].n_unique(), 0), 0, 1e-10)


@pytest.mark.parametrize("crossing", ["b^g", "b:g", "factor(b)^g", "I(10 * b + g)", "b^g^b + b"])
def test_crossed_factors_are_their_combinations(crossing):
    frame = frame_of().with_columns(both=pl.format("{} {}", "b", "g"))
    fit, plain = (truefit.lm(f"y ~ x | a + {each}", frame) for each in (crossing, "both"))
    assert_same(fit, plain)
    assert_allclose(fit.residuals(frame), plain.residuals(frame), 0, 1e-10)


SPELLINGS = {
    "text": pl.format("firm {}", "a"),
    "category": pl.format("firm {}", "a").cast(pl.Categorical),
    "float": pl.col("a").cast(float),
    "fraction": pl.col("a") / 4,
    "huge": pl.col("a").cast(pl.UInt64) + 2**63,
    "spread": pl.col("a") * -(2**40),
    "date": pl.col("a").cast(pl.Date),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_labels_may_be_of_any_kind_in_a_frame_or_a_file(spelling, tmp_path):
    plain = frame_of(n=2000)
    frame, wanted = (
        plain.with_columns(a=SPELLINGS[spelling]),
        truefit.lm(FORMULA, plain, cluster="a"),
    )
    frame.write_csv(csv := tmp_path / "panel.csv")
    frame.write_parquet(parquet := tmp_path / "panel.parquet")
    forms = frame, frame.to_pandas(), csv, parquet
    for data, other in zip(forms, forms[::-1], strict=True):
        assert_same(fit := truefit.lm(FORMULA, data, cluster="a"), wanted)
        fit.save(path := tmp_path / "model.json")
        assert_allclose(truefit.load(path).residuals(other), wanted.residuals(plain), 0, 1e-10)


def test_missing_values_and_weights_of_zero_can_leave_singletons():
    frame = frame_of().with_row_index()
    frame = frame.with_columns(
        a=pl.when(pl.col("index") % 7 > 0).then("a"),
        x=pl.when(pl.col("index") % 5 > 0).then("x"),
        w=pl.col("w") * (pl.col("index") % 3 > 0),
    )
    fit = truefit.lm(FORMULA, frame, weights="w")
    assert_same(fit, truefit.lm(FORMULA, frame.drop_nulls().filter(pl.col("w") > 0), weights="w"))
    assert fit.n_dropped == len(frame) - len(frame.drop_nulls())


def test_other_terms_are_coded_as_beside_an_intercept():
    frame = kept_rows()[0].select("y", "x", "a", "b", h=pl.col("g").cast(str) + "h")
    dummies = truefit.lm("y ~ x * h + factor(a) + factor(b)", frame)
    estimates = dict(zip(dummies.names, dummies.params, strict=True))
    for formula in "y ~ x * h | a + b", "y ~ 0 + x * h | a + b", "y ~ . + x:h | a + b":
        fit = truefit.lm(formula, frame)
        assert len(fit.names) == 13
        assert_allclose(fit.params, [estimates[name] for name in fit.names], 1e-9)
    assert_allclose(fit.test("h").value, dummies.test("h").value)
    for call in "pairs", "marginal_effects":
        ours, theirs = (
            getattr(x, call)("h" if call == "pairs" else "x", frame) for x in (fit, dummies)
        )
        assert_allclose(ours.select("estimate", "se"), theirs.select("estimate", "se"), 1e-9)
    smaller = truefit.lm("y ~ x | a + b", frame), truefit.lm("y ~ x + factor(a) + factor(b)", frame)
    assert_allclose(fit.f_test(smaller[0]), dummies.f_test(smaller[1]), 1e-9)


def test_effects_alone_can_be_fitted(tmp_path):
    frame = kept_rows()[0]
    fit, dummies = (truefit.lm(f"y ~ {x}", frame) for x in ("1 | a + b", "factor(a) + factor(b)"))
    fit.save(path := tmp_path / "model.json")
    assert_allclose([fit.r2, fit.sigma], [dummies.r2, dummies.sigma])
    assert_allclose(truefit.load(path).predict(frame), dummies.predict(frame))
    assert truefit.lm("y ~ 1 | a + b", frame, cluster="a").se.shape == (0,)


def test_a_response_that_the_effects_reproduce_has_slopes_of_zero():
    fit = truefit.lm("I(a + 2 * b) ~ x | a + b", frame_of())
    assert_allclose([*fit.params, fit.r2], [0, 1], 0, 1e-14)
    assert np.isnan(fit.r2_within)
    assert "reproduce the response" in str(fit.summary())


def test_a_ridge_leaves_the_effects_unpenalised():
    table, factors = panel("unbalanced")
    exact, fit = exact_fit(table, factors)[0], truefit.lm(FORMULA, table, ridge=30)
    gram = np.linalg.inv(floats(exact.bread))
    assert_allclose(fit.params, np.linalg.solve(gram + 30 * np.eye(2), gram @ exact.slopes))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | a[z]", {}, "slope"),
        ("y ~ x | nothing", {}, "nothing"),
        (FORMULA, {"cov": "HC3"}, "single absorbed factor"),
        (FORMULA, {"solver": "sgd"}, "cannot absorb"),
        (FORMULA, {"solver": "iterative"}, "cannot absorb"),
        (FORMULA, {"ridge": "auto"}, "cannot honour ridge='auto'"),
        (FORMULA, {"lasso": 0.1}, "cannot honour lasso"),
    ],
)
def test_what_is_not_supported_is_refused(formula, options, message):
    with pytest.raises(truefit.Error, match=message):
        truefit.lm(formula, frame_of(), **options)


def test_calls_that_would_need_the_errors_of_the_effects_are_refused():
    fit = truefit.lm(FORMULA, frame := kept_rows()[0])
    with pytest.raises(truefit.Error, match="single factor and classical"):
        fit.predict_interval(frame)
    with pytest.raises(truefit.Error, match="same effects"):
        fit.f_test(truefit.lm("y ~ x | a", frame))
    with pytest.raises(truefit.Error, match="absorbs no effects"):
        truefit.lm("y ~ x", frame).fixed_effects()
    with pytest.raises(truefit.Error, match="Only lm absorbs"):
        truefit.compare(FORMULA, frame)
    assert fit.diagnostics(frame)["leverage"].is_nan().all()


@pytest.mark.parametrize("shape", ["one", "disconnected", "cohorts"])
def test_a_saved_or_pickled_model_is_the_same(shape, tmp_path):
    frame, factors = kept_rows(shape)
    fit = truefit.lm(
        f"y ~ x | {' + '.join(factors)}^factor(f > 1)", frame, weights="w", cluster="a"
    )
    fit.save(path := tmp_path / "model.json")
    new = frame.with_columns(pl.col("a").reverse()).vstack(frame.with_columns(pl.col("a") + 99))
    for other in truefit.load(path), pickle.loads(pickle.dumps(fit)):
        assert str(other.summary()) == str(fit.summary())
        assert other.fixed_effects().equals(fit.fixed_effects())
        with pytest.warns(truefit.CollinearityWarning):
            assert_array_equal(other.predict(new), fit.predict(new))


@pytest.mark.parametrize("factors", ["a", "a + b"])
def test_the_command_fits_reports_and_predicts(factors, tmp_path, capfd, monkeypatch):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["truefit", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        assert not ended.value.code
        return capfd.readouterr().out

    (frame := frame_of()).write_csv(data := tmp_path / "panel.csv")
    formula, model, page = f"y ~ x | {factors}", tmp_path / "model.json", tmp_path / "report.html"
    words = "fit", data, formula, "--cluster", "a", "--json", "--save", model, "--report", page
    fit, printed = truefit.lm(formula, frame, cluster="a"), json.loads(run(*words))
    assert_allclose([*printed["se"], printed["r2_within"]], [*fit.se, fit.r2_within])
    assert "R-squared within" in page.read_text()
    kept_rows()[0].filter(pl.col("a") < 5).write_csv(data)
    assert_allclose(
        pl.read_csv(run("predict", model, data).encode())["prediction"], fit.predict(data)
    )


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(cells, "_FEW_CELLS", 50)
    monkeypatch.setattr(absorbed, "_PIECE_VALUES", 1)
    monkeypatch.setattr(survey, "_MOST_HELD_VALUES", 1000)


@pytest.mark.parametrize("shape", ["one", "disconnected", "cohorts"])
def test_files_and_dask_partitions_give_the_same_fit(shape, tmp_path, small_blocks):
    dd = pytest.importorskip("dask.dataframe")
    table, factors = panel(shape, n=600, effects=1e8)
    frame = pl.DataFrame(table).with_columns(
        pl.format("firm {}", "a").alias("a"), h=pl.col("a") // 3
    )
    for k, part in enumerate(frame.iter_slices(70)):
        part.write_csv(tmp_path / f"{k}.csv")
    formula = f"y ~ x + z | {' + '.join(factors)} + g^factor(f > 1)"
    options = {"weights": "w", "frequencies": "f", "cluster": ["h", "g"]}
    wanted, lazy = truefit.lm(formula, frame, **options), dd.from_pandas(frame.to_pandas(), 7)
    for data in str(tmp_path / "*.csv"), lazy, lazy[lazy["h"] >= 0].repartition(npartitions=20):
        assert_same(fit := truefit.lm(formula, data, **options), wanted)
        assert_allclose(fit.residuals(frame), wanted.residuals(frame), 0, 1e-9)


def test_the_cells_held_do_not_grow_with_the_rows(small_blocks):
    tally, rng = cells.Tally(limit=50), np.random.default_rng(0)
    for _ in range(200):
        tally.add(cells.Cells(tuple(rng.integers(0, 5, (2, 40), np.int32))), [5, 5])
        assert tally.size < 3 * 25 + 2 * 40
    assert cells.Grouped.of(tally.pieces, [5, 5]).weights[0].sum() == 200 * 40


def test_equal_cells_are_merged_behind_many_that_were_merged_before():
    worker = np.append(np.arange(50_000), 50_000 + np.arange(200_000) // 20).astype(np.int32)
    grouped = cells.Grouped.of([cells.Cells((worker, worker % 7))], [60_000, 7])
    assert grouped.merged().cells.size == 60_000


def wide_table(levels=4500):
    rng = np.random.default_rng(0)
    g = np.concatenate([np.arange(levels), rng.integers(0, levels, 2 * levels)])
    h = np.concatenate([rng.integers(0, 60, levels), rng.integers(0, 60, 2 * levels)])
    x = rng.normal(size=len(g)) + np.sin(g)
    return pl.DataFrame({"g": g, "h": h, "x": x, "y": x + np.cos(g) + h + rng.normal(size=len(g))})


@pytest.mark.parametrize(
    "terms",
    [
        "x + factor(g)",
        "0 + factor(g) + x",
        "factor(h) + x + C(g, ref=7)",
        "x + factor(h > 30) + factor(g)",
    ],
)
@pytest.mark.parametrize("options", [{}, {"cluster": "h"}])
def test_a_category_too_wide_for_columns_gives_what_its_columns_would(
    terms, options, monkeypatch, tmp_path
):
    frame = wide_table(300)
    wanted = truefit.lm(f"y ~ {terms}", frame, **options)
    for module in truefit.api.effects, truefit.formula.factors:
        monkeypatch.setattr(module, "MAX_COLUMNS", 100)
    truefit.lm(f"y ~ {terms}", frame, **options).save(path := tmp_path / "model.json")
    fit, at = truefit.load(path), wanted.names.index("x")
    assert "absorbed" in str(fit.summary())
    assert (fit.names, fit.nobs, fit.df_resid) == (wanted.names, wanted.nobs, wanted.df_resid)
    assert_allclose(
        [*fit.params, fit.r2, fit.adj_r2], [*wanted.params, wanted.r2, wanted.adj_r2], 0, 1e-9
    )
    assert_allclose(fit.predict(frame), wanted.predict(frame), 0, 1e-9)
    assert_allclose([fit.se[at], fit.vcov[at, at]], [wanted.se[at], wanted.vcov[at, at]], 1e-9)
    if not options:
        assert_allclose(fit.f, wanted.f, 1e-8)
    if not options and "factor(h)" not in terms:
        assert_allclose(fit.table().drop("name"), wanted.table().drop("name"), 1e-8, 1e-12)


def test_the_other_terms_keep_their_errors_at_any_number_of_levels():
    frame = wide_table()
    fit, iterated = (
        truefit.lm("y ~ x + factor(g)", frame, solver=x) for x in ("auto", "iterative")
    )
    assert fit.names == iterated.names
    assert_allclose([fit.intercept, *fit.slopes], iterated.params, 0, 1e-7)
    assert_allclose(fit.se[1], truefit.lm("y ~ x | g", frame).se[0])
    robust = [truefit.lm(f"y ~ x {x}", frame, cov="HC3").se for x in ("+ factor(g)", "| g")]
    assert_allclose(robust[0][1], robust[1][0])
    resumed = truefit.lm("y ~ x + factor(g)", frame, solver=truefit.Iterative(start=fit))
    assert_allclose(resumed.params, fit.params, 0, 1e-9)
    with pytest.raises(truefit.DataError, match="did not see"):
        fit.predict({"x": [1], "g": [-1]})


def test_wide_categories_that_reproduce_each_other_are_named():
    frame = wide_table().with_columns(h=pl.col("g") // 50)
    with pytest.warns(truefit.CollinearityWarning, match="reproduce 89 of those of 'factor.g.'"):
        fit = truefit.lm("y ~ x + factor(g) + factor(h)", frame)
    plain = truefit.lm("y ~ x + factor(g)", frame)
    assert fit.aliased == fit.names[-89:]
    assert_allclose([fit.params[:-89]], [plain.params], 0, 1e-10)
    assert_allclose(fit.se[1], plain.se[1])


def test_labels_whose_hashes_collide_stay_apart(monkeypatch):
    frame, whole = frame_of(n=4000), pl.Series.hash
    wanted = truefit.lm("y ~ x | a^g", frame)
    monkeypatch.setattr(pl.Series, "hash", lambda text, seed=0: whole(text, seed) % (50 << seed))
    assert_same(truefit.lm("y ~ x | t", frame.with_columns(t=pl.format("{} {}", "a", "g"))), wanted)
