"""A formula with all that was learnt from its data, able to read further data the same way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truefit.errors import DataError, listed
from truefit.formula import stored
from truefit.formula.blocks import Block, read_blocks
from truefit.formula.calls import suggestion
from truefit.formula.expressions import Recurrences, unknown_column
from truefit.formula.layout import Layout
from truefit.formula.levels import Numbering
from truefit.formula.precedence import precedence
from truefit.moments.precedence import Term
from truefit.rows import Rows
from truefit.tables import open_table
from truefit.tables.cells import is_missing
from truefit.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class FormulaDesign:
    _layout: Layout
    _recurrences: Recurrences
    _date_unit: str
    notes: tuple[str, ...]
    had_decimal_commas: bool = False  # so that 1.234 in a later file may mean thousands

    @property
    def intercept(self) -> bool:
        return self._layout.model.intercept

    @property
    def formula(self) -> str:
        return self._layout.model.formula

    @property
    def response(self) -> str:
        return self._layout.model.response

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

    @cached_property
    def term_variables(self) -> Mapping[str, frozenset[int]]:
        """The variables that each term crosses, by number, which tell what contains what."""
        layout = self._layout
        return {
            layout.term_name(k): frozenset(part.variable for part in term)
            for k, term in enumerate(layout.terms)
        }

    @property
    def weights(self) -> str | None:
        """The column that held the fit's weights."""
        return self._layout.model.roles.weights

    def precedence(self) -> list[Term]:
        """The terms in the order of their claim to stay when they are collinear."""
        return precedence(self._layout)

    @property
    def variables(self) -> tuple[str, ...]:
        """The data's columns that a prediction needs: those of the predictors and offsets."""
        return tuple(self._layout.model.predictor_columns)

    @property
    def columns(self) -> tuple[str, ...]:
        """All of the data's columns that the fit reads."""
        return tuple(self._layout.model.columns)

    @property
    def has_categories(self) -> bool:
        """Whether any predictor is a level's column."""
        return bool(self._layout.dummies)

    @property
    def has_offset(self) -> bool:
        return self._layout.model.has_offset

    @property
    def date_columns(self) -> tuple[str, ...]:
        """Those that are counted from 1970, whether the data holds them as dates or as text."""
        return tuple(self._layout.model.date_columns)

    @property
    def cluster(self) -> tuple[str, ...]:
        return self._layout.model.roles.cluster

    def read(
        self, data: Sequence[Any], *, observed: bool, clusters: bool = False, **options: Any
    ) -> Iterator[Rows]:
        """Blocks of `data`: the predictors, and if `observed` the response and weights too."""
        if len(data) != 1:
            raise DataError("A model with a formula takes one table, which holds all its columns.")
        groups = self._cluster_numberings() if observed and clusters else {}
        return self.read_table(open_table(data[0], **options), observed=observed, groups=groups)

    def number_clusters(self, table: Table) -> dict[str, Numbering]:
        """Every cluster label in a table, for `read_table`'s `groups`."""
        groups, reading = (
            self._cluster_numberings(),
            self._layout.model.reading("days", observed=True),
        )
        columns = {name: reading.columns[name] for name in groups}
        alone = reading._replace(columns=columns, made_columns=1, weights=None, frequencies=None)
        for block in read_blocks(table, alone, allow_infinity=True):
            for name, numbering in groups.items():
                numbering.codes(block.columns[name])
        return groups

    @cached_property
    def _columns_with_marks_as_levels(self) -> list[str]:
        """Those with a level, such as None, that among a file's numbers would mean missing."""
        return [
            x.column
            for v, x in self._layout.model.categories.items()
            if x.column and x.kind == "text" and any(map(is_missing, self._layout.levels[v]))
        ]

    def _cluster_numberings(self) -> dict[str, Numbering]:
        return {name: Numbering(self._layout.model.kinds[name]) for name in self.cluster}

    def read_table(
        self,
        table: Table,
        *,
        observed: bool,
        groups: Mapping[str, Numbering] = {},
        weights: str | None = None,
    ) -> Iterator[Rows]:
        """As `read`. An observed pass leaves out rows of weight 0, as well as incomplete ones.

        `groups` numbers the cluster labels, and learns any that it has not met. `weights` names a
        column to read as the weights of rows that are not observed.
        """
        if self.had_decimal_commas and hasattr(table, "doubt_points"):
            table.doubt_points()
        layout, model = self._layout, self._layout.model
        reading = model.reading(self._date_unit, observed=observed)
        if weights is not None:
            reading = reading._replace(
                columns={**reading.columns, weights: True},
                kinds={**reading.kinds, weights: "number"},
            )
        # Cluster columns are read if they are there, so that the fit's own rows are dropped.
        absent = {n for n in model.cluster_only_columns if n not in table.kinds and n not in groups}
        columns = {name: numeric for name, numeric in reading.columns.items() if name not in absent}
        for name in columns:
            if name not in table.kinds:
                raise DataError(unknown_column(name, table.kinds))
        if hasattr(table, "read_as_words"):
            for name in self._columns_with_marks_as_levels:
                if table.kinds[name] != "text":
                    table.read_as_words(name)
        numberings = {
            v: Numbering(
                x.kind, layout.levels[v], None if x.column is None else table.kinds[x.column]
            )
            for v, x in model.categories.items()
        }
        made = reading.made_columns + (0 if layout.is_sparse else layout.dummies)
        for block in read_blocks(table, reading._replace(columns=columns, made_columns=made)):
            codes = {v: self._codes(v, numbering, block) for v, numbering in numberings.items()}
            rows = layout.rows(block, self._recurrences, codes, observed=observed)
            if weights is not None:
                rows.weights = block.numbers(weights)
            if groups:
                rows.clusters = [groups[name].codes(block.columns[name]) for name in self.cluster]
            yield rows

    def to_json(self) -> dict[str, Any]:
        return stored.write(*self.__reduce__()[1])

    @classmethod
    def from_json(cls, record: Any) -> "FormulaDesign":
        return cls(*stored.read(record))

    def __reduce__(self) -> tuple[Any, ...]:
        return FormulaDesign, (
            self._layout,
            self._recurrences,
            self._date_unit,
            self.notes,
            self.had_decimal_commas,
        )

    def __repr__(self) -> str:
        return f"FormulaDesign({self.formula!r})"

    def _codes(self, variable: int, numbering: Numbering, block: Block) -> np.ndarray:
        category, levels = self._layout.model.categories[variable], self._layout.levels[variable]
        codes = numbering.codes(category.labels(block, self._recurrences))
        if numbering.count > len(levels):
            row = int((codes >= len(levels)).argmax())
            level = numbering.labels()[int(codes[row])]
            hint = suggestion(level, levels) if category.kind == "text" else ""
            name = category.column or category.node.text
            raise DataError(
                f"{name!r} has the level {level!r} in {block.locate(row)}, "
                f"which the fit did not see.{hint or f' It saw {listed(levels)}.'}"
            )
        return codes
