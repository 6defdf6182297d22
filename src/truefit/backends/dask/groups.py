"""`by_group` on Dask: each partition's rows with their keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from truefit.backends.dask.alignment import Argument, Lazy, aligned, without_rows
from truefit.backends.dask.arrays import array_sources
from truefit.backends.dask.formulas import open_on_dask
from truefit.backends.dask.places import within_partition
from truefit.backends.dask.worker import run_with_polars
from truefit.backends.keyed import KeyedData, array_labels, keyed_rows
from truefit.base.rows import Rows
from truefit.formula import FormulaDesign, learn
from truefit.formula.cases import Reading
from truefit.formula.compiled import Roles
from truefit.formula.keys import KeyedRows, given_labels, label_reading, with_labels
from truefit.sources.memory import Arrays
from truefit.sources.placement import is_on_dask
from truefit.tables.files.stacked import few_notes
from truefit.tables.options import ReadOptions
from truefit.tables.table import Table


def keyed_table(
    formula: str | None,
    data: Any,
    roles: Roles,
    by: Sequence[str],
    client: Any,
    reading: Mapping[str, Any],
) -> KeyedData:
    table = open_on_dask(data, client, ReadOptions(**reading))
    keys = label_reading(by, table.kinds, table.notations)
    design, _, _, notes = learnt = learn(formula, table, **roles._asdict())
    parts = table.parts(design.columns).expanded(partial(_of_table, design, keys))
    design = replace(design, notes=(*few_notes([*table.notes, *notes]), *design.notes))
    return KeyedData(design, learnt._replace(design=design), keys, None, parts)


def _of_table(design: FormulaDesign, keys: Reading, table: Table) -> list[Iterable[KeyedRows]]:
    return [with_labels(design.read_table(table, observed=True), table, keys)]


def keyed_arrays(arrays: Arrays, by: Any) -> KeyedData:
    (source,), x = array_sources(arrays, many=False), Lazy(arrays.X, "X")
    argument: Argument
    if is_on_dask(by):
        names, argument = list(given_labels(without_rows(by), "by", "group").kinds), Lazy(by, "by")
    else:
        reading, labels = array_labels(by, "by", x.edges[-1])
        names = list(reading.kinds)

        def argument(rows: slice) -> Any:
            return {name: own[rows] for name, own in zip(names, labels, strict=True)}

    rows, keys = source.rows, aligned(x, [argument])
    parts = replace(
        rows,
        inputs=[
            (labelled[-1], *own) for labelled, own in zip(keys.inputs, rows.inputs, strict=True)
        ],
        graphs=[*rows.graphs, *keys.graphs],
        read=partial(_of_arrays, rows.read),
        runner=run_with_polars,
    )
    # Arrays hold numbers as numbers, so no key is to be converted from text.
    reading = label_reading(names, dict.fromkeys(names, "text"), {})
    return KeyedData(source.designs[0], None, reading, None, parts)


def _of_arrays(
    read: Callable[..., Iterable[Rows]], by: Any, number: int, *others: Any
) -> list[Iterable[KeyedRows]]:
    (rows,) = read(number, *others)
    if not rows.count:
        return [[]]
    with within_partition(number):
        labels = array_labels(by, "by", rows.count)[1]
    return [[keyed_rows(rows, labels)]]
