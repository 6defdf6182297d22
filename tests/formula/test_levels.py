import datetime as dt
import itertools
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formula.designs import Rebatched, assert_summarises, design_of, predictors

import truefit
from truefit import DataError, FormulaError
from truefit.formula import learn
from truefit.formula.levels import LevelEncoder
from truefit.tables import open_table


def levels(labels, term="factor(g)"):
    data = {"y": np.arange(len(labels)), "g": labels}
    names = learn(f"y ~ 0 + {term}", Rebatched(data, 2)).design.predictors
    return [name[name.rindex("[") + 1 : -1] for name in names]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["b", "é", "B", "a", "10", "9"], ["10", "9", "B", "a", "b", "é"]),
        ([10, 9, -1, 9], ["-1", "9", "10"]),
        ([10.0, 2.5, -0.0, 0.0], ["0", "2.5", "10"]),
        (np.float32([0.1, 6]), ["0.1", "6"]),
        ([2**53 + 1, 2**53], [str(2**53), str(2**53 + 1)]),
        ([True, False], ["False", "True"]),
        (
            [dt.datetime(2020, 1, 2, 3), dt.datetime(2020, 1, 2)],
            ["2020-01-02", "2020-01-02 03:00:00"],
        ),
        (pd.Categorical(["hi", "lo", "hi"], ["lo", "unused", "hi"]), ["lo", "hi"]),
        (pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "hi"])), ["lo", "hi"]),
        (pl.Series(["z", "m", "z"], dtype=pl.Categorical), ["m", "z"]),
    ],
)
def test_order_and_spelling(labels, expected):
    assert levels(labels) == expected


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("factor(g, ref = 6)", "648"),
        ("factor(g, baseline = '6.0')", "648"),
        ("relevel(factor(g), ref = '8')", "846"),
        ("C(g, Treatment(reference=8))", "846"),
        ("factor(g, levels = c(8, 7, 6, 4))", "864"),
        ("factor(g / 2)", "234"),
    ],
)
def test_choice_of_baseline(term, expected):
    assert levels([4, 6, 8], term) == list(expected)


def test_a_list_of_levels_must_be_whole():
    with pytest.raises(FormulaError, match="leave out '6'"):
        levels([4, 6, 8], "factor(g, levels = c(8, 4))")


DAYS = [dt.date(2020, 1, 13), dt.date(2020, 1, 14)]


@pytest.mark.parametrize(
    "spellings",
    [
        [[4, 6], [4.0, 6.0], ["4", "6"], pd.Categorical([4, 6]), "4\n6", "4.0\n6.00"],
        [[4, 6], ["4.0", "6.0"], pd.Categorical([4.0, 6.0]), "4\n6"],
        [[False, True], ["FALSE", "TRUE"], "false\nTrue"],
        [DAYS, np.array(DAYS, "M8[ns]"), ["2020-01-13", "2020-01-14"], "2020-01-13\n2020-01-14"],
        [DAYS, "13/01/2020\n14/01/2020"],
    ],
)
def test_a_level_matches_however_it_arrives(spellings, tmp_path):
    sources = []
    for k, labels in enumerate(spellings):
        if isinstance(labels, str):
            sources.append(tmp_path / f"{k}.csv")
            sources[-1].write_text("y,g\n" + "".join(f"1,{g}\n" for g in labels.split("\n")))
        else:
            sources.append({"y": [1, 2], "g": labels})
    for source in sources:
        design = design_of("y ~ factor(g)", source)
        for other in sources:
            assert predictors(design, other).tolist() == [[0], [1]]


def test_text_that_reads_as_one_number_stays_apart():
    design = design_of("y ~ g", {"y": [1, 2, 3], "g": ["01", "1", "2"]})
    assert predictors(design, {"g": ["1", "01"]}).tolist() == [[1, 0], [0, 0]]
    with pytest.raises(DataError, match="'02'"):
        predictors(design, {"g": ["02"]})


def test_unseen_level_is_an_error():
    design = design_of("y ~ g", {"g": list("aabbcc"), "y": [1, 3, 10, 12, 20, 22]})
    with pytest.raises(DataError, match="'g' has the level 'z' in row 2.*'a', 'b', 'c'"):
        predictors(design, {"g": ["a", None, "z"]})


def test_dropped_and_weightless_rows_teach_no_levels():
    data = {"y": [1, 2, None, 4, 5], "g": list("bcaza"), "w": [1, 2, 1, 0, 0]}
    learnt = learn("y ~ g", Rebatched(data, 1), weights="w")
    assert learnt.design.predictors == ("g[c]",)
    assert (learnt.moments.nobs, learnt.dropped) == (2, (1, {"y": 1}))
    (rows,) = learnt.design.read((data,), observed=True)
    assert rows.kept.tolist() == [True, True, False, False, False]


def test_one_level_is_an_error_unless_dot_took_it_in():
    data = {"y": [1, 2], "x": [3, 5], "g": ["a", "a"]}
    with pytest.raises(DataError, match="two levels or more"):
        design_of("y ~ x + g", data)
    learnt = learn("y ~ .", open_table(data))
    assert learnt.design.terms == {"x": (0,)}
    assert "'g' is 'a' in every row" in learnt.design.notes[0]
    assert_summarises(learnt, data)


def test_levels_that_look_alike_are_noted():
    design = design_of("y ~ g", {"y": [1, 2, 3, 4], "g": ["Oslo", "oslo ", "Bergen", "Oslo"]})
    assert design.notes == ("Levels of 'g' differ only in case or spacing: 'Oslo', 'oslo'.",)


