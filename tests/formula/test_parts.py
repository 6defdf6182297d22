"""Splitting a formula at its bars."""

import pytest

from truefit import FormulaError
from truefit.formula.parts import split


@pytest.mark.parametrize(
    ("formula", "main", "effects", "instrumenting"),
    [
        ("y ~ x", "x", [], None),
        ("y ~ x + I(a | b)", "x + I(a | b)", [], None),
        ("y ~ `a|b` | `c ~ d`", "`a|b`", ["`c ~ d`"], None),
        ("y~x|firm+year", "x", ["firm", "year"], None),
        ("y ~ 1 | a^b^c + d:e + (f + g)", "1", ["a^b^c", "d^e", "f", "g"], None),
        ("y ~ x | a + a + a^b + b:a + a^a", "x", ["a", "a^b"], None),
        ("y ~ x | I(a | b)^floor(t/10)", "x", ["I(a | b)^floor(t/10)"], None),
        ("y ~ x | p ~ z+w", "x", [], "p ~ z + w"),
        ("y ~ x | 0 | p ~ z", "x", [], "p ~ z"),
        ("y ~ x | firm | p + p:x ~ I(z | w)", "x", ["firm"], "p + p:x ~ I(z | w)"),
    ],
)
def test_parts(formula, main, effects, instrumenting):
    parts = split(formula)
    assert parts.main.text == main
    assert [effect.text for effect in parts.effects] == effects
    assert (parts.instrumenting and parts.instrumenting.text) == instrumenting
    assert split(parts.text).text == parts.text


@pytest.mark.parametrize(
    ("formula", "words", "pointed_at"),
    [
        ("y ~ x | firm[x]", "Varying slopes are not supported", "[x]"),
        ("y ~ x | firm[[x]]", "Varying slopes are not supported", "[[x]]"),
        ("y ~ x + [p ~ z]", "'y ~ x | price ~ tax'", "[p"),
        ("y ~ x | firm | (p ~ z)", "without brackets", "~ z"),
        ("y ~ x | p | z", "'y ~ x | firm + year | price ~ tax'", "z"),
        ("y ~ x | a | b | p ~ z", "parts of a formula", "b"),
        ("y ~ x | p ~ z | firm", "come last", "firm"),
        ("y ~ p ~ z", "'y ~ 1 | price ~ tax'", "p ~"),
        ("y ~ x | p ~ z ~ w", "'~' is not expected", "~ w"),
        ("y ~ x + p | . - p + z", "Instruments are written as", ". -"),
        ("y ~ x | a*b", "'firm^year'", "a*b"),
        ("y ~ x | a^2", "'firm^year'", "2"),
        ("y ~ x | 'firm'", "backticks", "'firm'"),
        ("y ~ x | p ~ .", "Name the instruments", "."),
        ("y ~ x | p ~ z + offset(w)", "among the main terms", "offset"),
        ("y ~ x |", "ends too soon", ""),
    ],
)
def test_errors_point_at_the_place(formula, words, pointed_at):
    with pytest.raises(FormulaError) as caught:
        split(formula)
    assert words in str(caught.value)
    _, line, caret = str(caught.value).split("\n")
    rest = line[caret.index("^") :]
    assert rest.startswith(pointed_at) if pointed_at else not rest


def test_the_hint_translates_from_ivreg():
    assert "'y ~ x | p ~ z + w'" in split("y ~ x + p | x + z + w").instruments_hint
    assert "'y ~ 1 | p ~ z'" in split("y ~ p | z").instruments_hint
    assert not split("y ~ 1 | firm").instruments_hint
    assert not split("y ~ x | firm | p ~ z").instruments_hint
