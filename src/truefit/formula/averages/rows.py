"""The rows that are averaged over, and what a call may name among a formula's variables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from truefit.base.errors import DataError, Error, FormulaError, listed
from truefit.formula import missing
from truefit.formula.averages.derivatives import columns_in
from truefit.formula.calls import suggestion
from truefit.formula.cases import Cases
from truefit.formula.compiled import CompiledFormula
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
    is_observed = (columns_in(compiled.left) & compiled.kinds.keys()) <= table.kinds.keys()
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


def as_names(option: str, value: Any) -> list[str]:
    """An option that is None, a name, or a list of names."""
    names = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise Error(f"{option} must be a column's name or a list of names, not {value!r:.80}.")
    return list(names)


def category_named(compiled: CompiledFormula, name: str) -> int | None:
    """The category that is a column, or is written as `name` with any spacing."""
    squeezed = "".join(name.split())
    for v, category in compiled.categories.items():
        if category.column == name:
            return v
    for v, category in compiled.categories.items():
        if "".join(category.node.text.split()) == squeezed:
            return v
    return None


def require_predictor(compiled: CompiledFormula, name: str) -> None:
    columns = list(compiled.predictor_columns)
    if name not in columns:
        hint = suggestion(name, columns) or f" They are made from {listed(columns) or 'none'}."
        raise FormulaError(f"The model's terms use no column {name!r}.{hint}")
