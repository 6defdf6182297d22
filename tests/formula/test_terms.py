import formulaic
import numpy as np
import pandas as pd
import pytest
from formula.designs import columns_of, design_of, predictors
from hypothesis import given
from hypothesis import strategies as st

r = np.random.default_rng(0)
DATA = pd.DataFrame({name: r.normal(size=48) for name in "yabcd"})
DATA["f"], DATA["g"], DATA["h"] = list("pq") * 24, list("uvw") * 16, list("k" * 24 + "l" * 24)


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("a*b*c", "a b c a:b a:c b:c a:b:c"),
        ("b:a + a + b", "a b b:a"),
        ("(a + b + c)^2", "a b c a:b a:c b:c"),
        ("(a + b + c)**2 - a:b", "a b c a:c b:c"),
        ("(a + b):(c + d)", "a:c a:d b:c b:d"),
        ("a/b/c", "a a:b a:b:c"),
        ("(a + b)/c", "a b a:b:c"),
        ("a + b %in% a", "a a:b"),
        ("a + b - a + a", "b a"),
        ("a*b - b:a", "a b"),
        ("a:a + `a` + (a)", "a"),
        ("1", ""),
    ],
)
def test_terms_come_in_the_order_of_r(right, terms):
    design = design_of(f"y ~ {right}", DATA)
    assert list(design.terms) == terms.split()


@pytest.mark.parametrize(
    ("right", "intercept"),
    [("a", 1), ("0 + a", 0), ("a - 1", 0), ("-1 + a", 0), ("a - 1 + 1", 1), ("a - 0", 1)],
)
def test_intercept(right, intercept):
    assert design_of(f"y ~ {right}", DATA).intercept == intercept


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("f*g", "f[q] g[v] g[w] f[q]:g[v] f[q]:g[w]"),
        ("0 + f + g", "f[p] f[q] g[v] g[w]"),
        ("0 + a + g + f", "a g[u] g[v] g[w] f[q]"),
        ("f:g", "f[p]:g[u] f[q]:g[u] f[p]:g[v] f[q]:g[v] f[p]:g[w] f[q]:g[w]"),
        ("f/g", "f[q] f[p]:g[v] f[q]:g[v] f[p]:g[w] f[q]:g[w]"),
        ("a:f", "a:f[p] a:f[q]"),
        ("a + a:f", "a a:f[q]"),
        ("f + a:f", "f[q] f[p]:a f[q]:a"),
        ("0 + a*f", "a f[p] f[q] a:f[q]"),
        ("0 + a + a:f", "a a:f[p] a:f[q]"),
        ("a:b + a:f", "a:b a:f[q]"),
        ("poly(a,2):f", "p[1]:f[p] p[2]:f[p] p[1]:f[q] p[2]:f[q]"),
    ],
)
def test_coding_is_that_of_r(right, names):
    found = " ".join(design_of(f"y ~ {right}", DATA).predictors)
    assert found.replace("poly(a, 2)", "p") == names


def test_terms_give_their_positions():
    assert design_of("y ~ g*a", DATA).terms == {"g": (0, 1), "a": (2,), "g:a": (3, 4)}


def test_dot_is_written_out_without_the_other_roles():
    data = DATA.assign(c=1.0).rename(columns={"d": "d d"})
    design = design_of("I(y - a) ~ . - g - 1 + offset(b)", data, weights="c", cluster=["h"])
    assert design.formula == "I(y - a) ~ 0 + b + `d d` + f + offset(b)"
    assert design.variables == ("b", "d d", "f")
    assert design.predictors == ("b", "d d", "f[p]", "f[q]")
    assert design_of(None, DATA[["a", "f", "y", "h"]], cluster=["h"]).formula == "y ~ a + f"
    assert design_of("y ~ .^2", DATA[["y", "a", "b"]]).formula == "y ~ a + b + a:b"


def test_terms_that_do_nothing_are_noted():
    assert "removes no term" in design_of("y ~ a - b", DATA).notes[0]
    design = design_of("y ~ a + y", DATA)
    assert design.predictors == ("a",)
    assert "left out of the right side" in design.notes[0]


def test_a_column_cannot_pass_for_another_term():
    data = DATA.rename(columns={"c": "a:b", "d": "Intercept"}).assign(**{"f[q]": DATA.a})
    names = design_of("y ~ a:b + `a:b` + Intercept + f + `f[q]`", data).predictors
    assert names == ("`a:b`", "`Intercept`", "f[q]", "`f[q]`", "a:b")


def test_no_two_parameters_share_a_name():
    data = DATA.rename(columns={"c": "a:b"}).assign(**{"a:f[q]": DATA.a})
    names = design_of("y ~ a + `a:f[q]` + a:f", data).predictors
    assert names[:3] == ("a", "`a:f[q]`", "a:f[q]")
    names = design_of("y ~ a:b + `a:b`:d + a:b:d", data).predictors
    assert names == ("a:b", "`a:b`:d", "a:b:d")


def sides(names, operators):
    return st.recursive(
        st.sampled_from(names),
        lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(operators), inner),
        max_leaves=6,
    )


@given(sides(["a", "b", "c", "d", "(a+b+c)**2"], "+-*:"), st.sampled_from(["", "0 + "]))
def test_terms_agree_with_formulaic(right, start):
    expected = {
        frozenset(map(str, term.factors)) for term in formulaic.Formula(f"{start}a + {right}")
    }
    design = design_of(f"y ~ {start}a + {right}", DATA)
    found = {frozenset(term.split(":")) for term in design.terms}
    assert found | ({frozenset("1")} if design.intercept else set()) == expected


# They code alike wherever every interaction comes with its margins.
@given(sides(["a", "np.exp(b)", "center(c)", "f", "C(g)", "h"], "+*"))
def test_columns_agree_with_formulaic(right):
    def key(name):
        return frozenset(name.replace("[T.", "[").split(":"))

    expected = formulaic.model_matrix(right, DATA).drop(columns="Intercept")
    found = {key(name): column for name, column in columns_of(f"y ~ {right}", DATA).items()}
    assert found.keys() == set(map(key, expected))
    for name in expected:
        np.testing.assert_allclose(found[key(name)], expected[name], atol=1e-13)


@pytest.mark.parametrize("right", ["f:g", "0 + f:g:a", "f + f:g + a:h", "f/g/h"])
def test_columns_span_what_those_of_formulaic_do(right):
    design = design_of(f"y ~ {right}", DATA)
    ours = np.c_[np.full(48, design.intercept), predictors(design, DATA)]
    theirs = formulaic.model_matrix(right, DATA).to_numpy()
    assert len({np.linalg.matrix_rank(m) for m in (ours, theirs, np.c_[ours, theirs])}) == 1
