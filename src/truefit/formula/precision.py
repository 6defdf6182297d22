"""Which float32 and float16 columns count as exact.

Such a column is aliased if others reproduce it to within its roundings. But a term computed from
it is a function of the stored values, so no rounding of those can hide a relation between the two:
x, x² and x³ are as independent in float32 as in float64.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from truefit.base.rows import Rows
from truefit.formula.arithmetic import as_float, is_narrow
from truefit.formula.compiled import CompiledFormula
from truefit.formula.variables import Numeric
from truefit.moments.factorising import factorise
from truefit.moments.summing import sum_rows

Numbers = Mapping[int, list[np.ndarray]]  # the columns of each numeric variable

_SAMPLE_ROWS = 512
_MOST_COMPARED = 200  # variables, which must be far fewer than the sample's rows


def widened(compiled: CompiledFormula, numbers: Numbers) -> Numbers:
    """In float64, each narrow variable that other terms are computed from, unless it is a rounded
    combination of other variables."""
    narrow = {v for v, columns in numbers.items() if is_narrow(columns[0].dtype)}
    if not narrow or not (exact := narrow & _reused(compiled)):
        return numbers
    sources = _sources(compiled)
    names = set().union(*(sources[v] for v in exact))
    compared = {v: x[0] for v, x in numbers.items() if v in exact or not sources[v] & names}
    if 1 < len(compared) <= _MOST_COMPARED:
        exact -= _rounded_copies(compared, exact)
    return {v: list(map(as_float, x)) if v in exact else x for v, x in numbers.items()}


def _rounded_copies(columns: Mapping[int, np.ndarray], candidates: set[int]) -> set[int]:
    """The candidates without whose roundings a sample of the columns would have a higher rank."""
    sample = [x[:: len(x) // _SAMPLE_ROWS + 1] for x in columns.values()]
    if len(sample[0]) <= len(sample):
        return set()
    moments = sum_rows(Rows(len(sample[0]), list(map(str, columns)), sample, (), ()), exact=True)
    places = {v: place for place, v in enumerate(columns, 1)}

    def rank(exact: set[int]) -> int:
        roundings = moments.roundings.copy()
        roundings[[places[v] for v in exact]] = 2.0**-52
        return len(factorise(replace(moments, roundings=roundings), True).kept)

    # In sorted data a variable may hardly vary within a block, which says nothing of the rest.
    factor = factorise(moments, True)
    exact = {v for v in candidates if not factor.is_varying(np.array(places[v]))}
    least = rank(exact) if exact else len(factor.kept)
    if rank(candidates) == least:
        return set()
    for v in sorted(candidates - exact):
        if rank(exact | {v}) == least:
            exact.add(v)
    return candidates - exact


def _sources(compiled: CompiledFormula) -> dict[int, set[str]]:
    """The data's columns that each numeric variable is made from."""
    return {
        v: {node.value for node in variable.node.walk() if node.form == "name"}
        for v, variable in compiled.variables.items()
        if isinstance(variable, Numeric)
    }


def _reused(compiled: CompiledFormula) -> set[int]:
    """The variables that have powers, are multiplied by others, or share a column with others."""
    sources = _sources(compiled)
    uses = Counter(name for names in sources.values() for name in names)
    reused = {v for v, names in sources.items() if any(uses[name] > 1 for name in names)}
    for term, entries in zip(compiled.terms, compiled.entries, strict=True):
        factors = [part.variable for part in term if part.variable in sources]
        if len(factors) > 1 or entries > 1:
            reused.update(factors)
    return reused
