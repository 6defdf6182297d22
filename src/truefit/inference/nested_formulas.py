"""What two formulas show of whether one model is nested in the other."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import numpy as np

from truefit.formula.calls import arguments
from truefit.formula.compiled import display_name
from truefit.formula.syntax import Node, parse
from truefit.formula.terms import Expansion, expand
from truefit.model.design import Design

# A sum of multiples of products. A product is the sorted texts of its factors, and () is 1.
Sum = dict[tuple[str, ...], float]


def fixed_parameters(larger: Design, smaller: Design) -> np.ndarray | None:
    """The multiples of [1, the larger's predictors] by which the smaller's offset exceeds the
    larger's. None if the formulas do not show that there are any."""
    gap = _added([(1.0, _offset(smaller)), (-1.0, _offset(larger))])
    multiples = np.zeros(1 + len(larger.predictors))
    if not gap:
        return multiples
    columns = _columns(larger)
    products = sorted({product for each in (gap, *columns.values()) for product in each})
    known = np.array(
        [[each.get(key, 0.0) for each in (gap, *columns.values())] for key in products]
    )
    if not np.isfinite(known).all():
        return None
    found = np.linalg.lstsq(known[:, 1:], known[:, 0])[0]
    found[np.abs(found) < 1e-14 * np.abs(found).max(initial=0)] = 0.0
    multiples[list(columns)] = found
    atol = 1e-13 * np.abs(known[:, 0]).max()
    return multiples if np.allclose(known[:, 1:] @ found, known[:, 0], 0, atol) else None


def term_inputs(formula: str) -> dict[str, set[str]]:
    """The data's columns that each term is made from."""
    return {
        name: {part.value for node in nodes for part in node.walk() if part.form == "name"}
        for name, nodes in _terms(formula).items()
    }


def _terms(formula: str) -> dict[str, list[Node]]:
    expansion = _expansion(formula)
    terms = ([expansion.variables[variable] for variable in term] for term in expansion.terms)
    return {":".join(map(display_name, nodes)): nodes for nodes in terms}


def _expansion(formula: str) -> Expansion:
    return expand(*parse(formula), ())


def _offset(design: Design) -> Sum:
    calls = _expansion(design.formula).offsets if design.formula else []
    return _added((1.0, _as_sum(arguments(call, "x")["x"])) for call in calls)


def _columns(design: Design) -> dict[int, Sum]:
    """Those of [1, predictors] that are products of numeric variables."""
    found: dict[int, Sum] = {0: {(): 1.0}} if design.intercept else {}
    places = {name: place for place, name in enumerate(design.predictors, 1)}
    if not design.formula:
        return found | {place: {(name,): 1.0} for name, place in places.items()}
    for name, nodes in _terms(design.formula).items():
        if name in places:
            found[places[name]] = _product(map(_as_sum, nodes)) or {(name,): 1.0}
    return found


def _as_sum(node: Node) -> Sum:
    """Whatever is not a sum or a product counts as a single factor."""
    node, found = node.ungrouped(), None
    if node.form == "constant" and not isinstance(node.value, str):
        return {(): float(node.value)}
    if node.form == "call" and node.value == "I":
        return _as_sum(arguments(node, "x")["x"])
    if node.form in ("unary", "chain") and set(node.value) <= {"+", "-"}:
        signs = [*node.value] if node.form == "unary" else ["+", *node.value]
        pairs = zip(signs, node.parts, strict=True)
        return _added((-1.0 if sign == "-" else 1.0, _as_sum(part)) for sign, part in pairs)
    if node.form == "chain" and set(node.value) <= {"*", "/"}:
        pairs = zip(["*", *node.value], node.parts, strict=True)
        found = _product(_as_sum(part) if how == "*" else _inverse(part) for how, part in pairs)
    return found or {(display_name(node),): 1.0}


def _inverse(node: Node) -> Sum:
    if (own := _as_sum(node)).keys() == {()}:
        return {(): 1 / own[()] if own[()] else math.inf}
    return {(f"1/({node.ungrouped().text})",): 1.0}


def _added(terms: Iterable[tuple[float, Sum]]) -> Sum:
    total = defaultdict[tuple[str, ...], float](float)
    for sign, each in terms:
        for product, multiple in each.items():
            total[product] += sign * multiple
    return {product: multiple for product, multiple in total.items() if multiple}


def _product(factors: Iterable[Sum]) -> Sum | None:
    """None if several are sums, which could multiply out to any length."""
    factors = list(factors)
    if sum(len(each) > 1 for each in factors) > 1:
        return None

    def times(left: Sum, right: Sum) -> Sum:
        return {tuple(sorted(a + b)): x * y for a, x in left.items() for b, y in right.items()}

    return reduce(times, factors)
