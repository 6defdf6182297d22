"""`lm` on a Dask frame, or on files that a client's workers read."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from distributed import Client

from truefit.distributed.alignment import is_frame
from truefit.distributed.files import FilesTable
from truefit.distributed.frames import FrameTable
from truefit.distributed.parted import DaskTable
from truefit.distributed.refusals import refuse_row_by_row
from truefit.errors import DataError, Error
from truefit.formula import FormulaDesign, learn
from truefit.formula.levels import Numbering
from truefit.moments import Moments
from truefit.paths import as_patterns
from truefit.problem import Source
from truefit.rows import Rows
from truefit.tables.options import Options
from truefit.tables.stacked import few_notes
from truefit.tables.table import Table

Groups = Mapping[str, Numbering]


def table_source(
    formula: str | None,
    data: Any,
    weights: str | None,
    frequencies: str | None,
    clusters: Sequence[str],
    client: Any,
    reading: Mapping[str, Any],
) -> Source:
    table = _open(data, client, Options(**reading))
    design, moments, dropped = learn(
        formula, table, weights=weights, frequencies=frequencies, cluster=clusters
    )
    groups = table.fold(clusters, design.number_clusters, _join) if clusters else {}
    notes = *few_notes(table.notes), *design.notes
    design = replace(design, notes=notes, had_decimal_commas=table.has_decimal_commas)
    return Source(
        [design],
        0,
        moments.centred if isinstance(moments, Moments) else None,
        dropped=dropped,
        partitions=table.parts(design.columns).expanded(partial(_rows, design, groups)),
        intercede=refuse_row_by_row,
    )


def _open(data: Any, client: Any, options: Options) -> DaskTable:
    if client is not None and not isinstance(client, Client):
        raise Error(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    if is_frame(data) and data.ndim == 2:
        options.allow_only(data="a Dask frame")
        return FrameTable(data, client)
    if patterns := as_patterns(data):
        return FilesTable(patterns, options, client)
    raise DataError(
        "On Dask, data must be a Dask frame, or a path, a glob or a list of paths that the "
        f"workers can read, not {type(data).__name__}."
        + " For data in memory here, leave out client."
        * (client is not None)
    )


def _join(first: Groups, second: Groups) -> Groups:
    return {name: numbering.joined(second[name])[0] for name, numbering in first.items()}


def _rows(design: FormulaDesign, groups: Groups, table: Table) -> Iterator[Rows]:
    own = {name: copy.copy(numbering) for name, numbering in groups.items()}
    yield from design.read_table(table, observed=True, groups=own)
    if any(own[name].count > numbering.count for name, numbering in groups.items()):
        raise DataError("The cluster labels changed between two readings.")
