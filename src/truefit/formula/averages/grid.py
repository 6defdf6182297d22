"""The reference grid: every combination of the categories' levels, with numbers at their means."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truefit.base.errors import DataError, Error, FormulaError, listed
from truefit.formula.averages.derivatives import Differentials
from truefit.formula.averages.factors import Factor, Mean, ValuesMet, given_values
from truefit.formula.averages.slopes import MOST_WEIGHTS
from truefit.formula.averages.sums import Groups, added, divided
from truefit.formula.averages.variables import Variables
from truefit.formula.cases import Cases
from truefit.formula.compiled import display_name
from truefit.formula.design import FormulaDesign
from truefit.formula.syntax import Node
from truefit.formula.variables import Numeric

MOST_VALUES = 20  # of a column of numbers, for each to have a mean unless they are given


class Cells(NamedTuple):
    """A row for each combination of some factors' levels, of which the first varies fastest."""

    labels: dict[str, pl.Series]
    weights: np.ndarray  # pairs, on the predictors
    offsets: np.ndarray


class ReferenceGrid:
    """It is given blocks of rows with `add`, and then gives `cells`.

    Its factors are known by a column's name, or by the position of a category that can vary
    alone. Such a category's levels need no values behind them.
    """

    def __init__(
        self,
        design: FormulaDesign,
        shown: Sequence[str],
        at: Mapping[str, Any] = {},
        later: Sequence[str] = (),
    ) -> None:
        """The factors `shown` are not averaged over. `at` gives the values of some columns, and
        those of others are given `later`, with `hold`."""
        self._layout = layout = design.layout
        self._compiled = layout.compiled
        self._reading, self._variables = design.reading(), Variables(layout)
        variables, held = self._variables, [*at, *later]
        for name in held:
            variables.require(name)
        self._factors: dict[int | str, Factor] = {
            name: given_values(self._reading, name, values) for name, values in at.items()
        }
        named = [name for name in shown if variables.category_from(name, held) is None]
        uses = variables.uses.copy()
        for v in variables.lone_categories([*held, *named]):
            levels = layout.levels[v]
            self._factors[v] = Factor(pl.Series(levels, dtype=pl.String), np.arange(len(levels)))
            uses.subtract(variables.columns_in(variables.nodes[v]))
        self._shown = {name: self._key(name, held) for name in shown}
        if len(set(self._shown.values())) < len(shown):
            raise Error(f"{listed(list(shown))} name one variable twice.")
        self._met: dict[str, ValuesMet] = {}
        self._means: dict[str, Mean] = {}
        for column in (column for column in +uses if column not in held):
            if variables.is_discrete(column) or column in self._shown.values():
                most = None if variables.is_discrete(column) else MOST_VALUES
                self._met[column] = ValuesMet(layout, column, variables.category(column), most)
            else:
                self._means[column] = Mean(column)

    @property
    def at_means(self) -> list[str]:
        """The terms' columns that are held at their means."""
        variables = self._variables
        used = {
            column for node in variables.nodes.values() for column in variables.columns_in(node)
        }
        return [column for column in self._means if column in used]

    @property
    def averaged(self) -> list[str]:
        keys = (key for key in (*self._factors, *self._met) if key not in self._shown.values())
        variables = self._compiled.variables
        return [key if isinstance(key, str) else display_name(variables[key].node) for key in keys]

    def hold(self, column: str, values: np.ndarray) -> None:
        """At some numbers, which for dates are counts of the model's unit."""
        self._factors[column] = Factor(pl.Series(values), values)

    def keep_levels(self, name: str, positions: np.ndarray) -> None:
        """Of a category that is shown, once all the rows have been added."""
        key = self._shown[name]
        self._factors[key] = self._all_factors()[key].take(positions)

    def _all_factors(self) -> dict[int | str, Factor]:
        return {**{name: met.factor() for name, met in self._met.items()}, **self._factors}

    def add(self, cases: Cases, frequencies: np.ndarray | None) -> None:
        for met in self._met.values():
            met.add(cases)
        for mean in self._means.values():
            mean.add(cases, frequencies)

    def cells(self) -> Cells:
        """Averaged over the factors that are not shown."""
        layout, compiled, variables = self._layout, self._compiled, self._variables
        factors, shown = self._all_factors(), self._shown
        sizes = {key: len(factors[key].labels) for key in reversed(shown.values())}
        if (count := math.prod(sizes.values())) * layout.width > MOST_WEIGHTS:
            raise Error(f"{listed(list(shown))} have {count:,} means, which is too many.")
        sums = np.zeros((2, *sizes.values(), layout.width + 1))
        means = {name: mean.split() for name, mean in self._means.items()}
        with np.errstate(all="ignore"):
            for position, term in enumerate(layout.terms):
                keys = [v for v, _ in term if v in factors]
                others = [variables.nodes[v] for v, _ in term if v not in factors]
                points = self._points(factors, means, sizes, keys, others)
                span = slice(*layout.starts[position : position + 2])
                sums[..., span] = points.averaged(self._term_sums(position, points))
            if compiled.has_offset:
                points = self._points(factors, means, sizes, [], variables.offsets)
                offsets = points.groups.sums(compiled.offset(points.cases))
                sums[..., -1:] = points.averaged(offsets[..., None])
        places = dict(zip(sizes, _all_codes(list(sizes.values())), strict=True))
        labels = {name: factors[key].labels.gather(places[key]) for name, key in shown.items()}
        sums = sums.reshape(2, count, -1)
        return Cells(labels, sums[..., :-1], sums[0, :, -1])

    def _key(self, name: str, held: Sequence[str]) -> int | str:
        if (v := self._variables.category_from(name, held)) is None:
            self._variables.require(name)
            return name
        if v in self._factors:
            return v
        if column := self._compiled.categories[v].column:
            return column
        raise FormulaError(
            f"{name!r} shares a column with other terms, so it cannot vary alone. "
            "Name the column, and give its values with at=."
        )

    def _points(
        self,
        factors: Mapping[int | str, Factor],
        means: Mapping[str, tuple[Any, Fraction]],
        shown: Mapping[int | str, int],
        categories: Sequence[int],
        nodes: Sequence[Node],
    ) -> "_Points":
        """The grid on only those factors that some variables depend on."""
        columns = [column for node in nodes for column in self._variables.columns_in(node)]
        used: list[int | str] = [*categories, *(column for column in columns if column in factors)]
        keys = list(dict.fromkeys([*(key for key in shown if key in used), *used]))
        sizes = [len(factors[key].labels) for key in keys]
        if (count := math.prod(sizes)) > MOST_WEIGHTS:
            raise Error(f"{listed(columns)} have {count:,} combinations, which is too many.")
        taken = {
            key: factors[key].values[x] for key, x in zip(keys, _all_codes(sizes), strict=True)
        }
        values = {key: x for key, x in taken.items() if isinstance(key, str)}
        values |= {name: np.full(count, means[name][0]) for name in columns if name in means}
        # A date in an array has been counted already.
        counted = [name for name, x in values.items() if isinstance(x, np.ndarray)]
        kinds = {name: "number" for name in counted if name in self._compiled.time_columns}
        reading = self._reading._replace(kinds={**self._reading.kinds, **kinds})  # type: ignore[dict-item]
        cases = Cases(reading, values, count, lambda _: "the reference grid")
        _require_defined(nodes, cases)
        shape = [size if key in used else 1 for key, size in shown.items()]
        groups = Groups(count, math.prod(shape), np.arange(count) // (count // math.prod(shape)))
        remainders = {name: float(means[name][1]) for name in columns if name in means}
        return _Points(cases, {v: taken[v] for v in categories}, groups, shape, remainders)

    def _term_sums(self, position: int, points: "_Points") -> np.ndarray:
        layout, term = self._layout, self._layout.terms[position]
        numbers, codes = {}, dict(points.codes)
        for v, _ in term:
            if isinstance(variable := self._compiled.variables[v], Numeric):
                numbers[v] = variable.evaluate(points.cases)
            elif v not in codes:
                codes[v] = self._codes(v, points.cases)
        sums = points.groups.term_sums(layout, term, numbers, codes)
        for column, remainder in points.remainders.items():
            if remainder:
                to_the_mean = Differentials(layout, self._variables, [column], remainder)
                sums = added(
                    sums, to_the_mean.term_sums(position, points.cases, codes, points.groups)
                )
        return sums

    def _codes(self, v: int, cases: Cases) -> np.ndarray:
        category, levels = self._compiled.categories[v], self._layout.levels[v]
        encoder = self._compiled.encoder(category.kind, category.column, levels)
        codes = encoder.codes(category.labels(cases))
        if encoder.count > len(levels):
            raise DataError(
                f"The fit did not see the level {encoder.labels()[len(levels)]!r} of "
                f"{category.node.text!r}. It saw {listed(levels)}."
            )
        return codes


class _Points(NamedTuple):
    cases: Cases
    codes: dict[int, np.ndarray]
    groups: Groups  # by the factors shown
    shape: list[int]  # of the groups, with 1 for a factor that is not used
    remainders: dict[str, float]  # what rounding took from each mean

    def averaged(self, sums: np.ndarray) -> np.ndarray:
        means = divided(sums, self.groups.rows // self.groups.size)
        return means.reshape(2, *self.shape, sums.shape[-1])


def _require_defined(nodes: Sequence[Node], cases: Cases) -> None:
    """Refuse a point that would be dropped as a row, as one outside the breaks of `cut` is."""
    parts = {part.text for node in nodes for part in node.walk()}
    for condition in cases.reading.conditions:
        if condition.text in parts and not (holds := condition.holds(cases)).all():
            row = int(holds.argmin())
            point = " and ".join(f"{name!r} is {x[row]}" for name, x in cases.columns.items())
            raise DataError(f"{condition.text!r} has no value where {point}.")


def _all_codes(sizes: list[int]) -> np.ndarray:
    """A row for each factor, of which the last varies fastest."""
    return np.indices(sizes).reshape(len(sizes), math.prod(sizes))