PEOPLE = {
    "name": [f"p{k}" for k in range(8)],
    "blank": [None] * 8,
    "raw": [b"bytes"] * 8,
    "x": np.arange(8),
    "y": np.arange(8) ** 2,
}


def test_dot_leaves_out_what_it_cannot_use():
    design = design_of(None, PEOPLE)
    assert design.formula == "y ~ x"
    for note, words in zip(design.notes, ["'name'.*identifier", "'blank'", "'raw'"], strict=True):
        assert re.search(words, note)
    assert design_of("y ~ . - name - (blank + raw)", PEOPLE).notes == ()


def test_an_identifier_needs_factor():
    with pytest.raises(FormulaError, match=r"identifier.*'factor\(name\)'"):
        design_of("y ~ name", PEOPLE)
    assert len(design_of("y ~ factor(name)", PEOPLE).predictors) == 7
    with pytest.raises(FormulaError, match="last column, 'name'.*'y ~ .'"):
        design_of(None, {"y": PEOPLE["y"], "name": PEOPLE["name"]})


def test_a_label_that_repeats_only_after_the_sample_is_no_identifier():
    table = Rebatched({"y": np.arange(24), "g": PEOPLE["name"] * 3})
    table.sample = lambda: pl.DataFrame({"y": range(8), "g": PEOPLE["name"]})
    assert len(learn("y ~ .", table).design.predictors) == 7


def test_measurements_loaded_as_text_do_not_become_levels():
    data = {"y": np.arange(41), "x": np.arange(41) % 3, "hp": [*map(str, range(20))] * 2 + ["n.d."]}
    for formula in ("y ~ hp", "y ~ ."):
        with pytest.raises(DataError, match=r"'hp', 'n.d.' at row 40"):
            design_of(formula, data)
    assert design_of("y ~ . - hp", data).predictors == ("x",)
    assert len(design_of("y ~ factor(hp)", data).predictors) == 20


def test_a_design_that_fits_only_with_contrasts_takes_a_second_pass():
    r = np.random.default_rng(3)
    data = {"y": r.normal(size=30)} | {name: r.random(30) < 0.5 for name in "abcdefgh"}
    learnt = learn("y ~ .^8", Rebatched(data, 20))
    assert len(learnt.design.predictors) == 255
    assert_summarises(learnt, data)


@pytest.mark.parametrize("make", [np.asarray, lambda k: k * 1e15 + 0.5, lambda k: k.astype(str)])
def test_cluster_codes_are_dense_and_agree_across_blocks(make):
    firm = np.random.default_rng(4).integers(0, 40_000, 70_000)
    data = {"y": np.ones(len(firm)), "firm": make(firm)}
    design = design_of("y ~ 1", data, cluster=["firm"])
    blocks = design.read((Rebatched(data, 60_000),), observed=True, clusters=True)
    codes = np.concatenate([rows.clusters[0] for rows in blocks])
    np.testing.assert_array_equal(codes, pd.factorize(firm)[0])
    assert not next(design.read((data,), observed=True)).clusters


@pytest.mark.parametrize("labels", [[b"p", b"q"], [[1], [2]], np.array([5, 3], "m8[ns]"), DAYS])
def test_cluster_labels_can_be_of_any_type(labels):
    data = {"y": [1, 2, 3], "firm": pl.Series(labels).gather([0, 1, 0])}
    design = design_of("y ~ 1", data, cluster=["firm"])
    (rows,) = design.read((data,), observed=True, clusters=True)
    assert rows.clusters[0].tolist() == [0, 1, 0]


def test_names_that_polars_takes_for_patterns():
    data = {"y": [1, 2, 3], "^g$": ["a", "b", None], "*": [*DAYS, None]}
    assert predictors(design_of("y ~ .", data), data).tolist() == [[0, 18274], [1, 18275]]


@pytest.mark.parametrize("run", [1, 30])
@pytest.mark.parametrize("sizes", [[60_000], [100, 2000, 57_000, 900], [100, 59_900]])
def test_labels_that_first_appear_late_are_numbered(sizes, run, monkeypatch):
    monkeypatch.setattr("truefit.formula.sharing.PIECE_ROWS", 20_000)
    keys = np.random.default_rng(6).integers(0, np.geomspace(3, 9000, 60_000).astype(int))
    keys = keys[::run].repeat(run)
    labels = pl.Series(keys).cast(pl.String) + " and a tail too long to be stored in line"
    encoder, ends = LevelEncoder("text"), np.cumsum([0, *sizes])
    codes = [encoder.codes(labels[start:stop]) for start, stop in itertools.pairwise(ends)]
    np.testing.assert_array_equal(np.concatenate(codes), pd.factorize(keys)[0])
    assert encoder.labels() == labels.unique(maintain_order=True).to_list()


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("rows", [400, 50_000])
def test_a_line_for_each_level_with_rows_missing(count, rows):
    r = np.random.default_rng(7)
    g, x, whole = np.arange(rows) % count, r.normal(size=rows), r.integers(0, 9, rows)
    frame = pl.DataFrame({"g": g[::-1], "x": x, "k": whole, "y": g[::-1] * (2 + 3 * x) - whole})
    frame[5, "x"], frame[6, "x"], frame[6, "k"], frame[7, "g"] = None, np.nan, None, None
    fit = truefit.lm("y ~ k + factor(g) * x", frame)
    levels = np.arange(1, count)
    np.testing.assert_allclose(fit.params, [0, -1, *2 * levels, 0, *3 * levels], atol=1e-10)
    assert fit.dropped == (3, {"g": 1, "x": 2, "k": 1})
    expected = np.where(np.isin(np.arange(rows), [5, 6, 7]), np.nan, frame["y"])
    np.testing.assert_allclose(fit.predict(frame), expected, atol=1e-9)
