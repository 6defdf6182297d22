import pytest
from formula.designs import design_of
from hypothesis import given, settings
from hypothesis import strategies as st

from truefit import Error, FormulaError
from truefit.formula.syntax import MAX_LENGTH, parse, quoted

DATA = {
    "y": [1.0, 3, 2, 5],
    "x": [1, 2, 4, 7],
    "weight": [2.0, 1, 5, 3],
    "fixed acidity": [1.0, 0, 2, 2],
    "2019": [1.0, 5, 2, 2],
    "g": list("abab"),
}


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("I(2*wt+hp)", "I(2 * wt + hp)"),
        ("I( a / b ** 2 )", "I(a/b^2)"),
        ("poly(x,3,raw=TRUE)", "poly(x, 3, raw = TRUE)"),
        ("C(g,ref='b')", 'C(g, ref = "b")'),
        ("`Sepal.Length`+Q('a b')", "Sepal.Length + `a b`"),
        ("面积 +\n मूल्य", "面积 + मूल्य"),
    ],
)
def test_spacing_is_that_of_r(typed, printed):
    assert parse(f"y ~ {typed}")[1].text == printed


@pytest.mark.parametrize(
    ("formula", "words", "pointed_at"),
    [
        ("y ~ x + wieght", "Did you mean 'weight'?", "wieght"),
        ("y ~ . - wieght", "Did you mean 'weight'?", "wieght"),
        ("y ~ x + fixed acidity", "backticks: '`fixed acidity`'", "acidity"),
        ("y ~ fixed.acidity", "'fixed acidity'? It needs backticks", "fixed"),
        ("y ~ 2019", "backticks: '`2019`'", "2019"),
        ("y ~ 'x'", "backticks, not in quotes", "'x'"),
        ("y ~ g + x^2", "write 'I(x^2)'", "x^2"),
        ("y ~ log(x)**2", "write 'I(log(x)^2)'", "log"),
        ("y ~ (x + g)^0.5", "whole number", "0.5"),
        ("y ~ x/2", "inside I(...)", "2"),
        ("y ~ x > 2", "inside I(...)", "x"),
        ("y ~ sqr(x)", "Did you mean 'sqrt'?", "sqr"),
        ("y ~ log(g)", "'g' is text", "g)"),
        ("g ~ x", "'g' is text", "g"),
        ("y ~ log(x, bsae=2)", "'bsae' is unknown", "bsae"),
        ("y ~ sqrt(x, 2)", "too many", "2"),
        ("y ~ log()", "missing", "log"),
        ("y ~ log(poly(x, 2))", "makes a term", "poly"),
        ("y ~ poly(x, weight)", "degree", "weight"),
        ("y ~ x:offset(weight)", "only be added", "offset"),
        ("y ~ x + (1 | g)", "factor(g)", "1 |"),
        ("y ~ I(2)", "uses no column", "I("),
        ("y ~ I(x + 1/0)", "no finite value", "1/0"),
        ("y ~ factor(g, ref='z')", "The levels are 'a', 'b'", "'z'"),
        ("y ~ 0", "nothing to fit", "0"),
        ("y ~ log(x", "')' is missing", ""),
        ("y ~ x +", "ends too soon", ""),
        ("y ~ `x", "never closed", "`x"),
        ("y ~ x ~ g ~ h", "'~' is not expected", "~ h"),
        ("y = x", "as in 'y ~ x'", "= x"),
        ("y ~ eval('1')", "no function 'eval'", "eval"),
        ("y ~ __import__('os').getcwd()", "not expected", ".getcwd"),
    ],
)
def test_errors_point_at_the_place(formula, words, pointed_at):
    with pytest.raises(FormulaError) as caught:
        design_of(formula, DATA)
    assert words in str(caught.value)
    _, line, caret, *_ = str(caught.value).split("\n")
    rest = line[caret.index("^") :]
    assert rest.startswith(pointed_at) if pointed_at else not rest


def test_caret_allows_for_wide_letters_and_hides_control_codes():
    with pytest.raises(FormulaError) as caught:
        parse("价格 ~ \x1b")
    assert "\x1b" not in str(caught.value)
    assert str(caught.value).endswith("\n" + " " * 9 + "^")


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("x" * MAX_LENGTH, "limit is 200,000"),
        ("(" * 2000 + "x" + ")" * 2000, "nested more than 100"),
        ("-" * 2000 + "x", "nested more than 100"),
        ("I(" + "x^" * 2000 + "x)", "nested more than 100"),
        ("*".join(f"log(x + {k})" for k in range(40)), "more than 20,000 terms"),
        ("(" + "+".join(f"x{k}" for k in range(300)) + ")^999999999", "more than 20,000 terms"),
        (":".join(f"x{k}" for k in range(3000)), "steps"),
        (":".join(f"poly(x + {k}, 30)" for k in range(12)), "limit of 20,000 values in each row"),
        ("poly(x, 31)", "1 to 30"),
    ],
    ids=range(9),
)
def test_limits(right, words):
    with pytest.raises(FormulaError, match=words) as caught:
        design_of(f"y ~ {right}", DATA)
    assert len(str(caught.value)) < 500


def test_long_and_deep_formulas_within_the_limits_work():
    names = [f"measurement_{k}" for k in range(2000)]
    data = dict.fromkeys(["y", *names], DATA["y"])
    assert design_of("y ~ " + " + ".join(names), data).predictors == tuple(names)
    assert len(design_of("y ~ I(" + " + ".join(["x"] * 2000) + ")", DATA).predictors) == 1
    assert len(design_of("y ~ " + "abs(" * 100 + "x" + ")" * 100, DATA).predictors) == 1


@given(st.text("a.1_ `\\'\"(~\né价").map(str.strip))
def test_any_name_can_be_quoted(name):
    assert parse(f"y ~ {quoted(name)}")[1].value == name


LEAVES = st.sampled_from(["x", "g", "weight", "`2019`", ".", "0", "1", "2", "1e308", "'a'", "TRUE"])
OPERATORS = st.sampled_from(["+", "-", "*", "/", ":", "^", "**", "%in%", "%%", "==", "<", "&", "|"])
FUNCTIONS = st.sampled_from(
    ["", "-", "!", "I", "log", "exp", "poly", "scale", "center", "factor", "offset"]
)
SIDES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds("{} {} {}".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, FUNCTIONS, inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["poly", "C", "log"]), inner, inner)
    ),
    max_leaves=5,
)


@given(SIDES)
def test_printing_and_parsing_agree(right):
    try:
        text = parse(f"y ~ {right}")[1].text
    except FormulaError:  # comparisons do not chain
        return
    assert parse(f"y~{text}")[1].text == text
    assert text.replace(" ", "") == right.replace(" ", "").replace("**", "^").replace("'", '"')


@settings(max_examples=300)
@given(st.sampled_from(["y ~ {}", "y ~ I({})", "{} ~ x"]), SIDES | st.text("xg01.+-*^:(),`' \\"))
def test_any_text_gives_a_design_or_our_own_error(template, side):
    try:
        design = design_of(template.format(side), DATA)
    except Error:
        return
    assert len(set(design.predictors)) == len(design.predictors)
