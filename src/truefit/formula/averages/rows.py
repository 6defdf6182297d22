"""The rows that are averaged over."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from truefit.base.errors import DataError
from truefit.formula import missing
from truefit.formula.averages.variables import names_in
from truefit.formula.cases import Cases
from truefit.formula.design import FormulaDesign
from truefit.tables.table import Table


def rows_used(
    design: FormulaDesign, table: Table, labels: Sequence[str] = ()
) -> Iterator[tuple[Cases, dict[int, np.ndarray], np.ndarray | None]]:
    """Blocks of the rows that a fit would use, with their categories' codes and frequencies.

    A table without the response describes another population, and needs only the predictors.
    """
    compiled = design.layout.compiled
    name = compiled.roles.frequencies
    is_observed = (names_in(compiled.left) & compiled.kinds.keys()) <= table.kinds.keys()
    has_counts = name is not None and compiled.columns_of(name).keys() <= table.kinds.keys()
    extra = [name] if name and has_counts and not is_observed else []
    is_empty = True
    for cases, codes in design.coded_cases(table, is_observed, extra, labels=labels):
        if cases.count:
            frequencies = cases.numbers(extra[0]) if extra else cases.frequencies
            if extra and frequencies is not None and frequencies.min() < 0:
                place = cases.locate(int(frequencies.argmin()))
                raise DataError(f"The frequency {name!r} is negative in {place}.")
            is_empty = is_empty and frequencies is not None and not frequencies.any()
            yield cases, codes, frequencies
    if is_empty:
        raise DataError("The data have no complete row with a weight.")


def with_value(cases: Cases, column: str) -> tuple[Cases, Any]:
    """The rows that have a value in a column, which `is.na` and `ifelse` let others lack, and an
    index of them."""
    if column not in cases.reading.optional:
        return cases, slice(None)
    is_known, _ = missing.complete_rows({column: cases.columns[column]}, cases.count)
    return cases.where(is_known, [column]), is_known
