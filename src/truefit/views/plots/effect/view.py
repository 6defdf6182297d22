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
from truefit.formula.averages.rows import with_value, without_singletons
from truefit.formula.averages.variables import Variables
from truefit.formula.cases import Cases
from truefit.formula.compiled import display_name
from truefit.formula.dates import NANOSECONDS
from truefit.inference.estimates import formula_of
from truefit.views.plots.canvas import COLOURS, shortened, subtitle
from truefit.views.plots.effect.within import WithinHeights
from truefit.views.plots.fitted import Heights, response_of
from truefit.views.plots.subject import NOTHING_TO_DRAW, Subject

MOST_COLOURED = len(COLOURS)
_PART_ROWS = 2**17


class Dimension(NamedTuple):
    """A column of numbers, or a category."""

    name: str
    variable: int | None = None  # the category's
    levels: Sequence[str] = ()

    def is_same(self, other: "Dimension") -> bool:
        return self.name == other.name or self.variable == other.variable is not None


class Points(NamedTuple):
    """Some rows. A category is given by its codes, and a date in the model's unit."""

    x: np.ndarray
    by: np.ndarray
    y: np.ndarray
    counts: np.ndarray


class View:
    def __init__(self, subject: Subject, x: str | None, by: str | None) -> None:
        self.subject, self.design = subject, formula_of(subject.model, "This picture")
        self.variables = Variables(self.design.layout)
        for option, name in ("x", x), ("by", by):
            if not isinstance(name, str | None):
                raise Error(f"{option} must be a column's name, not {name!r:.80}.")
        read = without_singletons(
            self.design, subject.table, self.design.coded_cases(subject.table, True)
        )
        blocks = (each for each in read if each[0].count)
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
        self.variables.refuse_absorbed(self.x.name)
        effects = self.design.effects
        self.within = WithinHeights(subject, effects, self.x.name) if effects else None
        self.heights = self.within or Heights(subject)

    @property
    def response(self) -> str:
        return response_of(self.subject, ", effects averaged")

    def points(self) -> Iterator[Points]:
        """One pass, which the grid takes its means from as well."""
        compiled = self.design.layout.compiled
        for cases, codes, factors in self._blocks:
            self.grid.add(cases, cases.frequencies)
            for start in range(0, cases.count, _PART_ROWS):
                span = slice(start, min(start + _PART_ROWS, cases.count))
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
                if self.within:
                    y = y - self.within.effects_on([own[span] for own in factors], counts)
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
        lone = self.variables.lone_categories(held)
        found = {
            x.column or display_name(x.node): v
            for v, x in self.variables.categories.items()
            if v in lone or x.column
        }
        return [self._named(name, self.variables.category(name)) for name in found]

    def _terms_with(self, each: Dimension) -> list[int]:
        """Their positions."""
        variables = self.variables
        own = {v for v, node in variables.nodes.items() if each.name in variables.columns_in(node)}
        terms = enumerate(self.design.layout.terms)
        return [k for k, term in terms if any(v in own or v == each.variable for v, _ in term)]

    def _has_effect(self, each: Dimension) -> bool:
        """Whether any of its terms has a slope that is neither aliased nor set to zero."""
        starts, slopes = self.design.layout.starts, np.nan_to_num(self.subject.model.slopes)
        return any(slopes[starts[k] : starts[k + 1]].any() for k in self._terms_with(each))

    def _usual_x(self, cases: Cases) -> Dimension:
        """The first number with more than two values, or else with any, or else a category."""
        variables, sample = self.variables, cases.part(0, min(cases.count, _PART_ROWS))
        numbers, categories = list(map(Dimension, variables.numeric_columns())), self._categories()
        if len(categories) > 1 and len(categories[1].levels) > MOST_COLOURED:
            categories[:2] = sorted(categories[:2], key=lambda each: -len(each.levels))
        # Last come the columns of steps that cannot vary alone, as in I(x > 1) + I(x > 2).
        steps = [Dimension(name) for name in variables.uses if not variables.is_discrete(name)]
        choices = [
            each
            for each in (*numbers, *categories, *steps)
            if not (self.by and each.is_same(self.by))
            if not variables.is_absorbed(each.name)
        ]
        if not (choices := list(filter(self._has_effect, choices)) or choices):
            raise Error("The formula has no column left to draw across.")
        for each in choices:
            if each in numbers and len(np.unique(_numbers(sample, each.name))) > 2:
                return each
        return choices[0]

    def _usual_by(self) -> Dimension | None:
        """The first category with few levels, and if possible one that interacts with x."""
        x, terms = self.x, set(self._terms_with(self.x))
        others = [
            each
            for each in self._categories([x.name] * (x.variable is None))
            if not each.is_same(x) and self._has_effect(each)
            if x.variable is None or len(each.levels) <= MOST_COLOURED
        ]

        def rank(each: Dimension) -> tuple[bool, bool]:
            return len(each.levels) > MOST_COLOURED, terms.isdisjoint(self._terms_with(each))

        return min(others, key=rank, default=None)


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """The codes of the levels with most rows, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def _numbers(cases: Cases, column: str) -> np.ndarray:
    known, index = with_value(cases, column)
    values = np.full(cases.count, np.nan)
    values[index] = known.numbers(column)
    return values


def _few(names: Sequence[str]) -> str:
    shown = ", ".join(shortened(name, 18) for name in names[:3])
    return shown if len(names) <= 3 else f"{shortened(names[0], 18)} and {len(names) - 1:,} others"
