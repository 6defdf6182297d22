"""The columns that several files have between them."""

from collections.abc import Mapping
from typing import NamedTuple

from truefit.tables.table import Kind, Table


class Heading(NamedTuple):
    kind: Kind
    file: str  # the first with values in the column
    is_empty: bool


class Schema(NamedTuple):
    headings: Mapping[str, Heading]

    @classmethod
    def of(cls, file: Table) -> "Schema":
        return cls(
            {n: Heading(kind, file.name, n in file.empty_columns) for n, kind in file.kinds.items()}
        )

    def merge(self, later: "Schema") -> "Schema":
        headings = dict(self.headings)
        for name, heading in later.headings.items():
            if headings.setdefault(name, heading).is_empty and not heading.is_empty:
                headings[name] = heading
        return Schema(headings)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: heading.kind for name, heading in self.headings.items()}
