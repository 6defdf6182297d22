"""The rows that are averaged over."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.formula import missing
from truefit.formula.averages.variables import names_in
from truefit.formula.cases import Cases
from truefit.formula.design import FormulaDesign
from truefit.formula.effects import Codes, Coding, factor_encoder
from truefit.tables.table import Table


def rows_used(
    design: FormulaDesign, table: Table, labels: Sequence[str] = ()
) -> Iterator[tuple[Cases, Codes, np.ndarray | None]]:
    """Blocks of the rows that a fit would use, with their categories' codes and frequencies.

    A table without the response describes another population, and needs only the predictors.
    """
    compiled = design.layout.compiled
    name = compiled.roles.frequencies
    is_observed = (names_in(compiled.left) & compiled.kinds.keys()) <= table.kinds.keys()
    has_counts = name is not None and compiled.columns_of(name).keys() <= table.kinds.keys()
    extra = [name] if name and has_counts and not is_observed else []
    is_empty, blocks = True, design.coded_cases(table, is_observed, extra, labels=labels)
    if is_observed and design.effects and not all(map(np.all, design.effects.is_kept)):
        used: Iterable[tuple[Cases, Codes]] = (
            x[:2] for x in without_singletons(design, table, blocks)
        )
    else:
        used = blocks
    for cases, codes in used:
        if cases.count:
            frequencies = cases.numbers(extra[0]) if extra else cases.frequencies
            if extra and frequencies is not None and frequencies.min() < 0:
                place = cases.locate(int(frequencies.argmin()))
                raise DataError(f"The frequency {name!r} is negative in {place}.")
            is_empty = is_empty and frequencies is not None and not frequencies.any()
            yield cases, codes, frequencies
    if is_empty:
        raise DataError("The data have no complete row with a weight.")


def without_singletons(
    design: FormulaDesign, table: Table, blocks: Iterable[tuple[Cases, Codes]]
) -> Iterator[tuple[Cases, Codes, list[np.ndarray]]]:
    """The blocks less any rows that the fit left out as such, with the absorbed factors' codes."""
    layout, effects = design.layout, design.effects
    if not effects:
        yield from ((cases, codes, []) for cases, codes in blocks)
        return
    pairs = zip(layout.factors, effects.levels, strict=True)
    coding = Coding([factor_encoder(layout.compiled, *pair, table.kinds) for pair in pairs])
    for cases, codes in blocks:
        factors, is_used = coding.of_factors(layout, cases, codes), np.ones(cases.count, bool)
        for own, is_kept in zip(factors, effects.is_kept, strict=True):
            is_used &= np.append(is_kept, True).take(own, mode="clip")  # a new level is none
        if not is_used.all():
            cases.keep(is_used)
            codes, factors = (
                {v: x[is_used] for v, x in codes.items()},
                [x[is_used] for x in factors],
            )
        yield cases, codes, factors


def with_value(cases: Cases, column: str) -> tuple[Cases, Any]:
    """The rows that have a value in a column, which `is.na` and `ifelse` let others lack, and an
    index of them."""
    if column not in cases.reading.optional:
        return cases, slice(None)
    is_known = missing.find_gaps({column: cases.columns[column]}, cases.count).complete
    return cases.where(is_known, [column]), is_known
