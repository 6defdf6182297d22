"""A formula matched to the kinds of a table's columns: all that is known before reading rows."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from truefit.base.errors import FormulaError
from truefit.formula.arithmetic import as_float, subtract
from truefit.formula.calls import arguments
from truefit.formula.cases import Cases, Reading
from truefit.formula.evaluation import Needs
from truefit.formula.expressions import Compiler, check_name
from truefit.formula.factors import compile_effect
from truefit.formula.levels import LevelEncoder
from truefit.formula.parts import split
from truefit.formula.roles import as_clusters, as_counts, as_subset, written
from truefit.formula.series.calls import sources
from truefit.formula.series.ordering import Ordering
from truefit.formula.series.reading import SeriesReading
from truefit.formula.stages import StageTerms
from truefit.formula.syntax import Node, parse_expression, quoted
from truefit.formula.terms import code, expand
from truefit.formula.transforms.protocol import States
from truefit.formula.variables import Category, Numeric, Variable, compile_variable
from truefit.model.instruments import Stage
from truefit.tables.columns.notation import PLAIN, Notation, Notations
from truefit.tables.table import Kind


class Roles(NamedTuple):
    """The columns, or expressions, that a fit uses beside its formula."""

    weights: str | None = None
    frequencies: str | None = None
    cluster: tuple[str, ...] = ()
    subset: str | None = None
    ordering: Ordering | None = None  # if an option relies on the order of the rows
    stage: Stage | None = None  # whose terms are wanted, of a formula with instruments

    @property
    def order_columns(self) -> list[str]:
        return self.ordering.columns if self.ordering else []

    @property
    def counts(self) -> list[str]:
        return [name for name in (self.weights, self.frequencies) if name is not None]

    def expressions(self, kinds: Mapping[str, Kind]) -> dict[str, Node]:
        """Those that are not just the name of a column, by their text."""
        texts = (*self.counts, *self.cluster)
        found = {text: node for text in texts if (node := written(text, kinds))}
        if self.subset is not None:
            is_name = self.subset in kinds
            found[self.subset] = parse_expression(quoted(self.subset) if is_name else self.subset)
        return found

    def check(self, kinds: Mapping[str, Kind]) -> None:
        for name in self.counts:
            if kinds.get(name, "number") not in ("number", "boolean"):
                raise FormulaError(f"Weights and frequencies are numbers, but {name!r} is not.")
        if self.ordering:
            self.ordering.check(kinds)


class CompiledFormula:
    """Never changed once made, since fits share it."""

    def __init__(
        self,
        source: str,
        dot: Sequence[str],
        kinds: Mapping[str, Kind],
        roles: Roles,
        notations: Notations,
        suffixes: Mapping[str, tuple[str, ...]] = {},
    ) -> None:
        """`suffixes` are those of any transforms that the data have left with fewer columns."""
        self.source, self.dot, self.roles, self._suffixes = source, tuple(dot), roles, suffixes
        parts = split(source)
        self.left, right = parts.left, parts.main
        main = expand(self.left, right, dot)
        self.stages = StageTerms.of(parts, main, roles.stage)
        expansion = self.stages.expansion if self.stages else main
        # Effects hold a constant, so the terms beside them are coded as they are beside one.
        self.intercept = expansion.intercept or bool(parts.effects)
        self.notes = tuple(expansion.notes)
        if not expansion.terms and not self.intercept:
            raise right.error("There is nothing to fit: no terms and no intercept.")

        compiler = Compiler(kinds)
        used = sorted({variable for term in expansion.terms for variable in term})
        self.variables = {v: _variable(expansion.variables[v], compiler) for v in used}
        for v, x in self.variables.items():
            if isinstance(x, Numeric) and x.node.text in suffixes:
                self.variables[v] = x._replace(suffixes=suffixes[x.node.text])
        self.offsets = expansion.offsets
        self._offsets = [compiler.varying(arguments(call, "x")["x"]) for call in expansion.offsets]
        self.effects = tuple(compile_effect(effect, compiler) for effect in parts.effects)
        self.predictor_columns = dict(compiler.columns)
        self._predictor_needs = Needs()
        self._predictor_needs.include(compiler.needs)
        self._response = compiler.varying(self.left)
        if self.stages:
            self.left, self._response = self.stages.observe(
                partial(_variable, compiler=compiler), self._response, notations
            )
        self.transforms = compiler.transforms
        self._needs = compiler.needs
        nodes = roles.expressions(kinds)
        self.computed = {x: as_clusters(nodes[x], kinds) for x in roles.cluster if x not in kinds}
        self.computed |= {x: as_counts(nodes[x], kinds) for x in roles.counts if x not in kinds}
        self._subset = None if roles.subset is None else as_subset(nodes[roles.subset], kinds)
        in_values = _union(
            compiler.columns,
            *map(self.columns_of, roles.counts),
            self._subset.columns if self._subset else {},
        )
        in_clusters = _union(*map(self.columns_of, roles.cluster))
        fitted = _union(dict.fromkeys(roles.order_columns, False), in_values)
        self.columns = _union(in_clusters, fitted)
        self._order_only_columns = frozenset(roles.order_columns).difference(in_values, in_clusters)
        self.shifts = dict(compiler.shifts)
        for each in filter(None, [*self.computed.values(), self._subset]):
            self.shifts |= each.shifts
        self.cluster_only_columns = self.columns.keys() - fitted - self.shifts.keys()
        own = sources(self.columns, self.shifts)
        self.kinds = {name: kinds[column] if column else "number" for name, column in own.items()}
        self.notations = {name: notations[x] for name, x in own.items() if x in notations}
        self.categories = {v: x for v, x in self.variables.items() if isinstance(x, Category)}
        coded = self.stages.coded if self.stages else partial(code, expansion.terms)
        self.terms = coded(self.categories, self.intercept)
        self._removed = [
            node for v, node in enumerate(expansion.variables) if v and v not in self.variables
        ]
        widths = {
            v: len(x.suffixes) if isinstance(x, Numeric) else 1 for v, x in self.variables.items()
        }
        # The values that each term puts in a row, however many levels it has.
        self.entries = [math.prod(widths[part.variable] for part in term) for term in self.terms]
        self.made_columns = self._count_made_columns(widths)
        alone = sum(len(term) == 1 and term[0].variable in self.categories for term in self.terms)
        self.makes_numbers = self.made_columns > 2 * alone  # as opposed to dummies alone
        self.time_columns = [  # the dates and durations that are read as numbers
            name
            for name, numeric in compiler.columns.items()
            if numeric and self.kinds[name] in ("date", "duration")
        ]

        written = main.text if has_dot(right) else right.text
        self.text = (
            self.stages.text(self.left, written) if self.stages else parts.text_with(written)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        made_from = self.source, self.dot, self.kinds, self.roles, self.notations, self._suffixes
        return CompiledFormula, made_from

    def with_roles(self, roles: Roles) -> "CompiledFormula":
        return CompiledFormula(
            self.source, self.dot, self.kinds, roles, self.notations, self._suffixes
        )

    def given(self, states: States) -> "CompiledFormula":
        """With the columns that its transforms turn out to have, as when tied knots are merged."""
        fewer = {
            text: own
            for text, (transform, _) in self.transforms.items()
            if (own := transform.suffixes_given(states[text])) != transform.suffixes
        }
        if not fewer:
            return self
        return CompiledFormula(self.source, self.dot, self.kinds, self.roles, self.notations, fewer)

    @property
    def response(self) -> str:
        return display_name(self.left.ungrouped())

    @property
    def has_offset(self) -> bool:
        return bool(self._offsets)

    def columns_of(self, role: str) -> Mapping[str, bool]:
        """Those that make some weights or clusters, and whether each is read as numbers."""
        if role in self.computed:
            return self.computed[role].columns
        return {role: role not in self.roles.cluster or role in self.roles.counts}

    def kind_of(self, role: str) -> Kind:
        return self.computed[role].kind if role in self.computed else self.kinds[role]

    @property
    def is_series(self) -> bool:
        """Whether the order of the rows matters, so that a table cannot be read in parts."""
        return bool(self.shifts or self.roles.ordering)

    def is_dotted(self, category: Category) -> bool:
        """Whether `.` stands for the category."""
        return category.node.form == "name" and category.node.value in self.dot

    def encoder(
        self,
        kind: Kind,
        column: str | None,
        known: Sequence[str] = (),
        arriving: Kind | None = None,
    ) -> LevelEncoder:
        """For the labels of a category or of clusters, which come from `column` unless computed."""
        return LevelEncoder(
            kind, known, arriving, self.notations.get(column or "", PLAIN).is_verbatim
        )

    def check_removed(self, kinds: Mapping[str, Kind]) -> None:
        """A misspelt name after a minus sign would leave the unwanted term in."""
        for node in self._removed:
            if node.form == "name":
                check_name(node, kinds)
            else:
                _variable(node, Compiler(kinds))

    def reading(self, date_unit: str, states: States, *, observed: bool) -> Reading:
        columns = self.columns if observed else self.predictor_columns
        roles = self.roles if observed else Roles()
        needs = self._needs if observed else self._predictor_needs
        in_roles = [*self.computed.values(), self._subset] if observed else []
        read = needs.columns.union(*(each.columns for each in in_roles if each))
        return Reading(
            columns,
            self.kinds,
            date_unit,
            self.made_columns,
            roles.weights,
            roles.frequencies,
            self.notations,
            states,
            frozenset(
                read.difference(needs.required, roles.counts, roles.cluster, roles.order_columns)
            ),
            needs.conditions,
            self.computed if observed else {},
            self._subset if observed else None,
            self._series(observed),
        )

    def reading_of(self, roles: Sequence[str], notations: Notations) -> Reading:
        """For a pass over some weights or clusters alone."""
        columns = _union(*map(self.columns_of, roles))
        return Reading(
            {name: self.columns[name] for name in columns},
            self.kinds,
            "days",
            1,
            notations=notations,
            optional=frozenset(columns).difference(roles),
            computed={role: self.computed[role] for role in roles if role in self.computed},
            series=self._series(False),
        )

    def _series(self, observed: bool) -> SeriesReading | None:
        if not self.is_series:
            return None
        ordering = self.roles.ordering or Ordering()
        return SeriesReading(ordering, self.shifts, observed, self._order_only_columns)

    def offset(self, cases: Cases) -> np.ndarray | None:
        if not self._offsets:
            return None
        return as_float(sum(as_float(x.evaluate(cases)) for x in self._offsets))

    def response_less_offset(self, cases: Cases) -> np.ndarray:
        response = self._response.evaluate(cases)
        for offset in self._offsets:
            response = subtract(response, offset.evaluate(cases))
        return as_float(response) if response.dtype.kind == "b" else response

    def _count_made_columns(self, widths: Mapping[int, int]) -> int:
        made = sum(widths[v] for v, x in self.variables.items() if x.node.form != "name")
        made += (self.left.form != "name") + len(self._offsets)
        made += sum(kind in ("date", "duration") for kind in self.kinds.values())
        for term, entries in zip(self.terms, self.entries, strict=True):
            if len(term) > 1 or term[0].variable in self.categories:
                made += 2 * entries
        return made


@lru_cache(maxsize=32)
def compile_formula(
    source: str,
    dot: tuple[str, ...],
    kinds: tuple[tuple[str, Kind], ...],
    roles: Roles,
    notations: tuple[tuple[str, Notation], ...],
) -> CompiledFormula:
    """Compiling a formula takes far longer than a small fit, and is often asked for again."""
    compiled = CompiledFormula(source, dot, dict(kinds), roles, dict(notations))
    compiled.check_removed(dict(kinds))
    return compiled


def _union(*columns: Mapping[str, bool]) -> dict[str, bool]:
    """Each is read as numbers if anything needs that."""
    numeric = {name for each in columns for name, is_numeric in each.items() if is_numeric}
    return {name: name in numeric for each in columns for name in each}


def _variable(node: Node, compiler: Compiler) -> Variable:
    return compile_variable(compiler.resolved(node), compiler)._replace(node=node)


def has_dot(node: Node) -> bool:
    return any(part.form == "dot" for part in node.walk())


def display_name(node: Node) -> str:
    return node.value if node.form == "name" else node.text
