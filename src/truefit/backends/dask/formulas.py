"""`lm` on a Dask frame, or on files that a client's workers read."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

from truefit.backends.dask import labels
from truefit.backends.dask.alignment import is_frame
from truefit.backends.dask.files import FilesTable
from truefit.backends.dask.frames import FrameTable
from truefit.backends.dask.parted import DaskTable
from truefit.backends.dask.source import DaskSource
from truefit.base.errors import DataError, Error
from truefit.base.paths import as_patterns
from truefit.base.rows import Rows
from truefit.formula import FormulaDesign, learn
from truefit.formula.compiled import Roles
from truefit.moments import Moments
from truefit.sources.labels import Encoder
from truefit.tables.files.stacked import few_notes
from truefit.tables.options import FOR_ANY_TABLE, ReadOptions
from truefit.tables.table import Table


def table_source(
    formula: str | None, data: Any, roles: Roles, client: Any, reading: Mapping[str, Any]
) -> DaskSource:
    table = open_on_dask(data, client, ReadOptions(**reading))
    design, moments, dropped, notes = learn(formula, table, **roles._asdict())
    clusters = [] if design.absorbed_factors else design.cluster_columns  # which code their own
    found = table.parts(clusters).fold(partial(_labels, design), labels.union) if clusters else ()
    read = partial(_rows, design, found)
    design = replace(design, notes=(*few_notes([*table.notes, *notes]), *design.notes))
    known = moments if isinstance(moments, Moments) else None
    tables = table.parts(design.columns)
    return DaskSource([design], tables.expanded(read), dropped=dropped, known=known, tables=tables)


def open_on_dask(data: Any, client: Any, options: ReadOptions) -> DaskTable:
    if client is not None and not isinstance(client, Client):
        raise Error(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    if is_frame(data) and data.ndim == 2:
        options.allow_only(*FOR_ANY_TABLE, data="a Dask frame")
        return FrameTable(data, client, options)
    if patterns := as_patterns(data):
        return FilesTable(patterns, options, client)
    raise DataError(
        "On Dask, data must be a Dask frame, or a path, a glob or a list of paths that the "
        f"workers can read, not {type(data).__name__}."
        + " For data in memory here, leave out client."
        * (client is not None)
    )


def _labels(design: FormulaDesign, table: Table) -> labels.Encoders:
    groups = design.encode_clusters(table)
    return [Encoder(groups[name].label_keys()) for name in design.cluster]


def _rows(design: FormulaDesign, known: labels.Encoders, table: Table) -> Iterator[Rows]:
    """The table numbers its own labels, and each is looked up once."""
    groups = design.cluster_encoders()
    codes = [np.zeros(0, np.int64) for _ in known]
    for rows in design.read_table(table, observed=True, groups=groups):
        for way, name in enumerate(design.cluster):
            if groups[name].count > len(codes[way]):
                new = labels.look_up(known[way], groups[name].label_keys()[len(codes[way]) :])
                codes[way] = np.concatenate([codes[way], new])
        rows.clusters = [each[own] for each, own in zip(codes, rows.clusters, strict=True)]
        yield rows
