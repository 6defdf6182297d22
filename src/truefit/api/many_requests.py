"""What `by_group` and `rolling` share: checking their arguments, and their one warning."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truefit.api.options import check_order, read_arrays, read_ordering, read_roles
from truefit.base.arguments import real_number
from truefit.base.errors import CollinearityWarning, Error, FormulaError, listed, warn
from truefit.inference.many import ManyFitted
from truefit.sources.memory import Arrays
from truefit.sources.placement import is_foreign_array

if TYPE_CHECKING:
    from truefit.formula.compiled import Roles


class ArrayRequest(NamedTuple):
    arrays: Arrays
    ridge: float
    by: Any
    time: Any


class FormulaRequest(NamedTuple):
    formula: str | None
    data: Any
    roles: "Roles"
    ridge: float
    by: tuple[str, ...]
    time: str | None
    reading: Mapping[str, Any]
    client: Any


def read_request(
    X: Any,
    y: Any,
    intercept: bool,
    weights: Any,
    frequencies: Any,
    ridge: Any,
    reading: Mapping[str, Any],
    by: Any,
    time: Any,
    unit: Any = None,
    subset: Any = None,
    client: Any = None,
) -> ArrayRequest | FormulaRequest:
    ridge = real_number("ridge", ridge, "one finite number for every fit, and not negative", 0)
    check_order(X, y)
    if X is not None and not isinstance(X, str):
        others = {**reading, "unit": unit, "subset": subset, "client": client}
        if given := [option for option, value in others.items() if value is not None]:
            raise Error(f"The option {given[0]} applies to a formula and its data, not to X and y.")
        if is_foreign_array(X):
            raise Error("by_group and rolling run on the CPU. Give them NumPy's arrays.")
        arrays = read_arrays(X, y, intercept=intercept, weights=weights, frequencies=frequencies)
        return ArrayRequest(arrays, ridge, by, time)
    if intercept is not True:
        raise Error("To leave out the intercept, write '- 1' in the formula.")
    names = () if by is None else tuple(by) if isinstance(by, list | tuple) else (by,)
    if not all(isinstance(name, str) for name in names) or (by is not None and not names):
        raise Error("With a formula, by is the name of a column, or a list of names.")
    names, ordering = tuple(dict.fromkeys(names)), read_ordering(time, unit)
    if time in names:
        raise Error(f"time orders the rows within each group, so by cannot hold {time!r} too.")
    if not _has_lags(X):
        if unit is not None:
            raise Error("unit says which rows a lag follows, but the formula has no lags.")
        ordering = None
    elif unit is None and names:
        if len(names) > 1:
            raise Error(
                "Lags follow the series that one column names, but by holds several. "
                "Join them into one column first."
            )
        ordering = read_ordering(time, names[0])
    # Like clusters, the keys are no part of '.', and a row that lacks one is dropped.
    keys = names if time is None else (*names, time)
    roles = read_roles(weights=weights, frequencies=frequencies, subset=subset)
    roles = roles._replace(cluster=keys, ordering=ordering)
    return FormulaRequest(X, y, roles, ridge, names, time, reading, client)


def _has_lags(formula: str | None) -> bool:
    """Refuses the formulas that very many fits cannot take."""
    from truefit.formula.calls import function_of
    from truefit.formula.parts import split
    from truefit.formula.series.calls import SHIFTS

    if formula is None:
        return False
    parts = split(formula)
    if parts.effects or parts.instrumenting:
        raise FormulaError(
            "by_group and rolling take neither absorbed effects nor instruments. Write a factor "
            "with few levels as a term, such as C(year), or call lm on each set of rows."
        )
    return any(function_of(node) in SHIFTS for side in parts[:2] for node in side.walk())


def report_undetermined(
    fits: ManyFitted, noun: str, place: Callable[[int], str], advice: str = ""
) -> None:
    """One warning for all the fits that have a NaN for want of data."""
    if not len(which := fits.undetermined()):
        return
    lacking = [np.isnan(column.take(which)).any() for column in fits.params.T]
    names = [name for name, is_lacking in zip(fits.names, lacking, strict=True) if is_lacking]
    warn(
        CollinearityWarning(
            f"In {len(which):,} of {len(fits):,} {noun} the data do not determine "
            f"{'all of ' * (len(names) > 1)}{listed(names)}, which is NaN there: the rows are too "
            "few, or a column is constant or a combination of others. "
            f"The first is {place(int(which[0]))}.{advice}"
        )
    )
