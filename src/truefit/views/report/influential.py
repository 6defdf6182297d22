"""The table of the rows with most influence, with the values that they have in the data."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from truefit.inference.selection import dense_columns, take_rows
from truefit.views.plots.residual_analysis import ResidualAnalysis
from truefit.views.plots.subject import Subject
from truefit.views.text import number

if TYPE_CHECKING:
    from truefit.formula.design import FormulaDesign

_MEASURES = {
    "fitted": "fitted",
    "residual": "residual",
    "rstudent": "studentised",
    "leverage": "leverage",
    "cooks": "Cook's distance",
}
_MOST_COLUMNS = 20
_MOST_LETTERS = 40


def influential_cells(subject: Subject, analysis: ResidualAnalysis) -> list[list[str]]:
    """The heading and the rows, or nothing if influence cannot be measured."""
    if not (rows := analysis.influential.rows):
        return []
    positions = [int(row.values["position"]) for row in rows]
    read = _from_table if subject.model.design.formula else _from_arrays
    names, values = read(subject, positions)
    cells = [
        [row.place, *(number(row.values[name], 4) for name in _MEASURES), *map(_cell, own)]
        for row, own in zip(rows, values, strict=True)
    ]
    return [["", *_MEASURES.values(), *names], *cells]


def _from_table(subject: Subject, positions: list[int]) -> tuple[list[str], list[Sequence[Any]]]:
    """The columns that the fit reads, as a file spells them."""
    table, used = subject.table, set(cast("FormulaDesign", subject.model.design).columns)
    names = [name for name in table.kinds if name in used][:_MOST_COLUMNS]

    def found() -> Iterator[tuple[int, Sequence[Any]]]:
        start = 0
        for frame, _ in table.batches(names, labels=names):
            for position in positions:
                if 0 <= position - start < frame.height:
                    yield position, frame.row(position - start)
            if (start := start + frame.height) > max(positions):
                return

    by_position = dict(found())
    return names, [by_position[position] for position in positions]


def _from_arrays(subject: Subject, positions: list[int]) -> tuple[list[str], list[Sequence[Any]]]:
    design, (block,) = subject.model.design, subject.blocks()
    rows = take_rows(block, np.array(positions))
    columns = [np.ravel(rows.responses[0]), *dense_columns(rows)][:_MOST_COLUMNS]
    names = [design.response, *design.predictors[: _MOST_COLUMNS - 1]]
    return names, list(zip(*(column.tolist() for column in columns), strict=True))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return number(value, 7)
    text = "" if value is None else str(value)
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"
