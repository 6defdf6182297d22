"""Which column lies across an effect's picture and which splits it, and the rows along both."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from truefit.base.errors import DataError, Error
from truefit.base.rows import Rows
from truefit.formula.arithmetic import as_float
from truefit.formula.averages.grid import ReferenceGrid
from truefit.formula.averages.rows import with_value
from truefit.formula.averages.variables import Variables
from truefit.formula.cases import Cases
from truefit.formula.compiled import display_name
from truefit.formula.dates import NANOSECONDS
from truefit.inference.estimates import formula_of
from truefit.views.plots.canvas import COLOURS, shortened, subtitle
from truefit.views.plots.subject import NOTHING_TO_DRAW, PART_ROWS, Subject

MOST_COLOURED = len(COLOURS)


class Dimension(NamedTuple):
    """A column of numbers, or a category."""

    name: str
    variable: int | None = None  # the category's
    levels: Sequence[str] = ()


class Points(NamedTuple):
    """Some rows. A category is given by its codes, and a date in the model's unit."""

    x: np.ndarray
    by: np.ndarray
    y: np.ndarray
    counts: np.ndarray


class View:
    def __init__(self, subject: Subject, x: str | None, by: str | None) -> None:
        self.subject, self.design = subject, formula_of(subject.model, "This picture")
        self.variables = Variables(self.design.layout.compiled)
        for option, name in ("x", x), ("by", by):
            if not isinstance(name, str | None):
                raise Error(f"{option} must be a column's name, not {name!r:.80}.")
        blocks = (each for each in self.design.coded_cases(subject.table, True) if each[0].count)
        if (first := next(blocks, None)) is None:
            raise DataError(NOTHING_TO_DRAW)
        self._blocks = chain([first], blocks)
        self.by = None if by is None else self._named(by, self.variables.category_from(by))
        self.x = (
            self._usual_x(first[0]) if x is None else self._named(x, self.variables.category(x))
        )
        if subject.is_comparison and (self.by or self.x.variable is not None):
            raise Error(
                "A comparison has a line for each fit, so it takes a number as x and no by."
            )
        if not (self.by or subject.is_comparison):
            self.by = self._usual_by()
        shown = [self.x, self.by] if self.by else [self.x]
        numbers = [each.name for each in shown if each.variable is None]
        self.grid = ReferenceGrid(self.design, [each.name for each in shown], later=numbers)

    def points(self) -> Iterator[Points]:
        """One pass, which the grid takes its means from as well."""
        compiled = self.design.layout.compiled
        for cases, codes in self._blocks:
            self.grid.add(cases, cases.frequencies)
            for start in range(0, cases.count, PART_ROWS):
                span = slice(start, min(start + PART_ROWS, cases.count))
                part = cases.part(span.start, span.stop)
                x, by = (
                    _numbers(part, each.name)
                    if each.variable is None
                    else codes[each.variable][span]
                    for each in (self.x, self.by or self.x)
                )
                with np.errstate(all="ignore"):
                    y = as_float(compiled.response_less_offset(part))
                counts = np.ones(part.count) if part.frequencies is None else part.frequencies
                yield Points(x, by, y, as_float(counts))

    def rows(self) -> Rows:
        """The grid's, with x varying fastest."""
        weights = self.grid.cells().weights[0]
        return Rows(len(weights), self.design.predictors, [weights])

    def as_dates(self, counts: np.ndarray) -> np.ndarray:
        microseconds = counts * (NANOSECONDS[self.design.reading().date_unit] / 1000)
        return np.rint(microseconds).astype(np.int64).view("datetime64[us]")

    def explain(self, axes: Axes, *remarks: str) -> None:
        """Say what is not shown."""
        held, averaged = self.grid.at_means, self.grid.averaged
        words = [
            *remarks,
            f"{_few(held)} at {'its mean' if len(held) == 1 else 'their means'}" * bool(held),
        ]
        words.append(f"averaged over {_few(averaged)}" * bool(averaged))
        subtitle(axes, "; ".join(filter(None, words)))

    def _named(self, name: str, variable: int | None) -> Dimension:
        if variable is None:
            self.variables.require(name)
            if self.variables.is_discrete(name):
                variable = self.variables.category_from(name)
                if variable is None:
                    raise Error(f"{name!r} is neither a number nor a category of the formula.")
        return Dimension(
            name, variable, () if variable is None else self.design.layout.levels[variable]
        )

    def _categories(self, held: Sequence[str] = ()) -> list[Dimension]:
        """Those that can vary alone."""
        layout, lone = self.design.layout, self.variables.lone_categories(held)
        found = {
            x.column or display_name(x.node): v
            for v, x in layout.compiled.categories.items()
            if v in lone or x.column
        }
        return [self._named(name, self.variables.category(name)) for name in found]

    def _usual_x(self, cases: Cases) -> Dimension:
        """The first number with more than two values, or else with any, or else a category."""
        numbers = [name for name in self.variables.numeric_columns() if Dimension(name) != self.by]
        sample = cases.part(0, min(cases.count, PART_ROWS))
        for name in numbers:
            if len(np.unique(_numbers(sample, name))) > 2:
                return Dimension(name)
        if numbers:
            return Dimension(numbers[0])
        others = [x for x in self._categories() if not self.by or x.variable != self.by.variable]
        if len(others) > 1 and not self.by and len(others[1].levels) > MOST_COLOURED:
            return max(others[:2], key=lambda each: len(each.levels))
        if others:
            return others[0]
        # Steps that share a column, such as I(x > 1) + I(x > 2).
        columns = (
            name for x in self.variables.nodes.values() for name in self.variables.columns_in(x)
        )
        for name in columns:
            if not self.variables.is_discrete(name) and Dimension(name) != self.by:
                return Dimension(name)
        raise Error("The formula has no column left to draw across. Choose one with x=, not by=.")

    def _usual_by(self) -> Dimension | None:
        """The first category with few levels, and if possible one that interacts with x."""
        variables, x = self.variables, self.x
        own = {v for v, node in variables.nodes.items() if x.name in variables.columns_in(node)}
        terms = [{v for v, _ in term} for term in self.design.layout.terms]
        crossed = set().union(*(term for term in terms if term & (own | {x.variable})))
        others = [
            each
            for each in self._categories([x.name] * (x.variable is None))
            if each.variable != x.variable and len(each.levels) > 1
            if x.variable is None or len(each.levels) <= MOST_COLOURED
        ]
        return min(
            others,
            key=lambda each: (len(each.levels) > MOST_COLOURED, each.variable not in crossed),
            default=None,
        )


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """The codes of the levels with most rows, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def level_label(by: Dimension, level: str) -> str:
    return f"{shortened(by.name, 18)} = {shortened(level, 28)}"


def _numbers(cases: Cases, column: str) -> np.ndarray:
    known, index = with_value(cases, column)
    values = np.full(cases.count, np.nan)
    values[index] = known.numbers(column)
    return values


def _few(names: Sequence[str]) -> str:
    shown = ", ".join(shortened(name, 18) for name in names[:3])
    return shown if len(names) <= 3 else f"{shortened(names[0], 18)} and {len(names) - 1:,} others"
