"""A formula with all that was learnt from its data, able to read further data the same way."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from truefit.base.errors import DataError, FormulaError, listed
from truefit.base.rows import Rows
from truefit.formula.calls import suggestion
from truefit.formula.cases import Cases, Reading, complete_cases, weightless_rows
from truefit.formula.effects import Coding, FittedEffects
from truefit.formula.expressions import unknown_column
from truefit.formula.factors import worth_absorbing
from truefit.formula.layout import Layout
from truefit.formula.levels import LevelEncoder
from truefit.formula.precedence import precedence
from truefit.formula.transforms.protocol import States
from truefit.moments.precedence import Term
from truefit.sources.frames import index_of
from truefit.sources.objects import is_from, kind_of_value
from truefit.tables import open_table
from truefit.tables.columns.marks import is_missing
from truefit.tables.columns.notation import PLAIN, Notation
from truefit.tables.columns.values import as_series
from truefit.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class FormulaDesign:
    _layout: Layout
    _states: States
    _date_unit: str
    notes: tuple[str, ...]
    effects: FittedEffects | None = None  # of the absorbed factors, once they have been found

    is_named = True
    needs = ()  # its weights and frequencies are columns

    @property
    def intercept(self) -> bool:
        return self._layout.compiled.intercept and not self._layout.factors

    @property
    def absorbed_factors(self) -> list[str]:
        return [factor.name for factor in self._layout.factors]

    def with_wide_categories_absorbed(self) -> "FormulaDesign":
        """If that is what it takes for the direct solver to fit the rest."""
        layout, stages = self._layout, self._layout.compiled.stages
        levels = {v: x for v, x in layout.levels.items() if not stages or stages.is_exogenous(v)}
        if not (absorbed := worth_absorbing(layout.terms, layout.widths, levels)):
            return self
        return replace(self, _layout=Layout(layout.compiled, layout.levels, absorbed=absorbed))

    def with_dummies(self) -> "FormulaDesign":
        """The design from which those were absorbed."""
        layout = Layout(self._layout.compiled, self._layout.levels)
        return replace(self, _layout=layout, effects=None)

    def require_effects(self) -> None:
        if self._layout.factors and not self.effects:
            raise FormulaError("Only lm absorbs the effects after '|'. Here, write factor(g).")

    @property
    def formula(self) -> str:
        return self._layout.compiled.text

    @property
    def response(self) -> str:
        return self._layout.compiled.response

    @property
    def predictors(self) -> tuple[str, ...]:
        return self._layout.names

    @cached_property
    def terms(self) -> Mapping[str, Sequence[int]]:
        layout = self._layout
        return {
            layout.term_name(k): tuple(range(layout.starts[k], layout.starts[k + 1]))
            for k, width in enumerate(layout.widths)
            if width
        }

    def containing(self, term: str) -> list[str]:
        own = self._crossed[term]
        return [other for other, theirs in self._crossed.items() if theirs > own]

    @cached_property
    def _crossed(self) -> Mapping[str, frozenset[int]]:
        """The variables of each term."""
        layout = self._layout
        return {
            layout.term_name(k): frozenset(part.variable for part in term)
            for k, term in enumerate(layout.terms)
        }

    @property
    def weights_column(self) -> str | None:
        return self._layout.compiled.roles.weights

    @property
    def weighting_columns(self) -> list[str]:
        compiled = self._layout.compiled
        return [name for role in compiled.roles.counts for name in compiled.columns_of(role)]

    def precedence(self) -> list[Term]:
        """The terms in the order of their claim to stay when they are collinear."""
        return precedence(self._layout)

    @property
    def variables(self) -> tuple[str, ...]:
        """The data's columns that a prediction needs: those of the predictors and offsets."""
        return tuple(self._layout.compiled.predictor_columns)

    @property
    def columns(self) -> tuple[str, ...]:
        """All of the data's columns that the fit reads."""
        return tuple(self._layout.compiled.columns)

    @property
    def has_categories(self) -> bool:
        """Whether any predictor is a level's column."""
        return bool(self._layout.dummies)

    @property
    def baselines(self) -> list[str]:
        return self._layout.baselines

    @property
    def has_offset(self) -> bool:
        return self._layout.compiled.has_offset

    @property
    def date_columns(self) -> tuple[str, ...]:
        """Those that are counted from 1970, whether the data holds them as dates or as text."""
        compiled = self._layout.compiled
        return tuple(name for name in compiled.time_columns if compiled.kinds[name] == "date")

    @property
    def has_lags(self) -> bool:
        """Whether a prediction needs other rows than its own."""
        return any(name in self._layout.compiled.shifts for name in self.variables)

    @property
    def cluster(self) -> tuple[str, ...]:
        return self._layout.compiled.roles.cluster

    @property
    def cluster_columns(self) -> list[str]:
        """The data's columns that make the clusters."""
        return list(self._layout.compiled.reading_of(self.cluster, {}).columns)

    def read(
        self, data: Sequence[Any], *, observed: bool, clusters: bool = False, **options: Any
    ) -> Iterator[Rows]:
        """Blocks of `data`: the predictors, and if `observed` the response and weights too."""
        groups = self.cluster_encoders() if observed and clusters else {}
        return self.read_table(self.open(data, options), observed=observed, groups=groups)

    def read_with(
        self,
        data: Sequence[Any],
        column: str,
        *,
        observed: bool,
        optional: bool = False,
        **options: Any,
    ) -> Iterator[tuple[Rows, np.ndarray | None]]:
        table = self.open(data, options)
        is_read = self._has(table, column) or not optional
        for rows, cases in self._blocks(table, observed, [column] * is_read):
            if column in self.date_columns:
                yield rows, as_series(cases.columns[column]).to_numpy()
            else:
                yield rows, cases.numbers(column) if is_read else None

    def held_out(self, data: Sequence[Any], **options: Any) -> Iterator[Rows]:
        table, compiled = self.open(data, options), self._layout.compiled
        weights, frequencies = (
            role if role is not None and self._has(table, role) else None
            for role in (compiled.roles.weights, compiled.roles.frequencies)
        )
        roles = compiled.roles._replace(
            weights=weights,
            frequencies=frequencies,
            cluster=(),
            subset=None,
            ordering=compiled.roles.ordering if compiled.shifts else None,
            stage="equation" if compiled.roles.stage == "second" else compiled.roles.stage,
        )
        layout = Layout(
            compiled.with_roles(roles), self._layout.levels, absorbed=self._layout.absorbed
        )
        return replace(self, _layout=layout).read_table(table, observed=True)

    def _has(self, table: Table, role: str) -> bool:
        """Whether a table has the columns that make some weights or clusters."""
        compiled = self._layout.compiled
        return compiled.columns_of(role).keys() - compiled.shifts.keys() <= table.kinds.keys()

    def open(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> Table:
        """As `open_table`. One row may also be a series, and one variable its bare values."""
        if len(arguments) != 1:
            raise DataError("A model with a formula takes one table, which holds all its columns.")
        (data,) = arguments
        index = index_of(data) if is_from("pandas", data) and np.ndim(data) == 1 else None
        if index is not None and all(name in index for name in self.variables):
            data = {name: [value] for name, value in data.items()}
        elif len(self.variables) == 1 and _are_bare_values(data):
            name, shifts = self.variables[0], self._layout.compiled.shifts
            data = {shifts[name].column if name in shifts else name: data}
        return open_table(data, **options)

    def cluster_encoders(self) -> dict[str, LevelEncoder]:
        compiled = self._layout.compiled
        return {name: compiled.encoder(compiled.kind_of(name), name) for name in self.cluster}

    def encode_clusters(self, table: Table) -> dict[str, LevelEncoder]:
        """Every cluster label in a table."""
        compiled, groups = self._layout.compiled, self.cluster_encoders()
        reading = compiled.reading_of(self.cluster, compiled.notations)
        table.follow(compiled.notations)
        for cases in complete_cases(table, reading, allow_infinity=True):
            for name, encoder in groups.items():
                encoder.codes(cases.columns[name])
        return groups

    @cached_property
    def _notations(self) -> dict[str, Notation]:
        """The fit's, with any levels such as NA or None that a file could take for marks."""
        notations = dict(self._layout.compiled.notations)
        for v, x in self._layout.compiled.categories.items():
            if x.column and (marks := tuple(filter(is_missing, self._layout.levels[v]))):
                notations[x.column] = notations.get(x.column, PLAIN)._replace(levels=marks)
        for column, marks in self.effects.marks(self._layout) if self.effects else ():
            notations[column] = notations.get(column, PLAIN)._replace(levels=marks)
        return notations

    def read_table(
        self, table: Table, *, observed: bool, groups: Mapping[str, LevelEncoder] = {}
    ) -> Iterator[Rows]:
        """As `read`. An observed pass leaves out rows of weight 0, as well as incomplete ones.

        `groups` numbers the cluster labels, and learns any that it has not met.
        """
        for rows, cases in self._blocks(table, observed, required=groups):
            if groups:
                rows.clusters = [groups[name].codes(cases.columns[name]) for name in self.cluster]
            yield rows

    def _blocks(
        self, table: Table, observed: bool, extra: Sequence[str] = (), required: Container[str] = ()
    ) -> Iterator[tuple[Rows, Cases]]:
        """Rows, and the block that they were made from, which has `extra` columns of numbers."""
        self.require_effects()
        layout, blocks = self._layout, self.coded_cases(table, observed, extra, required)
        if self.effects:
            return self.effects.blocks(layout, blocks, table.kinds, observed)
        return ((layout.rows(cases, codes, observed=observed), cases) for cases, codes in blocks)

    def coded_rows(self, table: Table, coding: Coding) -> Iterator[Rows]:
        """Observed rows with their effects still in them, and codes for those and for clusters."""
        for cases, codes in self.coded_cases(table, True, required=self.cluster):
            yield coding.rows(self._layout, cases, codes)

    def coded_cases(
        self,
        table: Table,
        observed: bool,
        extra: Sequence[str] = (),
        required: Container[str] = (),
        labels: Sequence[str] = (),
    ) -> Iterator[tuple[Cases, dict[int, np.ndarray]]]:
        """Blocks as they are read, with any columns of `labels`, and the categories' codes."""
        layout, compiled = self._layout, self._layout.compiled
        reading = self._reading(table, observed, extra, required)
        reading = reading._replace(
            columns={**dict.fromkeys(labels, False), **reading.columns},
            kinds={**{name: table.kinds[name] for name in labels}, **reading.kinds},
        )
        encoders = {
            v: compiled.encoder(x.kind, x.column, layout.levels[v], table.kinds.get(x.column or ""))
            for v, x in compiled.categories.items()
        }
        start, weightless = 0, None
        for cases in complete_cases(table, reading):
            codes = {v: encoders[v].codes(x.labels(cases)) for v, x in compiled.categories.items()}
            if any(x.count > len(layout.levels[v]) for v, x in encoders.items()):
                # A row of weight 0 was no part of the fit, so its level may not have been either.
                if weightless is None:
                    weightless = self._weightless(table, reading)
                is_excused = np.isin(start + cases.positions(), weightless)
                is_known = np.ones(cases.count, bool)
                for v, own in codes.items():
                    is_known &= own < len(layout.levels[v])
                    if (is_wrong := ~is_known & ~is_excused).any():
                        row = int(is_wrong.argmax())
                        raise self._unseen(v, encoders[v].labels()[own[row]], cases.locate(row))
                cases.keep(is_known)
                codes = {v: own[is_known] for v, own in codes.items()}
            start += cases.height
            yield cases, codes

    def reading(self) -> Reading:
        """The way of reading the predictors' columns, apart from any table."""
        return self._layout.compiled.reading(self._date_unit, self._states, observed=False)

    def _reading(
        self, table: Table, observed: bool, extra: Sequence[str], required: Container[str]
    ) -> Reading:
        """The fit's way of reading, for a table that is told to follow it."""
        layout, compiled = self._layout, self._layout.compiled
        reading = compiled.reading(self._date_unit, self._states, observed=observed)
        # Cluster columns are read if they are there, so that the fit's own rows are dropped.
        absent = set() if required else compiled.cluster_only_columns - table.kinds.keys()
        columns = {name: numeric for name, numeric in reading.columns.items() if name not in absent}
        computed = {
            x: each for x, each in reading.computed.items() if absent.isdisjoint(each.columns)
        }
        computed |= {name: compiled.computed[name] for name in extra if name in compiled.computed}
        extra = [name for name in extra if name not in computed]
        for each in computed.values():
            columns |= {name: compiled.columns[name] for name in each.columns}
        optional = reading.optional.union(columns.keys() - reading.columns).difference(extra)
        columns |= dict.fromkeys(extra, True)
        for name in columns:
            if name not in table.kinds and name not in compiled.shifts:
                raise DataError(unknown_column(name, table.kinds))
        table.follow(dict.fromkeys(compiled.kinds, PLAIN) | self._notations)
        notations = self._notations | {
            name: self._notations.get(name, PLAIN).overridden(own)
            for name, own in table.notations.items()
        }
        kinds = dict(compiled.kinds)
        kinds.update((name, "number") for name in extra if name not in compiled.time_columns)
        made = reading.made_columns + (0 if layout.is_sparse else layout.dummies)
        return reading._replace(
            columns=columns,
            kinds=kinds,
            made_columns=made,
            notations=notations,
            optional=optional,
            computed=computed,
        )

    def _weightless(self, table: Table, reading: Reading) -> np.ndarray:
        """The rows whose weight or frequency is 0, if the table has those columns."""
        compiled = self._layout.compiled
        found = [
            weightless_rows(
                table,
                role,
                compiled.reading_of([role], reading.notations)._replace(states=self._states),
            )
            for role in compiled.roles.counts
            if self._has(table, role)
        ]
        return np.concatenate([np.empty(0, np.intp), *found])

    def _unseen(self, variable: int, level: str, place: str) -> DataError:
        category, levels = self._layout.compiled.categories[variable], self._layout.levels[variable]
        hint = suggestion(level, levels) if category.kind == "text" else ""
        return DataError(
            f"{category.column or category.node.text!r} has the level {level!r} in {place}, "
            f"which the fit did not see.{hint or f' It saw {listed(levels)}.'}"
        )

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def parts(self) -> tuple[Layout, States, str, tuple[str, ...]]:
        """What it is made from, which with `effects` is all that need be saved."""
        return self._layout, self._states, self._date_unit, self.notes

    def __reduce__(self) -> tuple[Any, ...]:
        return FormulaDesign, (*self.parts, self.effects)

    def __repr__(self) -> str:
        return f"FormulaDesign({self.formula!r})"


def _are_bare_values(data: Any) -> bool:
    """A value or a column of them. Text alone, or in a list, would be paths."""
    if isinstance(data, list | tuple | range):
        return bool(data) and _are_bare_values(data[0])
    if isinstance(data, np.ndarray):
        return data.ndim < 2 and not data.dtype.names
    is_series = isinstance(data, pl.Series) or is_from("pandas", data) and np.ndim(data) == 1
    return is_series or kind_of_value(data) not in ("text", "other")
