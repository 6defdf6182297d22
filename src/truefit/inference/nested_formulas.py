"""What two formulas show of whether one model is nested in the other."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from truefit.formula import FormulaDesign
from truefit.formula.calls import arguments, flag, function_of
from truefit.formula.layout import Layout
from truefit.formula.syntax import Node, parse
from truefit.formula.terms import Part, expand
from truefit.formula.variables import Numeric
from truefit.inference.algebra import ONE, Span, Sum, add, arbitrary, as_sum, multiply, symbol
from truefit.inference.piecewise import coarser_cuts, spline_span
from truefit.model.design import Design


class _Columns(NamedTuple):
    """Those of a term that are one sum, in each cell of the term's categories."""

    positions: list[int]  # among [1, predictors]
    value: Sum
    categories: list[Node]  # what each is made from
    inputs: frozenset[str]  # the data's columns
    spans_cells: bool  # whether the model has the sum in every cell, the baselines' included


def fixed_parameters(larger: Design, smaller: Design) -> np.ndarray | None:
    """The multiples of [1, the larger's predictors] by which the smaller's offset exceeds the
    larger's. None if the formulas do not show that there are any."""
    columns = {0: ONE} if larger.intercept else {}
    if isinstance(larger, FormulaDesign):
        numeric = (each for each in _columns(larger, is_exact=True) if not each.categories)
        columns |= {each.positions[0]: each.value for each in numeric}
    else:  # which an offset may name
        parts = (part for node in _offsets(smaller) for part in node.walk())
        named = {part.value: part for part in parts if part.form == "name"}
        places = enumerate(larger.predictors, 1)
        columns |= {k: as_sum(named[name], is_exact=True) for k, name in places if name in named}
    signed = [(1, each) for each in _offsets(smaller)] + [(-1, each) for each in _offsets(larger)]
    gap = add((sign, as_sum(node, is_exact=True)) for sign, node in signed)
    if (multiples := Span(columns.values()).multiples(gap)) is None:
        return None
    fixed = np.zeros(1 + len(larger.predictors))
    fixed[list(columns)] = [multiples.get(k, 0) for k in range(len(columns))]
    return fixed


def _offsets(design: Design) -> list[Node]:
    calls = expand(*parse(design.formula), ()).offsets if design.formula else []
    return [arguments(call, "x")["x"] for call in calls]


def spanned(design: Design, has_constant: bool, other: Design, wanted: Collection[int]) -> set[int]:
    """Those `wanted` of the other's columns that the design's reproduce, whatever the data."""
    targets = [
        (each.positions, multiply([each.value, *map(_category, each.categories)]) or {})
        for each in _columns(other, is_target=True)
        if any(position in wanted for position in each.positions)
    ]
    products = {product for _, target in targets for product in target}
    assert isinstance(design, FormulaDesign) and isinstance(other, FormulaDesign)
    sums, cuts = [ONE] * has_constant, list(coarser_cuts(design, other))
    for columns in _columns(design):
        if not columns.spans_cells:
            continue
        # A column for each cell gives the sum times any function of the categories.
        texts = {node.text for node in columns.categories}
        texts |= {coarse for fine, coarse in cuts if fine in texts}
        functions = {tuple(x for x in each if _is_function(x.node, texts)) for each in products}
        sums += [multiply([columns.value, {each: Fraction(1)}]) or {} for each in {(), *functions}]
    span = Span(sums)
    found = (own for own, target in targets if target and span.multiples(target) is not None)
    return {position for positions in found for position in positions if position in wanted}


def inputs(design: Design) -> dict[int, frozenset[str]]:
    """For each predictor's position among [1, predictors], the data's columns that make it."""
    return {position: each.inputs for each in _columns(design) for position in each.positions}


def _columns(
    design: Design, *, is_exact: bool = False, is_target: bool = False
) -> Iterator[_Columns]:
    assert isinstance(design, FormulaDesign)
    layout = design.parts[0]
    for term, start in zip(layout.terms, layout.starts, strict=False):
        variables = [layout.compiled.variables[part.variable] for part in term]
        parts = (part for variable in variables for part in variable.node.walk())
        names = frozenset(part.value for part in parts if part.form == "name")
        categories = [_labels(x.node) for x in variables if not isinstance(x, Numeric)]
        widths = [
            len(x.suffixes) if isinstance(x, Numeric) else len(layout.levels[v]) - contrasts
            for x, (v, contrasts) in zip(variables, term, strict=True)
        ]
        positions = 1 + start + np.arange(math.prod(widths)).reshape(widths, order="F")
        choices = [
            [*enumerate(_sums(design, x, is_exact, is_target))]
            if isinstance(x, Numeric)
            else [(slice(None), ONE)]
            for x in variables
        ]
        for choice in itertools.product(*choices):
            index, factors = zip(*choice, strict=True)
            own = positions[index].ravel().tolist()
            value = multiply(factors) or symbol(f"{layout.names[start]} {index}", variables[0].node)
            yield _Columns(own, value, categories, names, _spans_cells(layout, term))


def _sums(design: FormulaDesign, variable: Numeric, is_exact: bool, is_target: bool) -> list[Sum]:
    """One for each of its columns."""
    node = variable.node
    if variable.suffixes == ("",):
        return [as_sum(node, is_exact=is_exact)]
    sums = [symbol(node.text + suffix, node) for suffix in variable.suffixes]
    if function_of(node) in ("bs", "ns") and not is_exact:
        span = spline_span(design, node)
        # A spline's column is reproduced only if its whole span is, as this mixture would be.
        mixture = add((arbitrary(f"{node.text} {k}"), each) for k, each in enumerate(span))
        return [mixture] * len(span) if is_target else span
    if function_of(node) != "poly":
        return sums
    given = arguments(node, "x degree? raw?")
    is_raw, x = flag(given.get("raw"), False), as_sum(given["x"], is_exact=is_exact)
    if is_exact and not is_raw:
        return sums
    # Any polynomial of each degree in turn spans the same as the orthogonal ones.
    first = x if is_raw else add([(1, x), (-arbitrary(f"mean {given['x'].text}"), ONE)])
    return [multiply([first] * degree) or own for degree, own in enumerate(sums, 1)]


def _spans_cells(layout: Layout, term: Sequence[Part]) -> bool:
    """By R's rule, `a:x` leaves out a baseline after `x:z`, although that does not span x."""
    own = {part.variable for part in term}

    def is_spanned(margin: set[int]) -> bool:
        earlier = layout.terms[: layout.terms.index(tuple(term))]
        others = ({part.variable for part in other} for other in earlier)
        return any(each >= margin and each - margin <= layout.levels.keys() for each in others)

    return len(own) == 1 or all(is_spanned(own - {v}) for v, contrasts in term if contrasts)


def _labels(node: Node) -> Node:
    """The expression whose values are a category's levels."""
    node = node.ungrouped()
    if function_of(node) in ("factor", "relevel", "I"):
        return _labels(arguments(node, "x ref? levels?")["x"])
    return node


def _category(labels: Node) -> Sum:
    """An arbitrary function of the labels, which stands for any one level's column."""
    return symbol(f"factor({labels.text})", labels)


def _is_function(node: Node, given: Collection[str]) -> bool:
    """Whether the values of the `given` expressions determine the node's."""
    if node.text in given:
        return True
    return node.form != "name" and all(_is_function(part, given) for part in node.parts)
