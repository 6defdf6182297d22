"""Each stage's own design, from the one that was learnt for both."""

import itertools
from dataclasses import replace
from typing import NamedTuple

from truefit.formula.compiled import compile_formula
from truefit.formula.design import FormulaDesign
from truefit.formula.layout import Layout
from truefit.formula.variables import Numeric
from truefit.model.instruments import InstrumentedColumn, Stage, StageColumns


class StageDesigns(NamedTuple):
    columns: StageColumns
    first: dict[int, FormulaDesign]  # by the position of the instrumented column
    second: FormulaDesign


def stage_designs(both: FormulaDesign) -> StageDesigns:
    layout = both.layout
    terms = layout.compiled.stages
    assert terms
    first = len(terms.exogenous) - len(layout.absorbed)
    last = first + len(terms.instrumented)
    edges = 0, layout.starts[first], layout.starts[last], layout.width
    columns = StageColumns(*itertools.starmap(range, itertools.pairwise(edges)))
    picks = [each for position in range(first, last) for each in _picks(layout, position)]
    responses = map(InstrumentedColumn, layout.names[edges[1] : edges[2]], picks)
    designs = {position: _design(both, x) for position, x in enumerate(responses, edges[1])}
    return StageDesigns(columns, designs, _design(both, "second"))


def _picks(layout: Layout, position: int) -> list[tuple[tuple[int, str | int], ...]]:
    """For each of a term's columns, of which the first variable varies fastest."""
    choices: list[list[tuple[int, str | int]]] = []
    for v, contrasts in layout.terms[position]:
        variable = layout.compiled.variables[v]
        own = range(len(variable.suffixes)) if isinstance(variable, Numeric) else layout.levels[v]
        choices.append([(v, pick) for pick in own[contrasts:]])
    return [picks[::-1] for picks in itertools.product(*choices[::-1])]


def _design(both: FormulaDesign, stage: Stage) -> FormulaDesign:
    layout, states, *_ = both.parts
    own = layout.compiled
    kinds, notations = tuple(own.kinds.items()), tuple(own.notations.items())
    compiled = compile_formula(
        own.source, own.dot, kinds, own.roles._replace(stage=stage), notations
    ).given(states)
    levels = {v: layout.levels[v] for v in compiled.categories}
    return replace(both, _layout=Layout(compiled, levels, absorbed=layout.absorbed))
