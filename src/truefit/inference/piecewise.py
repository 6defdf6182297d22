"""What splines span, as exact sums of truncated powers, and which cuts refine which."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from truefit.formula import FormulaDesign
from truefit.formula.calls import arguments, function_of
from truefit.formula.syntax import Node
from truefit.formula.transforms.binning import Breaks, Cut
from truefit.formula.transforms.splines import Knots, NaturalSpline, Spline
from truefit.inference.algebra import ONE, Sum, add, as_sum, multiply, symbol


def spline_span(design: FormulaDesign, call: Node) -> list[Sum]:
    """As many sums as a spline has columns, which span the same."""
    spline, state = design.layout.compiled.transforms[call.text][0], design.parts[1][call.text]
    assert isinstance(spline, Spline) and isinstance(state, Knots)
    x = arguments(call, spline.signature)["x"].ungrouped()
    lower, *inner, upper = (Fraction(state.origin) + Fraction(knot) for knot in state.knots)

    def truncated(knot: Fraction, power: int) -> Sum:
        return symbol(f"({x.text} - {knot})+^{power}", x)

    def plain(power: int) -> Sum:
        """Without an intercept, every column is 0 at the lower boundary."""
        distance = add([(1, as_sum(x, is_exact=False)), (-lower, ONE)])
        return multiply([distance] * power) or symbol(f"({x.text} - {lower})^{power}", x)

    powers = [plain(power) for power in range(not spline.has_intercept, spline.plain_columns + 1)]
    joins = [
        (knot, spline.degree - k) for knot, ties in Counter(inner).items() for k in range(ties)
    ]
    if not isinstance(spline, NaturalSpline):
        return powers + [truncated(*join) for join in joins]
    # By default the boundary is the range of the rows, so none lies beyond it.
    first, last = (truncated(lower, 3), truncated(upper, 3)) if spline.boundary else (plain(3), {})
    for knot, power in joins:
        # These multiples cancel the cube and the square, past the upper boundary.
        cube, square = (math.comb(power, k) * (-knot) ** max(power - k, 0) for k in (3, 2))
        of_last = (-square / 3 - lower * cube) / (upper - lower)
        powers.append(add([(1, truncated(knot, power)), (of_last - cube, first), (-of_last, last)]))
    return powers


class _Intervals(NamedTuple):
    text: str
    x: str
    closes_right: bool
    inner_breaks: set[float]
    are_distinct: bool  # in their labels


def coarser_cuts(design: FormulaDesign, other: FormulaDesign) -> Iterator[tuple[str, str]]:
    """Pairs of one of the design's cuts, and one of the other's that only joins its intervals."""
    for fine, coarse in itertools.product(_cuts(design), _cuts(other)):
        is_alike = (fine.x, fine.closes_right) == (coarse.x, coarse.closes_right)
        if is_alike and fine.are_distinct and coarse.inner_breaks <= fine.inner_breaks:
            yield fine.text, coarse.text


def _cuts(design: FormulaDesign) -> Iterator[_Intervals]:
    nodes = (node for x in design.layout.compiled.variables.values() for node in x.node.walk())
    for node in nodes:
        if function_of(node) == "cut":
            settings = arguments(node, Cut.signature)
            cut, state = Cut(node, settings), design.parts[1].get(node.text)
            assert state is None or isinstance(state, Breaks)
            inner = set(cut.breaks(state)[1:-1])
            are_distinct = len(set(cut.labels(state))) > len(inner)
            yield _Intervals(node.text, settings["x"].text, cut.closes_right, inner, are_distinct)
