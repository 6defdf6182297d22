"""Tables of several models, in each format."""

import csv
import io
import json
import pickle
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import truefit
from truefit import Error, side_by_side
from truefit.cli import main
from truefit.views.side_by_side.grid import Figure

HOUSES = str(Path(__file__).parents[2] / "examples/houses.csv")
LINE = truefit.fit([1, 2, 3, 4, 5, 6], [2, 4, 7, 9, 10, 11])
NAMES = [
    "<script>alert(1)</script>",
    "=SUM(A1)",
    "[a](http://b.c) ![d](e) <f@g.h>",
    "*a* _b_ a_b `c` ~~d~~ $e$ | &amp; \\",
    r"\input{x} 100% #1 ^ ~ -- 'a' \"b\"",
    "Δβ ≥ λ é",
]


@pytest.fixture(scope="module")
def fits():
    return [
        truefit.lm("price ~ area", HOUSES),
        truefit.lm("log(price) ~ age + area + district", HOUSES, cluster="rooms"),
        truefit.lm(
            "price ~ age | area ~ rooms", HOUSES, cov="HC1", weights="rooms", subset="area > 0"
        ),
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.rows, self.tags, self._in_cell = [], set(), False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._in_cell:
            self.rows[-1][-1] += data


def rows_of(table):
    return Page(table._repr_html_()).rows


def labelled(table):
    return {label: cells for label, *cells in rows_of(table) if label}


def saved(table, path):
    table.save(path)
    return path.read_text("utf-8")


def test_the_printed_table():
    """R gives 0.6667 (0.7325), p 0.41, and 1.8571 (0.1881), p 0.00059, with sigma 0.7868."""
    assert side_by_side({"line": LINE}, stars=True, digits=3).splitlines() == [
        "                          line",
        "Response                     y",
        "------------------------------",
        "Intercept              0.667",
        "                      (0.732)",
        "x0                     1.86***",
        "                      (0.188)",
        "------------------------------",
        "Standard errors      classical",
        "------------------------------",
        "Observations                 6",
        "R-squared              0.961",
        "Adjusted R-squared     0.951",
        "Residual std. error    0.787",
        "------------------------------",
        "Standard errors are in parentheses.",
        "* p < 0.05, ** p < 0.01, *** p < 0.001.",
    ]


def test_each_figure_is_in_its_place(fits):
    rows = rows_of(side_by_side(fits, digits=12))
    labels = [row[0] for row in rows]
    assert labels[2:12:2] == ["Intercept", "area", "age", "district[hills]", "district[old town]"]
    for column, fit in enumerate(fits, 1):
        for name, estimate, se in zip(fit.names, fit.params, fit.se, strict=True):
            at = labels.index(name)
            assert float(rows[at][column]) == pytest.approx(estimate, rel=1e-11)
            assert float(rows[at + 1][column].strip("()")) == pytest.approx(se, rel=1e-11)
    found = labelled(side_by_side(fits))
    assert found["age"][0] == ""
    assert found["Response"] == ["price", "log(price)", "price"]
    assert found["Standard errors"] == ["classical", "by rooms", "HC1"]
    assert (found["Instrumented"], found["Weights"]) == (["", "", "area"], ["", "", "rooms"])
    assert found["Subset"] == ["", "", "area > 0"]
    assert found["Observations"] == ["120", "118", "118"]
    assert float(found["First-stage F"][2]) == pytest.approx(fits[2].iv_tests()["value"][0], 1e-3)
    assert "Model 2: Errors are clustered in 7 groups" in side_by_side(fits)


def test_a_row_for_each_absorbed_effect():
    formulas = "price ~ area", "price ~ area | district", "price ~ area | rooms + district"
    fits = [truefit.lm(formula, HOUSES) for formula in formulas]
    table = side_by_side(fits, rename={"rooms": "Room"})
    found = labelled(table)
    assert found["district effects"] == ["no", "yes", "yes"]
    assert found["Room effects"] == ["no", "no", "yes"]
    assert found["Within R-squared"] == ["", *(f"{fit.r2_within:.4f}" for fit in fits[1:])]
    assert "about zero" not in table


def test_groups_are_headed_by_their_keys():
    groups = truefit.by_group("price ~ area", HOUSES, by="district")
    assert rows_of(side_by_side(groups))[0] == ["", "harbour", "hills", "old town"]


def test_keep_takes_terms_and_parameters_in_its_order(fits):
    rows = rows_of(side_by_side(fits, ["district", "area"], rename={"area": "Floor area"}))
    assert [row[0] for row in rows[2:8:2]] == [
        "district[hills]",
        "district[old town]",
        "Floor area",
    ]
    assert rows[8][0] == "Instrumented"
    assert "Intercept" not in side_by_side(fits, keep="district[hills]")


def test_stars_follow_the_p_values():
    assert "*" not in side_by_side(LINE)
    table = side_by_side(LINE, stars=[0.0005, 0.5, 0.4])  # p is 0.414 and 0.00059
    assert (labelled(table)["Intercept"], labelled(table)["x0"]) == (["0.6667*"], ["1.857**"])
    assert "* p < 0.5, ** p < 0.4, *** p < 0.0005" in table


def test_fits_without_errors_and_aliased_columns():
    with pytest.warns(truefit.CollinearityWarning):
        aliased = truefit.lm("price ~ 0 + area + I(2*area)", HOUSES)
    shrunk = [truefit.lm("price ~ area", HOUSES, **{name: 5}) for name in ("ridge", "lasso")]
    table = side_by_side(
        [aliased, *shrunk, truefit.lm("price ~ area", HOUSES, solver="bgd")], stars=True
    )
    found = labelled(table)
    assert found["I(2 * area)"] == ["aliased", "", "", ""]
    assert found["Standard errors"] == ["classical", "none", "none", "none"]
    assert (found["Ridge"][1], found["Lasso"][2]) == ("5.000", "5.000")
    assert "Model 1: R-squared is about zero" in table
    assert rows_of(table)[2][0] == "Intercept"
    assert "(" not in side_by_side(shrunk, stars=True)


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300), st.integers(1, 10))
def test_a_figure_keeps_its_digits_in_any_units(value, digits):
    text = Figure(value).text(digits)
    assert float(text) == pytest.approx(value, rel=0.51 * 10.0 ** (1 - digits), abs=0)
    assert len(text) < 20


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=20) * 1e9**k for k, name in enumerate(NAMES, -2)}
    fit = truefit.lm(None, columns | {"+y": rng.normal(size=20)}, cov=truefit.NeweyWest())
    return side_by_side({"@one|": fit, "[2]": LINE}, stars=[0.9, 0.5])


def test_names_stay_text_in_html_and_markdown(awkward, tmp_path):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    plain = {"table", "thead", "tbody", "tr", "th", "td", "p"}
    page = Page(saved(awkward, tmp_path / "t.html"))
    assert page.tags <= plain | {"meta", "title", "div", "br", "sup", "span"}
    assert [row[0] for row in page.rows[4:16:2]] == NAMES
    rendered = Page(markdown.render(saved(awkward, tmp_path / "t.md")))
    assert (rendered.rows, rendered.tags) == (page.rows, plain)


def test_csv_has_bare_numbers_and_no_formulas(awkward, tmp_path):
    rows = list(csv.reader(io.StringIO(saved(awkward, tmp_path / "t.CSV"))))
    assert rows[:2] == [["name", "statistic", "'@one|", "[2]"], ["Response", "", "'+y", "y"]]
    found = {(name, statistic): cells for name, statistic, *cells in rows}
    assert [float(found["x0", each][1]) for each in ("estimate", "se")] == [
        LINE.params[1],
        LINE.se[1],
    ]
    assert found["x0", "stars"] == ["", "**"]
    assert ("'=SUM(A1)", "se") in found


def test_latex_escapes_names(awkward, tmp_path):
    text = saved(awkward, tmp_path / "t.tex")
    assert r"\textbackslash{}input\{x\} 100\% \#1" in text
    assert r"$\Delta$$\beta$ $\geq$ $\lambda$" in text
    body = text.partition("\\toprule\n")[2].partition("\\bottomrule")[0].splitlines()
    assert {len(re.findall(r"(?<!\\)&", x)) for x in body if x != r"\midrule"} == {2}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(awkward, tmp_path):
    awkward.save(tmp_path / "t.tex")
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout.decode(errors="replace")


def test_control_characters_are_spelt_out(tmp_path):
    table = pickle.loads(pickle.dumps(side_by_side({"a\x0b[2J\nb": LINE})))
    for ending in "txt", "tex", "md", "html", "csv":
        assert "\x0b" not in saved(table, tmp_path / f"t.{ending}")
    assert r"a\x0b[2J\nb" in table


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: side_by_side([]), "at least one"),
        (lambda: side_by_side([LINE, "y ~ x"]), "'Model 2' is a str"),
        (lambda: side_by_side(LINE, LINE), "in one list"),
        (lambda: side_by_side({1: LINE, "1": LINE}), "must differ"),
        (lambda: side_by_side(LINE, keep=["x01"]), "Did you mean 'x0'"),
        (lambda: side_by_side(LINE, keep=[1]), "names"),
        (lambda: side_by_side(LINE, rename={"z": "Z"}), "rename names 'z'"),
        (lambda: side_by_side(LINE, stars=[5]), "between 0 and 1"),
        (lambda: side_by_side(LINE, digits=0), "from 1 to 17"),
        (lambda: side_by_side(LINE).save("table.docx"), r"\.tex, \.md"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(Error, match=words):
        call()


@pytest.fixture
def command(monkeypatch, capfd):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["truefit", "fit", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run


def test_the_command_sets_formulas_side_by_side(command, monkeypatch, tmp_path):
    formulas = "price ~ area", "price ~ area + factor(rooms)"
    table = side_by_side([truefit.lm(x, HOUSES, cov="HC1") for x in formulas], "area", True)
    options = "--cov", "HC1", "--keep", "area", "--stars", "--table", tmp_path / "t.md"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(HOUSES).read_bytes())))
    for data in HOUSES, "-":
        assert command(data, formulas[0], *options, formulas[1])[:2] == (0, f"{table}\n")
    assert (tmp_path / "t.md").read_text("utf-8") == saved(table, tmp_path / "own.md")
    found = json.loads(command(HOUSES, *formulas, "--json")[1])
    assert tuple(fit["formula"] for fit in found["fits"]) == formulas
    assert "for one formula" in command(HOUSES, *formulas, "--save", tmp_path / "m.json")[2]
    assert "in quotes" in command(HOUSES, "price", "~", "area")[2]


def test_a_different_baseline_is_shown():
    subsets = None, 'district != "harbour"'
    fits = [truefit.lm("price ~ district", HOUSES, subset=subset) for subset in subsets]
    table = side_by_side(fits)
    assert re.search(r"district\[hills\] +\S+ +baseline\n", table)
    assert "district[harbour]" not in table
